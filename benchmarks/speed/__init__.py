"""wetread beside a site's own script, Orthanc and DCMTK: in turns, on the same files."""

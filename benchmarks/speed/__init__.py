"""The speed of wetread beside a site's own script, Orthanc, DCMTK and pynetdicom. They take turns on the same files."""

"""Services for DICOM files on disk, which need no daemon and no database."""

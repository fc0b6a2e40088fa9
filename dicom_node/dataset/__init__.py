"""DICOM data sets: parsing files, reading headers leniently, and cleaning what is copied into results."""

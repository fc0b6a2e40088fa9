"""Results: what one says (`report`), its stored form (`document`), and the DICOM objects that carry it (`build`)."""

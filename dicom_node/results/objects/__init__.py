"""The DICOM objects of a result: Structured Reports, Secondary Captures and Key Object Selections."""

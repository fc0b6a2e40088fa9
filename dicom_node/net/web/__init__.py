"""HTTP beneath DICOMweb (PS3.18): how the requests of dicomweb-client travel."""

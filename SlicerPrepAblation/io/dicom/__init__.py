"""Reading DICOM series and their headers."""

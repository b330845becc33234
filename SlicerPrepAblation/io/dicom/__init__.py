"""Reading DICOM series, and writing DICOM objects."""

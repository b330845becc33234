"""Finding the studies in a DICOM export, and choosing a series for each sequence."""

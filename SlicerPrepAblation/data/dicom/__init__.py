"""DICOM: finding series, recognising sequences, and segmentation objects."""

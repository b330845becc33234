"""Volumes, labels, cohorts and DICOM: everything that reads or writes users' data."""

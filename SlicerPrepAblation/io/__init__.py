"""Reading and writing image files, DICOM objects, tables and archives."""

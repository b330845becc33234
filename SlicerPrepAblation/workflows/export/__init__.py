"""The work of `export`: a result with its report and DICOM objects, or any mask file as a DICOM SEG.

The writers are in `io.mask_formats`. The formats that every result gets are chosen in `results.files.write_masks`.
"""

"""Another name for `output_folder`."""

from SlicerPrepAblation.storage.output_folder import check_folder, write_files  # noqa: F401

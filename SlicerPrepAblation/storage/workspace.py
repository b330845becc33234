"""Another name for `output_folder`."""

from SlicerPrepAblation.storage.output_folder import workspace  # noqa: F401

"""The contents of `atomic`, `digests` and `listing` under one name."""
# ruff: noqa: F401

from SlicerPrepAblation.storage.atomic import (
    cached_file,
    cached_folder,
    check_unused,
    clear_drafts,
    flush,
    new_folder,
    patiently,
    rename,
    replacing,
)
from SlicerPrepAblation.storage.digests import digest, file_digest
from SlicerPrepAblation.storage.file_names import RESULTS_MARKER
from SlicerPrepAblation.storage.listing import files_below, files_meant_by, is_litter, printable, visible

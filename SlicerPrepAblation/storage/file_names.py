"""The names of the files and folders that commands write, and the ending of a list of input files."""

import re
import unicodedata

from SlicerPrepAblation.core.errors import InputError

MAX_NAME_BYTES = 200
FILE_LIST_SUFFIX = ".files"

MASK = "mask.nii.gz"
SEGMENTATION = "mask.seg.nrrd"
DICOM_SEG = "mask.seg.dcm"
RT_STRUCTURE_SET = "mask.rtstruct.dcm"
MEASUREMENT_REPORT = "measurements.sr.dcm"
REPORT_PDF = "report.pdf"
DICOM_PDF = "report.pdf.dcm"
BRAIN_MASK = "brain.nii.gz"
REPORT = "report.html"
RESULT = "result.json"
LESION_TABLE = "lesions.csv"
CANDIDATES = "candidates.nii.gz"
CLICK_TABLE = "clicks.csv"
CORRECTIONS = "corrections"
LOCK = ".lock"
# The drafts, locks and replaced cases of an output that has a folder for each case.
RESULTS_MARKER = ".prepablation"

FOLLOW_UP = "follow.json"
DECISIONS = "decisions"
CHANGE_MAP = "change.nii.gz"
CHANGE_NUMBERS = "changes.nii.gz"
CHANGE_SCANS = ("change_before.nrrd", "change_after.nrrd", "change_difference.nrrd")
CHANGE_T1CE_SCANS = ("change_before_t1ce.nrrd", "change_after_t1ce.nrrd", "change_difference_t1ce.nrrd")
# What `follow` adds to the result of a later visit. It is out of date once that result is replaced.
COMPARISON_FILES = (CHANGE_MAP, CHANGE_NUMBERS, *CHANGE_SCANS, *CHANGE_T1CE_SCANS)

PREPROCESSING = "preprocessing.json"
FUSION = "fusion.json"
RECIPE = "recipe.json"
TRANSFORMS = "transforms"

WORK_MARKER = "made-by-prepablation"
STUDY = "study.json"
AUDIT_TABLE = "audit.csv"
SCORES = "scores.csv"
METHODS = "methods.txt"
COMPARISON_TABLE = "tables/comparison.csv"


def folder_name(case_name: str) -> str:
    """Turn a case's name into one folder name on any system, by percent-encoding what can't stand in one."""
    unsafe = r'[\x00-\x1f<>:"/\\|?*%]|^[. ]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)|results\.).'
    name = re.sub(unsafe, lambda found: f"%{ord(found[0]):02X}", unicodedata.normalize("NFC", case_name), flags=re.I)
    if not 0 < len(name.encode(errors="replace")) <= MAX_NAME_BYTES:
        raise InputError(
            f"The case name '{case_name[:40]}' is empty or longer than {MAX_NAME_BYTES} bytes. Shorten it."
        )
    return name


def aligned_scan(sequence: str) -> str:
    """Name the file of a scan whose header puts it where alignment did."""
    return f"aligned_{sequence}.nrrd"


def preview(sequence: str) -> str:
    """Name the file of the small copy of a scan that a result keeps for its reports."""
    return f"preview_{sequence}.nii.gz"


def processed(channel: str) -> str:
    """Name the file of a channel as a recipe left it."""
    return f"{channel}.nii.gz"


def before(sequence: str) -> str:
    """Name the file of a scan after a recipe's spatial steps alone."""
    return f"{sequence}_before.nii.gz"


def bias_field(sequence: str) -> str:
    """Name the file of the bias field that a scan was divided by."""
    return f"{sequence}_bias.nii.gz"

"""The names of the files in output folders, and the ending of a list of input files."""

FILE_LIST_SUFFIX = ".files"

MASK = "mask.nii.gz"
SEGMENTATION = "mask.seg.nrrd"
DICOM_SEG = "mask.seg.dcm"
BRAIN_MASK = "brain.nii.gz"
REPORT = "report.html"
RESULT = "result.json"
LESION_TABLE = "lesions.csv"
CORRECTIONS = "corrections"
LOCK = ".lock"

PREPROCESSING = "preprocessing.json"
FUSION = "fusion.json"
RECIPE = "recipe.json"
TRANSFORMS = "transforms"

WORK_MARKER = "made-by-prepablation"
STUDY = "study.json"
AUDIT_TABLE = "audit.csv"
SCORES = "scores.csv"
COMPARISON_TABLE = "tables/comparison.csv"


def aligned_scan(sequence: str) -> str:
    return f"aligned_{sequence}.nrrd"


def processed(channel: str) -> str:
    return f"{channel}.nii.gz"


def before(sequence: str) -> str:
    return f"{sequence}_before.nii.gz"


def bias_field(sequence: str) -> str:
    return f"{sequence}_bias.nii.gz"

"""The peculiar names, folders and label conventions of public data sets."""

import re

# From 2023 on, adult glioma masks have enhancing tumour as 3. Only 2024's, whose visits count from 100, have a 4.
_CONVENTIONS = {
    r"brats(17|18|19|20|2021)_|ucsf-pdgm-|upenn-gbm-|.*_glistrboost": "brats2021",
    r"brats-gli-\d+-1\d\d\b": "brats2024",
    r"brats-(gli|ssa)-": "brats2023",
    r".* vsd\.brain.*\.ot\.": "1=necrosis 2=oedema 3=necrosis 4=enhancing",
}
# LUMIERE's and UPenn-GBM's folders of automatic masks, and of further copies and kinds of their scans.
_SIDE_FOLDERS = r"(DeepBraTumIA|HD-GLIO-AUTO)-segmentation|automated_segm|images_(DSC|DTI|structural_unstripped)"


def plain_name(stem: str) -> str:
    """Reword a file name of a public data set so that it can be parsed like any other.

    BraTS 2013 and 2015 give each file a number of its own and call the mask OT. Yale's metastases call the T1 and T1CE
    only PRE and POST.
    """
    if found := re.fullmatch(r"VSD\.Brain\w*\.\w+\.\w+\.(?:MR_(\w+)|OT)\.\d+", stem):
        return found[1] or "seg"
    return re.sub(r"^(YG_.+)_(PRE|POST)$", r"\1_T1_\2", stem)


def is_misnamed_mask(file_name: str, case_name: str) -> bool:
    """Whether this is the one mask of BraTS 2020 that has a hospital's name for the patient."""
    return case_name.startswith("BraTS20_") and "_Segm." in file_name


def is_side_folder(name: str) -> bool:
    """Whether a data set's folder holds only automatic masks or further copies of scans."""
    return bool(re.fullmatch(_SIDE_FOLDERS, name))


def convention_of(case_name: str, mask_name: str) -> str:
    """The label convention of a case's mask, by its name. It is empty if the data set is not a known one."""
    names = f"{case_name} {mask_name}"
    return next((known for start, known in _CONVENTIONS.items() if re.match(start, names, re.IGNORECASE)), "")

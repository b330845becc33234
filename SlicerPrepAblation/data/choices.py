"""The names that the command line and the panels offer, with a line on each. It imports nothing."""

RECIPES = {
    "aligned": "align the sequences, and nothing more",
    "resized": "one image size for all",
    "atlas": "rigid registration to an atlas",
    "resampled": "one voxel size for all",
    "n4": "resampled, with the bias field removed",
    "susan": "resampled, with less noise",
    "histogram": "resampled, with matched histograms",
    "stripped": "resampled, without the skull",
}
FUSION_METHODS = {
    "uncentred": "each patient's own weights, which are always positive",
    "fitted": "one set of weights, fitted on the training patients",
    "centred": "each patient's first principal component, which can flip between sum and difference",
    "mean": "the plain mean of the z-scores, as a control",
}
NETWORKS = ("zoomnet", "nnunet", "unetr", "cmmnet", "deepscan", "li")
PRESETS = ("prepablation", "nnunet", "cmmnet", "deepscan", "li")
# Differences in Dice within this count as none.
DEFAULT_MARGIN = 0.02

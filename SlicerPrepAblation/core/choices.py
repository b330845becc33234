"""The names, defaults and colours that the command line, the reports and the panels share."""

# Each recipe's steps between `align` and `zscore`.
RECIPES = {
    "aligned": (),
    "resized": ("resize",),
    "atlas": ("atlas", "resample"),
    "resampled": ("resample",),
    "n4": ("resample", "n4"),
    "susan": ("resample", "susan"),
    "histogram": ("resample", "histogram"),
    "stripped": ("resample", "strip"),
}
FUSION_METHODS = {
    "uncentred": "each patient's own weights, which are always positive",
    "fitted": "one set of weights, fitted on the training patients",
    "centred": "each patient's first principal component, which can flip between sum and difference",
    "mean": "the plain mean of the z-scores, as a control",
}
NETWORKS = ("zoomnet", "nnunet", "unetr", "cmmnet", "deepscan", "li")
PRESETS = ("prepablation", "nnunet", "cmmnet", "deepscan", "li")
WAIT_FOR_WORKERS_SECONDS = 30
# Differences in Dice within this count as none.
DEFAULT_MARGIN = 0.02
# Okabe and Ito's palette, which people with any kind of colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
DEFAULT_RECIPE = "stripped"
RECONSTRUCTIONS = {"cs": "Compressed sensing", "dictionary": "Dictionary learning", "modl": "MoDL"}
ACCELERATIONS = (2, 3, 4, 6, 8)
ANSWERS = {True: "yes", False: "no sign", None: "can't tell"}
# A queue takes the cases whose two masks have a lower Dice than this.
DEFAULT_AGREEMENT = 0.8

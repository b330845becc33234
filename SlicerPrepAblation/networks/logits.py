"""The threshold that ZoomNet shares with the code that runs it without torch."""

# Where none of ZoomNet's coarse logits is above this, there is no lesion, whatever its head would say.
CANDIDATE_LOGIT = -4.0

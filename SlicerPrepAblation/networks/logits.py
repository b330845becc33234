"""Logits with a fixed meaning, for both the torch networks and the code that runs them without torch."""

# Where none of ZoomNet's coarse logits is above this, there is no lesion, whatever its head would say.
CANDIDATE_LOGIT = -4.0

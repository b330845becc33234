"""Blinded reader studies and correction queues, which the `review` command runs.

`create` reads masks from `sources`, brings each case's together in `case_masks`, and has the `builder` write the
raters' `packet` and the organiser's `key`. From the raters' responses, `summary` computes `ratings` and writes a
`report`, `cohort` collects the accepted masks, and `retrain` fine-tunes a model on them.
"""

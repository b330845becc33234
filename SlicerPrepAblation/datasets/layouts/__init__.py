"""Finding cases among image files: BIDS, Decathlon, BraTS and freely named folders."""

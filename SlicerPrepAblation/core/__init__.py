"""Grids, masks, sequences, label schemes, errors and progress. Nothing here touches a file."""

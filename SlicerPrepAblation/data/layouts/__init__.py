"""Folders of image files, as data sets, converters and people lay them out."""

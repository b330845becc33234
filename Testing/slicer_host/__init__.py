"""A host for Slicer modules outside the Slicer application.

The scene, segmentations, editor logic and storage nodes are the real ones, from `slicer-core`, and the
widgets are real Qt, from PySide6. The rest stands in, strictly: see `strict`. Each stand-in names the header or
file of Slicer 5.12 or CTK whose names and behaviour it follows.
"""

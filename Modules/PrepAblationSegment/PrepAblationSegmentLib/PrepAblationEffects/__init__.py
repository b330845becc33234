"""Segment Editor effects. Slicer loads each under the name of its folder, so they need a folder of their own."""

"""Drives the real Slicer application on a virtual screen, with the X server's own mouse and keyboard events.

`PREPABLATION_SLICER` names Slicer's executable. The programs Xvfb, openbox, xdotool and ImageMagick must be installed.
"""

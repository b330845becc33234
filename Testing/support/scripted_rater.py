"""Slicer's part in a reading study, in a process that can be killed: HOME SHARE RATER COUNT.

The rater is a script that knows only what is in the scene. It prints each rating once the panel has taken it, and
after COUNT of them waits to be killed.
"""

import json
import sys
from pathlib import Path

import slicer
from slicer_host import strict
from slicer_host.application import Host
from slicer_host.driver import Driver

from support.real_data import REPOSITORY


def rate_in_view(panel, strictness):
    """By the share of the mask that is bright on the scan. Returns the mask's voxel count and the rating."""
    panel.wait(until=lambda: panel.usable("choice_1"))
    scan, mask = slicer.util.getNode("Review FLAIR"), slicer.util.getNode("Review mask")
    voxels = slicer.util.arrayFromVolume(scan)
    inside = voxels[slicer.util.arrayFromSegmentBinaryLabelmap(mask, "lesion", scan) > 0]
    tissue = voxels[::3, ::3, ::3][voxels[::3, ::3, ::3] > voxels.mean()]
    bright = (inside > tissue.mean() + 0.5 * tissue.std()).mean()
    rating = 1 + int(bright < strictness[0]) + int(bright < strictness[1])
    panel.press(str(rating))
    return inside.size, rating


STRICTNESS = {"Rater A": (0.85, 0.55), "Rater B": (0.7, 0.6)}

if __name__ == "__main__":
    home, share, rater, count = sys.argv[1:]
    sys.modules.update(dict.fromkeys(["torch", "nibabel", "pydantic", "jinja2", "filelock"]))
    host = Host(Path(home))
    panel = Driver(REPOSITORY / "Modules" / "PrepAblationReview", "PrepAblationReview")
    host.path_answers.append(share)
    panel.click("open")
    panel.pick("rater", rater)
    for _ in range(int(count)):
        print(">", json.dumps(rate_in_view(panel, STRICTNESS[rater])), flush=True)
    assert not strict.violations
    sys.stdin.read()

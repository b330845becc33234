"""How the summary of a visit words its changes of volume."""

import pytest

from SlicerPrepAblation.reports.follow_report import summary
from SlicerPrepAblation.results.follow_up import Comparison, FollowedVisit, FollowUp, reviewed


def worded(after_ml, change_ml):
    """The summary of a visit whose regions had 100 mL each, given their volumes now and where the scans changed."""
    common = {"date": None, "study": None, "folder": "", "correction": None, "sequences": (), "lesions": ()}
    comparison = Comparison(
        earlier="a", sequence="flair", to_earlier_ras=(), edge_agreement=1, change_ml=change_ml, changes=()
    )
    visits = (
        FollowedVisit(case="a", volumes_ml=dict.fromkeys(after_ml, 100), **common),
        FollowedVisit(case="b", volumes_ml=after_ml, comparison=comparison, **common),
    )
    texts = dict.fromkeys(("patient", "model", "created", "key"), "")
    regions = {key: key for key in after_ml}
    record = reviewed(
        FollowUp(regions=regions, is_glioma=True, repeatability_percent=10, visits=visits, files={}, **texts), []
    )
    return summary(record, *record.visits)


@pytest.mark.parametrize(
    ("after_ml", "change_ml", "words"),
    [(130, 28, "+28%."), (107, 0, "stable."), (107, 7, "within 10%"), (98, 11, "uncertain"), (140, 0, "uncertain")],
)
def test_only_a_change_beyond_the_repeatability_that_the_masks_agree_with_is_stated(after_ml, change_ml, words):
    assert f"WT volume: {words}" in worded({"WT": after_ml}, {"WT": change_ml})


def test_regions_that_change_in_opposite_directions_are_pointed_out():
    assert "opposite directions" in worded({"WT": 108, "ET": 85}, {"WT": 8, "ET": -15})
    assert "opposite directions" not in worded({"WT": 102, "ET": 85}, {"WT": 2, "ET": -15})

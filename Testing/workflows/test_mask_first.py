"""A mask can be had before its report and its DICOM SEG, which follow as `segment` would have written them."""

import re
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
from support.dicom_files import PROTOCOLS, make_series, save_series
from support.small_model import write_cohort

from SlicerPrepAblation.datasets.references import read_mask
from SlicerPrepAblation.results.files import read_result, stored_mask

DOCUMENTS = ["mask.seg.dcm", "report.html"]


@pytest.fixture
def segment(tmp_path, prepablation, small_model):
    """Segments the first of two patients' DICOM studies, and returns the outcome."""
    write_cohort(tmp_path, "ab")
    for case, visit in enumerate("ab"):
        for number, sequence in enumerate(("t1ce", "flair"), 1):
            voxels = np.asarray(nibabel.load(tmp_path / str(case) / f"{sequence}.nii").dataobj)
            save_series(
                tmp_path / visit, make_series(number, voxels, np.diag([2, 2, 2, 1]), visit, **PROTOCOLS[sequence])
            )

    def run(output, *options):
        return prepablation(
            "segment", tmp_path / "a", "--model", small_model, "--output", output, "--json", *options
        ).rows[0]

    return run


def documents_in(folder):
    assert read_result(folder).files.keys() == {path.name for path in folder.iterdir()} - {"result.json"}
    return [name for name in DOCUMENTS if (folder / name).exists()]


def test_report_adds_what_a_whole_run_would_have_written(tmp_path, segment, prepablation):
    whole, folder = (
        Path(segment(tmp_path / "whole")["folder"]),
        Path(segment(tmp_path / "out", "--mask-only")["folder"]),
    )
    assert documents_in(folder) == []
    assert (folder / "mask.seg.nrrd").read_bytes() == (whole / "mask.seg.nrrd").read_bytes()

    assert prepablation("report", folder, "--series", tmp_path / "a").status == 0

    assert documents_in(folder) == DOCUMENTS
    assert np.array_equal(*(read_mask(one / "mask.seg.dcm").labels for one in (whole, folder)))
    pictures = [re.findall(r'src="data:[^"]+"', (one / "report.html").read_text("utf-8")) for one in (whole, folder)]
    assert pictures[0] == pictures[1] != []


def test_the_next_whole_run_completes_the_result_without_segmenting_again(tmp_path, segment):
    segment(tmp_path / "out", "--mask-only")
    again = segment(tmp_path / "out", "--save-aligned")
    assert (again["status"], documents_in(Path(again["folder"]))) == ("kept", DOCUMENTS)


def test_the_wrong_series_is_never_a_success(tmp_path, segment, prepablation):
    folder = Path(segment(tmp_path / "out", "--mask-only")["folder"])

    def report(visit):
        run = prepablation("report", folder, "--series", tmp_path / visit)
        return run.status, "another scan" in run.err, documents_in(folder)

    assert report("b") == (1, True, ["report.html"])
    assert report("b") == (2, True, ["report.html"])
    assert report("a") == (0, False, DOCUMENTS)
    assert not any("SEG" in warning for warning in read_result(folder).warnings)
    assert report("b") == (2, True, DOCUMENTS)


@pytest.mark.parametrize("command", ["report", "correct"])
def test_nothing_of_a_result_is_added_to_one_that_has_replaced_it(
    tmp_path, segment, prepablation, small_model, monkeypatch, command
):
    folder = Path(segment(tmp_path / "out", "--mask-only")["folder"])
    mask = shutil.copy(folder / "mask.seg.nrrd", tmp_path)
    other = ["--case", folder.name, "--model", small_model, "--output", tmp_path / "out", "--mask-only"]
    replacements = []

    def read_and_be_replaced(*arguments):
        found = stored_mask(*arguments)
        assert prepablation("segment", tmp_path / "b", *other).status == 0
        replacements.append(read_result(folder))
        return found

    monkeypatch.setattr(f"SlicerPrepAblation.workflows.{command}.stored_mask", read_and_be_replaced)
    run = prepablation(command, folder, *[mask] * (command == "correct"))

    assert (run.status, "segmented again meanwhile" in run.err) == (2, True)
    assert [read_result(folder)] == replacements
    assert not list(folder.glob("**/report.html"))
    assert not list(folder.glob("corrections/0*"))


def test_a_refused_correction_does_not_keep_the_result_from_being_replaced(tmp_path, segment, prepablation):
    folder = Path(segment(tmp_path / "out")["folder"])
    assert prepablation("correct", folder, folder / "mask.seg.nrrd", "--seconds=-1").status == 2
    assert segment(tmp_path / "out", "--mask-only")["status"] == "done"

"""A glioma on a T1CE alone, which shows its core but not its extent."""

import json
import shutil

import highdicom
import numpy as np
import pytest
import SimpleITK as sitk
from support.dicom_files import PROTOCOLS, make_series, save_series
from support.images import voxels_of
from support.real_data import OTHER_SMALL_CASE, needs_data

from SlicerPrepAblation.cli.main import main
from SlicerPrepAblation.core.clicks import Click
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_schemes import GLIOMA
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.shapes import deepest_voxel
from SlicerPrepAblation.datasets.addresses import AddressResolver
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.references import read_mask
from SlicerPrepAblation.inference.corrector import Corrector
from SlicerPrepAblation.io.mask_formats.dicom_seg import write_seg
from SlicerPrepAblation.io.mask_formats.structures import structures_of
from SlicerPrepAblation.models.click_card import read_click_model
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.models.locations import BUNDLED
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.recipe import run_recipe
from SlicerPrepAblation.results.files import read_result

T1CE, FLAIR, SEG = (OTHER_SMALL_CASE / f"{name}.nii.gz" for name in ("t1ce", "flair", "seg"))


@pytest.fixture(scope="module")
def segmented(tmp_path_factory):
    folder = tmp_path_factory.mktemp("core_only")
    (folder / "cohort.csv").write_text(f"case,t1ce,seg,labels\na,{T1CE},{SEG},brats2023\n")
    assert main(["segment", str(folder / "cohort.csv"), "--save-aligned", "--output", str(folder / "out")]) == 0
    return folder


@pytest.fixture
def case(segmented, tmp_path):
    return shutil.copytree(segmented / "out", tmp_path / "out") / "a"


@needs_data
def test_the_core_is_found_and_the_whole_tumour_is_not_assessable(segmented, case, prepablation):
    result, report = read_result(case), (case / "report.html").read_text(encoding="utf-8")

    assert (result.volumes_ml["WT"], result.segment_volumes_ml["oedema"]) == (None, None)
    assert set(np.unique(voxels_of(case / "mask.nii.gz"))) == {0, 1, 3}
    assert "Without a T2 or FLAIR, whole tumour is not assessable" in report
    assert "(core only)" in report
    run = prepablation("evaluate", case.parent, "--reference", segmented / "cohort.csv", "--json")
    dice = {row["region"]: row["dice"] for row in run.rows}
    assert list(dice) == ["TC", "ET"]
    assert min(dice.values()) > 0.8


@needs_data
def test_oedema_that_a_reader_draws_is_measured(case, prepablation):
    (drawn,) = prepablation("correct", case, SEG, "--json").rows

    assert drawn["volumes_ml"]["WT"] == pytest.approx(np.count_nonzero(voxels_of(SEG)) * 0.008, abs=0.01)


@needs_data
def test_a_whole_tumour_that_a_model_looked_for_and_missed_is_still_scored(segmented, case, prepablation):
    record = json.loads((case / "result.json").read_text())
    del record["model"]["left_out"]
    (case / "result.json").write_text(json.dumps(record))

    rows = prepablation("evaluate", case.parent, "--reference", segmented / "cohort.csv", "--json").rows

    assert {row["region"]: row["dice"] for row in rows}["WT"] < 0.5


def test_only_a_model_that_could_have_used_a_t2_or_flair_leaves_the_whole_tumour_out():
    card, given = open_model("glioma").card, (Sequence.T1, Sequence.T1CE)

    assert card.not_assessable(given) == ("WT",)
    assert card.not_assessable((*given, Sequence.T2)) == ()
    assert card.model_copy(update={"sequences": given, "needs_one_of": ()}).not_assessable(given) == ()


@needs_data
def test_a_visit_without_a_flair_is_not_taken_for_a_tumour_that_has_shrunk(tmp_path, prepablation):
    table = tmp_path / "visits.csv"
    table.write_text(f"patient,case,date,t1ce,flair\np,v1,2020-01-01,{T1CE},{FLAIR}\np,v2,2021-01-01,{T1CE},\n")

    (row,) = prepablation("follow", table, "--output", tmp_path / "out", "--json").rows

    assert row["volume_change_percent"] == {"WT": None, "TC": 0, "ET": 0}
    assert (row["new_lesions"], row["shrunk_lesions"]) == (0, 0)
    assert " on the T1CE alone" in next(tmp_path.glob("out/*/report.html")).read_text(encoding="utf-8")


def redrawn(folder, path, change):
    image = sitk.ReadImage(folder / "mask.nii.gz")
    sitk.WriteImage(Grid.of(image).image(change(sitk.GetArrayFromImage(image))), path)
    return path


@needs_data
def test_a_slip_of_the_brush_does_not_make_the_core_the_whole_tumour(case, tmp_path, prepablation):
    def slip(labels):
        labels.flat[np.flatnonzero(labels)[:20]] = 2
        return labels

    (row,) = prepablation("correct", case, redrawn(case, tmp_path / "slip.nii.gz", slip), "--json").rows

    assert row["volumes_ml"]["WT"] is None
    assert np.count_nonzero(voxels_of(case / "corrections/001/mask.nii.gz") == 2) == 20


@needs_data
def test_a_core_inside_a_known_tumour_is_no_new_lesion_and_a_drawn_extent_is_not_compared(tmp_path, prepablation):
    table, output = tmp_path / "visits.csv", tmp_path / "out"
    table.write_text(f"patient,case,date,t1ce,flair\np,v1,2020-01-01,{T1CE},{FLAIR}\np,v2,2021-01-01,{T1CE},\n")
    prepablation("follow", table, "--output", output)
    for name, change in {"v1": lambda own: np.uint8(2) * (own > 0), "v2": lambda own: own + (own == 1)}.items():
        (folder,) = output.glob(f"*/{name}")
        edit = redrawn(folder, tmp_path / f"{name}.nii.gz", change)
        run = prepablation("correct", folder, edit, "--same-scan", "--mask-only")
    assert "drawn without a T2 or FLAIR" in run.err

    (row,) = prepablation("follow", table, "--output", output, "--json").rows

    assert (row["new_lesions"], row["enlarged_lesions"], row["volume_change_percent"]["WT"]) == (0, 1, None)


@needs_data
def test_a_core_is_never_scored_against_an_outline_of_the_whole_tumour(case, tmp_path, prepablation):
    (table := tmp_path / "outlines.csv").write_text(
        f"case,t1ce,seg,labels\na,{T1CE},{SEG},1=lesion 2=lesion 3=lesion\n"
    )
    review = ["--rater=A", "--output", tmp_path / "key", "--share", tmp_path / "share"]

    scored = prepablation("evaluate", case.parent, "--reference", table)
    rated = prepablation("review", "create", table, f"--manual=m={table}", f"--automatic=x={case.parent}", *review)

    assert (scored.status != 0, "only regions that its sequences can't show" in scored.err) == (True, True)
    assert (rated.status != 0, "has only the tumour's core" in rated.err) == (True, True)


def test_exports_have_the_core_and_claim_no_absence_of_oedema(tmp_path):
    save_series(tmp_path / "study", make_series(**PROTOCOLS["t1ce"]))
    series = AddressResolver(tmp_path).source("study#1")
    mask = Mask(np.random.default_rng(0).choice(np.uint8([0, 1, 3]), series.grid().shape), series.grid(), GLIOMA)

    write_seg(mask, series, tmp_path / "seg.dcm", [Sequence.T1CE])

    names = ["Necrosis or non-enhancing core", "Enhancing tumour"]
    assert [one.SegmentLabel for one in highdicom.seg.segread(tmp_path / "seg.dcm").SegmentSequence] == names
    assert [one.name for one in structures_of(mask, [Sequence.T1CE])] == [*names, "Tumour core"]
    assert np.array_equal(read_mask(tmp_path / "seg.dcm").on(mask.grid).labels, mask.labels)


@needs_data
def test_a_click_on_the_core_adds_no_oedema_where_that_is_not_assessable(tmp_path):
    (tmp_path / "cohort.csv").write_text(f"case,t1ce,flair\na,{T1CE},{FLAIR}\n")
    model, (case,) = read_click_model(BUNDLED / "glioma"), find_cases(tmp_path / "cohort.csv")
    run_recipe(model.card.recipe, state := CaseState(case.read(case.scans)))
    prepared, grid = state.prepared(model.card.sequences), Grid.of(sitk.ReadImage(SEG))
    x, y, z = grid.positions_mm(deepest_voxel(voxels_of(SEG) == 3, grid.spacing_mm)[::-1]).tolist()
    empty, clicks = Mask(np.zeros(grid.shape, np.uint8), grid, GLIOMA), [Click(-x, -y, z, "enhancing")]

    usual, core = (Corrector(model, prepared, ignored).after_all(empty, clicks).labels for ignored in ((), ("WT",)))

    assert (2 in usual, 2 in core) == (True, False)
    assert np.count_nonzero(core == 3) > 100

"""`follow` from the command line, on the synthetic head with known changes and on a real pair of visits."""

import functools
import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from benchmarks.follow import scans_in, scores
from support.real_data import DATA, needs_data
from support.rescans import motion_of, rescanned, swollen, write_visits

from SlicerPrepAblation.cli.main import main
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.phantom import draw_phantom
from SlicerPrepAblation.preprocessing.visit_pair import VisitPair, VisitScans
from SlicerPrepAblation.results.follow_up import followed_folders, read_follow_up, tracked_lesions

# LPS positions in the white matter of the synthetic head's FLAIR, far from its tumour.
STAYS, GROWS, COMES, GOES = (-30, -30, 20), (-30, 25, 22), (28, 35, 20), (-32, -2, 32)
TUMOUR = (30, -22, 24)
phantom = functools.cache(draw_phantom)


def ball(grid, centre_mm, radius_mm):
    positions = grid.positions_mm(np.moveaxis(np.indices(grid.shape)[::-1], 0, -1))
    return np.linalg.norm(positions - centre_mm, axis=-1) < radius_mm


def with_lesions(radii):
    grid = Grid.of(flair := phantom().scans[Sequence.FLAIR])
    voxels = sitk.GetArrayFromImage(flair)
    for centre, radius in radii.items():
        inside = ball(grid, centre, radius)
        voxels[inside] = 0.3 * voxels[inside] + 480
    return grid.image(voxels)


def save_visits(folder, visits, patient="<b>p&1"):
    """Save each visit as a rescan. Returns the table, and the motion of each from its positions to the head's."""
    rows, motions = [], []
    for number, scans in enumerate(visits, 1):
        rng = np.random.default_rng(number)
        motions.append(motion_of(next(iter(scans.values())), rng))
        for name, image in scans.items():
            sitk.WriteImage(rescanned(image, motions[-1], rng), folder / f"{name}{number}.nii")
        rows.append((patient, f"v{number}", f"202{number}-03-01", {name: f"{name}{number}.nii" for name in scans}))
    return write_visits(folder / "visits.csv", rows[::-1]), motions


def label_at(path, motion, position_mm):
    image = sitk.ReadImage(path)
    return image[image.TransformPhysicalPointToIndex(motion.GetInverse().TransformPoint(position_mm))]


@pytest.fixture(scope="module")
def ms_visits(tmp_path_factory):
    """Three visits with lesions: the second is only a rescan, and at the third one is new, one larger and one gone."""
    folder = tmp_path_factory.mktemp("ms_visits")
    first, third = with_lesions({STAYS: 5, GROWS: 4, GOES: 5}), with_lesions({STAYS: 5, GROWS: 8, COMES: 5})
    table, motions = save_visits(folder, [{"flair": first}, {"flair": first}, {"flair": third}])
    assert main(["follow", str(table), "--model", "ms", "--output", str(folder / "out")]) == 0
    return table, motions


@pytest.fixture
def followed(ms_visits, tmp_path):
    """A copy of that patient's folder."""
    return next(shutil.copytree(ms_visits[0].parent / "out", tmp_path / "out").iterdir())


def test_a_rescan_shows_no_change_and_the_known_changes_are_found_in_their_places(ms_visits, followed):
    _, same, changed = (visit.comparison for visit in read_follow_up(followed).visits)
    assert (same.changes, same.volume_change_percent) == ((), {"lesion": 0})
    assert (changed.new_lesions, changed.enlarged_lesions, changed.shrunk_lesions) == (1, 1, 1)
    places = (STAYS, COMES, np.add(GROWS, (6, 0, 0)).tolist(), GOES)
    assert [label_at(followed / "v3/change.nii.gz", ms_visits[1][2], place) for place in places] == [0, 1, 2, 3]
    assert Grid.of(sitk.ReadImage(followed / "v3/change.nii.gz")) == Grid.of(
        sitk.ReadImage(followed / "v3/mask.nii.gz")
    )
    assert sum(one.change_ml["lesion"] for one in changed.changes) == pytest.approx(4.19e-3 * (8**3 - 4**3), rel=0.3)
    page = (followed / "report.html").read_text(encoding="utf-8")
    assert (page.count("<img"), "&lt;b&gt;p&amp;1" in page, "<b>p&1" in page) == (12, True, False)


def test_the_stored_transform_is_the_known_motion(ms_visits, followed):
    _, second, third = ms_visits[1]
    matrix = np.array(read_follow_up(followed).visits[2].comparison.to_earlier_ras)
    for place in (STAYS, COMES):
        earlier, later = (np.multiply(one.GetInverse().TransformPoint(place), (-1, -1, 1)) for one in (second, third))
        assert np.linalg.norm((matrix @ [*later, 1])[:3] - earlier) < 0.6


def test_a_lesion_keeps_its_number_and_uid(ms_visits, followed):
    def lesion_at(place, folder, motion):
        ras = np.multiply(motion.GetInverse().TransformPoint(place), (-1, -1, 1))
        (found,) = (one for one in tracked_lesions(folder) if np.linalg.norm(one.centre_ras_mm - ras) < 4)
        return found.number, found.uid

    visits = list(zip(followed_folders(followed), ms_visits[1], strict=True))
    assert len({lesion_at(GROWS, *visit) for visit in visits}) == 1
    number, uid = lesion_at(COMES, *visits[2])
    assert not any(number == one.number or uid == one.uid for one in tracked_lesions(visits[1][0]))


def test_decisions_reach_the_counts_the_map_and_the_report_and_outlast_another_run(prepablation, ms_visits, followed):
    (table, motions), output = ms_visits, followed.parent
    before = read_follow_up(followed).visits[2].comparison
    row = prepablation("follow", "--output", output, "--reject", "v3:1", "--reader", "R & D", "--json").rows[1]
    assert (row["new_lesions"], row["enlarged_lesions"]) == (0, 1)
    assert row["volume_change_percent"]["lesion"] < before.volume_change_percent["lesion"]
    assert label_at(followed / "v3/change.nii.gz", motions[2], COMES) == 0
    assert "Rejected by R &amp; D" in (followed / "report.html").read_text(encoding="utf-8")
    assert prepablation("follow", table, "--model", "ms", "--output", output, "--json").rows[1] == row

    assert prepablation("follow", "--output", followed, "--accept", "v3:1", "--reject", "v3:9").status == 2
    assert prepablation("follow", "--output", followed, "--accept", "v3:1", "--json").rows[1]["new_lesions"] == 1
    stored = sorted(followed.glob("decisions/*/decisions.json"))
    assert [json.loads(path.read_text())["decisions"][0]["verdict"] for path in stored] == ["rejected", "accepted"]


def test_a_correction_saved_elsewhere_takes_the_automatic_masks_place(prepablation, ms_visits, followed, tmp_path):
    (table, motions), case = ms_visits, shutil.copytree(followed / "v3", tmp_path / "results" / "run" / "v3")
    grid = Grid.of(mask := sitk.ReadImage(case / "mask.nii.gz"))
    erased = ball(grid, motions[2].GetInverse().TransformPoint(COMES), 9)
    sitk.WriteImage(grid.image(sitk.GetArrayFromImage(mask) * ~erased), tmp_path / "edited.nii.gz")
    assert prepablation("correct", case, tmp_path / "edited.nii.gz", "--same-scan", "--mask-only").status == 0

    arguments = (
        "follow",
        table,
        "--model",
        "ms",
        "--only",
        "v2",
        "--only",
        "v3",
        "--output",
        followed.parent,
        "--json",
    )
    for _ in range(2):
        (row,) = prepablation(*arguments, "--results", tmp_path / "results").rows
    earlier, later = read_follow_up(followed).visits
    assert (later.folder, row["new_lesions"], row["enlarged_lesions"]) == ("v3/corrections/001", 0, 1)
    ratio = later.volumes_ml["lesion"] / earlier.volumes_ml["lesion"]
    assert row["volume_change_percent"]["lesion"] == pytest.approx(100 * (ratio - 1), abs=0.1)
    assert not (followed / "v2" / "change.nii.gz").exists()

    redated = table.with_name("redated.csv")
    redated.write_text(table.read_text(encoding="utf-8").replace("2023-03-01", "2023-03-02"), encoding="utf-8")
    (again,) = prepablation("follow", redated, *arguments[2:]).rows
    assert (again["date"], again["volume_change_percent"]) == ("2023-03-02", row["volume_change_percent"])
    assert (
        prepablation("correct", followed / "v3", tmp_path / "edited.nii.gz", "--same-scan", "--mask-only").status == 0
    )
    assert "corrected since" in prepablation("follow", "--output", followed, "--accept", "v3:1").err


def test_a_glioma_that_has_grown_crosses_the_thresholds(prepablation, tmp_path):
    scans = {"t1ce": phantom().scans[Sequence.T1CE], "flair": phantom().scans[Sequence.FLAIR]}
    table, _ = save_visits(tmp_path, [scans, {name: swollen(one, TUMOUR, 30, 1.2) for name, one in scans.items()}], "g")
    (row,) = prepablation("follow", table, "--output", tmp_path / "out", "--json").rows
    assert row["volume_change_percent"]["TC"] == pytest.approx(100 * (1.2**3 - 1), abs=12)
    assert (row["new_lesions"], row["enlarged_lesions"], row["shrunk_lesions"]) == (0, 1, 0)
    assert "threshold of +25%" in row["thresholds"][0]
    assert "progress" not in (tmp_path / "out/g/report.html").read_text(encoding="utf-8").casefold()


def test_a_mirrored_scan_is_refused(prepablation, tmp_path):
    grid = Grid.of(flair := phantom().scans[Sequence.FLAIR])
    mirrored = grid.image(sitk.GetArrayFromImage(flair)[..., ::-1])
    table, _ = save_visits(tmp_path, [{"flair": flair}, {"flair": mirrored}], "p")
    run = prepablation("follow", table, "--model", "ms", "--output", tmp_path / "out")
    assert (run.status, "mirror image" in run.err, list(tmp_path.glob("out/p/report.html"))) == (2, True, [])


def test_another_persons_brain_is_refused():
    """The other brain has the same outline, and other folds."""
    grid = Grid.of(flair := phantom().scans[Sequence.FLAIR])
    earlier = VisitScans({Sequence.FLAIR: flair}, None)
    voxels, brain = sitk.GetArrayFromImage(flair), grid.sample(earlier.brain) > 0.5
    other = np.where(brain, np.roll(voxels, (3, 15), (0, 1))[:, ::-1], voxels)
    with pytest.raises(InputError, match="different people"):
        VisitPair(earlier, VisitScans({Sequence.FLAIR: grid.image(other)}, grid.image(brain)))


def test_a_single_usable_visit_is_refused_before_any_work(prepablation, ms_visits, tmp_path):
    flair = {"flair": ms_visits[0].parent / "flair1.nii"}
    visits = [
        ("a", "a1", "2020-01-01", flair),
        ("b", "b1", "2020-01-01", flair),
        ("b", "b2", "", {"t2": flair["flair"]}),
    ]
    run = prepablation(
        "follow", write_visits(tmp_path / "t.csv", visits), "--model", "ms", "--output", tmp_path / "out"
    )
    assert (run.status, (tmp_path / "out").exists()) == (2, False)
    assert all(text in run.err for text in ("a: it has only one visit", "b2: ", "b: fewer than two"))


@needs_data
def test_the_experts_changes_are_found_in_a_real_pair(prepablation, tmp_path):
    patient = DATA / "ms_visits" / "ljubljana_long_19"
    visits = [("p", f"p_{name}", "", {"flair": scans_in(patient / name)["flair"]}) for name in ("after", "before")]
    prepablation("follow", write_visits(tmp_path / "t.csv", visits), "--model", "ms", "--output", tmp_path)
    found = scores(tmp_path / "p/p_after/change.nii.gz", patient / "change.nii.gz")
    assert found["Dice"] > 0.6
    assert found["found"] >= found["experts"] / 2
    assert found["false"] <= found["true"]

"""`review`, without Slicer. Every rating here is a script's."""

import json
import random
import shutil
from collections import Counter
from dataclasses import asdict

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import stats
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats.descriptivestats import sign_test
from support.images import dice, save_nifti, voxels_of
from support.reviews import correct, items_by_name, rate, rows_of, shifted, write_changed_masks
from support.small_model import patients_in, write_cohort
from support.small_study import write_study

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.labels import LabelScheme, Region, Segment
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.references import read_mask, read_reference
from SlicerPrepAblation.io.mask_formats.seg_nrrd import write_seg_nrrd
from SlicerPrepAblation.models.pseudonyms import is_listed
from SlicerPrepAblation.preprocessing.steps.align import Align
from SlicerPrepAblation.research.reader_study.case_masks import AlignedScans
from SlicerPrepAblation.research.reader_study.create import shuffled_order
from SlicerPrepAblation.research.reader_study.packet import Packet
from SlicerPrepAblation.research.reader_study.ratings import Rating, agreements, comparisons
from SlicerPrepAblation.research.reader_study.sources import SourceMask


@pytest.fixture
def create(prepablation, tmp_path):
    def run(cohort, *options, action="create"):
        places = ["--output", tmp_path / "key", "--share", tmp_path / "share", "--no-align"]
        return prepablation("review", action, cohort, "--rater", "A", "--rater", "B", *places, *options)

    return run


def two_sources(cohort):
    masks = write_changed_masks(cohort, cohort.parent / "auto", lambda labels, n: shifted(labels, 1 + n))
    return f"--automatic=auto={masks}", f"--manual=hand={cohort}"


def test_a_cases_files_differ_only_in_their_voxels(create, tmp_path):
    """One source is binary, 16-bit and flipped; one has glioma labels; one has coarse voxels; one is empty."""
    cohort = write_cohort(tmp_path, "abcdef", grade=["HGG"] * 6)
    (tmp_path / "coarse").mkdir()
    for number, case in enumerate("abcdef"):
        labels = (voxels_of(tmp_path / str(number) / "seg.nii").T[::2, ::2, ::2] > 0).astype(np.uint8)
        save_nifti(tmp_path / "coarse" / f"{case.upper()}.nii.gz", labels, np.diag([4, 4, 4, 1]))
    write_changed_masks(cohort, tmp_path / "binary", lambda labels, _: labels > 0)
    write_changed_masks(cohort, tmp_path / "empty", lambda labels, _: 0 * labels)
    sources = [f"--automatic={name}={tmp_path / name}" for name in ("binary", "coarse", "empty")]

    run = create(cohort, *sources, f"--manual=hand={cohort}")

    assert (run.status, "one segment" in run.err, run.err.count("had to be resampled")) == (0, True, 1)
    names, orders = items_by_name(tmp_path / "key"), set()
    for number, case in enumerate("abcdef"):
        files = {s: tmp_path / "share" / "masks" / f"{name}.seg.nrrd" for (c, s), name in names.items() if c == case}
        assert len(files) == 4
        assert len({(f.read_bytes().partition(b"\n\n")[0], f.stat().st_size, len(f.name)) for f in files.values()}) == 1
        times = [file.stat().st_mtime_ns for file in sorted(files.values())]
        assert times == sorted(times)
        orders.add(tuple(sorted(files, key=files.get)))
        truth = sitk.ReadImage(tmp_path / str(number) / "seg.nii")
        shown = sitk.Resample(sitk.ReadImage(files["binary"]), truth, interpolator=sitk.sitkNearestNeighbor)
        assert np.array_equal(sitk.GetArrayFromImage(shown), sitk.GetArrayFromImage(truth) > 0)
    packet = json.loads((tmp_path / "share" / "packet.json").read_text())
    assert (len(orders) > 1, list(packet["items"])) == (True, sorted(packet["items"]))
    assert packet["orders"]["A"] != packet["orders"]["B"]
    assert sorted(packet["orders"]["A"]) == sorted(packet["orders"]["B"]) == sorted(names.values())


def test_a_place_in_the_order_says_nothing_of_the_source_and_a_case_never_follows_itself():
    rng, cases = random.Random(0), [[f"{case}{source}" for source in "xyz"] for case in "abc"] + [["dx"]]
    orders = [shuffled_order(cases, rng) for _ in range(1500)]
    assert not any(order[n][0] == order[n + 1][0] for order in orders for n in range(9))
    places = [np.bincount([order.index(item) for order in orders], minlength=10) for item in cases[0]]
    assert stats.chi2_contingency(places).pvalue > 0.01


def test_a_mask_from_another_sequence_moves_with_that_scan(tmp_path, monkeypatch):
    (case,) = find_cases(write_cohort(tmp_path, "a"))
    motion = sitk.Euler3DTransform((0, 0, 0), 0, 0, 0.2, (4, -6, 2))
    monkeypatch.setattr(Align, "apply", lambda _, study: study.alignment.update({Sequence.FLAIR: motion}))
    on_t1ce, on_flair = (SourceMask(read_mask(case.seg), sequence) for sequence in (Sequence.T1CE, Sequence.FLAIR))
    point = on_t1ce.mask.positions_mm()[0]
    for home, other, way in ((on_flair, on_t1ce, motion), (on_t1ce, on_flair, motion.GetInverse())):
        scans = AlignedScans(case, [home, home, other], align=True)
        assert scans.placed(home).grid == home.mask.grid
        assert scans.placed(other).positions_mm()[0] == pytest.approx(way.TransformPoint(point))
        assert Grid.of(scans.shown(other.scan)).matches(scans.placed(other).grid)


def test_bad_requests_are_refused_and_leave_nothing(create, prepablation, tmp_path, small_model):
    cohort = write_cohort(tmp_path, "ab")
    auto, hand = two_sources(cohort)
    for options, cause in (
        ((), "at least one source"),
        ((auto, auto), "a name of its own"),
        ((auto, "--rater=a"), "a name of its own"),
        ((auto, f"--output={tmp_path / 'share' / 'key'}"), "neither inside the other"),
        ((f"--manual=x={small_model}",), "Give it as automatic"),
        ((f"--manual=x={tmp_path / '0'}",), "no mask for any"),
        ((hand, f"--share={tmp_path / 'auto'}"), "never overwritten"),
    ):
        run = create(cohort, *options)
        assert (run.status, cause in run.err) == (2, True), run.err
    assert "no region et" in create(cohort, auto, hand, "--region=et", action="queue").err
    assert not {"key", "share"} & {path.name for path in tmp_path.iterdir()}
    assert "holds no key.json" in prepablation("review", "summary", tmp_path).err

    (tmp_path / "auto" / "b.nii").write_text("damaged")
    run = create(cohort, auto, hand)
    assert (run.status, "Error: b, from auto" in run.err, len(items_by_name(tmp_path / "key"))) == (1, True, 3)
    assert "No mask has been accepted" in prepablation("review", "cohort", tmp_path / "key", "--output", "x").err
    assert prepablation("review", "summary", tmp_path / "key").status == 0


def test_a_result_from_other_scans_of_that_name_is_left_out(create, prepablation, tmp_path, small_model):
    cohort = write_cohort(tmp_path, "ab", first=10)
    prepablation("segment", cohort, "--model", small_model, "--output", tmp_path / "results")
    shutil.copy(tmp_path / "0" / "t1ce.nii", tmp_path / "1" / "t1ce.nii")
    run = create(cohort, f"--automatic=old={tmp_path / 'results'}", f"--automatic=new={small_model}")
    assert "b, from old: its mask was made on another T1CE" in run.err
    assert set(items_by_name(tmp_path / "key")) == {("a", "old"), ("a", "new"), ("b", "new")}


def test_copies_of_the_folder_are_merged_and_the_later_answer_counts(create, prepablation, tmp_path):
    cohort, key, share = write_cohort(tmp_path, "a"), tmp_path / "key", tmp_path / "share"
    create(cohort, *two_sources(cohort))
    rate(key, share, "A", {("a", "auto"): 1})
    copy = shutil.copytree(share, tmp_path / "copy")
    rate(key, copy, "A", {("a", "auto"): 3})
    rate(key, share, "B", {("a", "hand"): 2})
    for shares in ((share, copy), (copy, share)):
        (summary,) = prepablation("review", "summary", key, "--json", *(f"--share={one}" for one in shares)).rows
        assert [(row["rater"], row["rating"]) for row in summary["ratings"]] == [("A", 3), ("B", 2)]
    assert "A has done 1 of 2" in summary["notices"][0]
    next(share.glob("rater-2/answers/*")).write_text("{")
    assert "is damaged" in prepablation("review", "summary", key).err


def test_a_queue_has_the_disagreements_on_the_core_worst_first(create, prepablation, tmp_path):
    """The tumours are the same but for the core, and the last case has none in either mask."""
    cohort = write_cohort(tmp_path, "abcd", grade=["HGG", "HGG", "HGG", "LGG"])
    depths = (3, 12, 10, 5)

    def with_less_core(labels, number):
        return np.where(
            np.indices(labels.shape)[0] < np.argwhere(labels)[0, 0] + depths[number], labels.clip(0, 2), labels
        )

    write_changed_masks(cohort, tmp_path / "one", lambda labels, _: labels)
    write_changed_masks(cohort, tmp_path / "two", with_less_core)
    cores = [voxels_of(tmp_path / str(n) / "seg.nii").T for n in range(3)]
    expected = [dice(labels == 3, with_less_core(labels, n) == 3) for n, labels in enumerate(cores)]
    (tmp_path / "unlabelled.csv").write_text(cohort.read_text().replace("seg,", "other,", 1))
    sources = [f"--automatic={name}={tmp_path / name}" for name in ("one", "two")]

    create(tmp_path / "unlabelled.csv", *sources, "--labels=brats2023", action="queue")

    packet = Packet.read(tmp_path / "share")
    assert [packet.items[item].caption[0] for item in packet.orders["A"]] == ["b", "c"]
    for item in packet.orders["A"]:
        packet.add_answer("A", item, 3, "<b>odd</b>", 20)
    (summary,) = prepablation("review", "summary", tmp_path / "key", "--json").rows
    assert {row["case"]: row["agreement"] for row in summary["cases"]} == pytest.approx(
        dict(zip("abcd", [*expected, 1], strict=True))
    )
    assert [row["cases"] for row in summary["causes"]] == [0, 0, 2, 0] + [0] * 4
    assert "&lt;b&gt;odd" in (tmp_path / "key" / "summary" / "report.html").read_text()


def test_two_arms_of_a_study_are_queued_by_the_agreement_that_it_reports(create, prepablation, tmp_path):
    cohort, study = write_cohort(tmp_path, "abcd"), tmp_path / "study #1"
    design = write_study(tmp_path, {"both": "", "arm #2": 'sequences = ["flair"]'}, steps=4)
    prepablation("study", design, "--output", study, "--workers=1")
    arms = [f"--automatic=one={study}#Both", f"--automatic=two={study}#arm #2"]
    assert "one of its arms: both, arm #2" in create(cohort, f"--automatic=one={study}").err

    create(cohort, *arms, "--below=1", action="queue")

    (summary,) = prepablation("review", "summary", tmp_path / "key", "--json").rows
    scores = [row for row in rows_of(study / "scores.csv") if row["arm"] == "arm #2"]
    for ours, theirs in (("agreement", "dice_with_baseline"), ("dice_two", "dice")):
        expected = {row["case"]: float(row[theirs]) for row in scores}
        assert {row["case"]: row[ours] for row in summary["cases"]} == pytest.approx(expected, abs=1e-5)

    shutil.copy(tmp_path / "1" / "t1ce.nii", tmp_path / "0" / "t1ce.nii")
    other = prepablation("review", "queue", cohort, *arms, "--no-align", "--output", tmp_path / "other")
    assert "made on another T1CE" in other.err


def test_the_cohort_has_corrections_and_what_nobody_rejected(create, prepablation, tmp_path):
    cohort, key, share = write_cohort(tmp_path, "abcde"), tmp_path / "key", tmp_path / "share"
    create(cohort, *two_sources(cohort))
    rate(key, share, "A", {("a", "auto"): 1, ("a", "hand"): 2, ("b", "auto"): 1, ("c", "auto"): 3, ("c", "hand"): 1})
    rate(key, share, "B", {("b", "auto"): 3, ("d", "auto"): 2, ("d", "hand"): 2})
    correct(key, share, "A", ("c", "auto"), tmp_path / "0" / "seg.nii")

    prepablation("review", "cohort", key, "--output", tmp_path / "accepted")

    rows = rows_of(tmp_path / "accepted" / "cohort.csv")
    assert [(row["case"], row["mask_origin"], row["mask_source"]) for row in rows] == [
        ("a", "accepted", "auto"),
        ("c", "corrected", "auto"),
        ("d", "accepted", "hand"),
    ]
    first = voxels_of(tmp_path / "0" / "seg.nii")
    expected = (np.roll(first, 1, axis=2), first, voxels_of(tmp_path / "3" / "seg.nii"))
    for case, labels in zip(find_cases(tmp_path / "accepted" / "cohort.csv"), expected, strict=True):
        assert (np.array_equal(voxels_of(case.seg), labels), case.scans["flair"].path.is_file()) == (True, True)
    shutil.copy(tmp_path / "1" / "t1ce.nii", tmp_path / "0" / "t1ce.nii")
    assert "not the one that was reviewed" in prepablation("review", "cohort", key, "--output", tmp_path / "again").err


def test_only_unseen_patients_with_a_persons_mask_judge_the_retraining(create, prepablation, tmp_path, small_model):
    """The model knows `known` by its scans, and so the patient's other visit. `accepted` has only a model's mask."""
    patients = ["P", "p", "accepted", "Q", "q"]
    cohort = write_cohort(tmp_path, ["known", "later", "accepted", "q1", "q2"], first=20, patient=patients)
    trained = patients_in(json.loads((small_model / "card.json").read_text())["training"]["patients"])[0]
    shutil.copytree(small_model.parent / str("abcde".index(trained)), tmp_path / "0", dirs_exist_ok=True)
    auto, _ = two_sources(cohort)
    cohort.write_text(cohort.read_text().replace("2/seg.nii", ""))
    key, share = tmp_path / "key", tmp_path / "share"
    create(cohort, auto)
    rate(key, share, "A", {(case, "auto"): 1 for case in ("known", "later", "accepted", "q1")})
    command = ["review", "retrain", key, "--from", small_model, "--steps=4", "--json"]
    for patient in ("P", "accepted"):
        assert "can't judge" in prepablation(*command, "--hold-out", patient).err

    (done,) = prepablation(*command).rows

    card = json.loads(next(key.glob("retrained/*/tuned-*/card.json")).read_text())
    assert [is_listed(one, card["training"]["patients"]) for one in ("p", "accepted", "q")] == [True, True, False]
    assert Counter(row["case"] for row in done["scores"]) == {"q1": 2, "q2": 2}
    assert [(row["n"], row["verdict"]) for row in done["comparisons"]] == [(1, "baseline"), (1, "undecided")]
    for arm, model in (("before", small_model), ("after", done["model"])):
        prepablation("segment", cohort, "--only=q1", "--model", model, "--output", tmp_path / arm)
        expected = dice(voxels_of(tmp_path / arm / "q1" / "mask.nii.gz") > 0, voxels_of(tmp_path / "3" / "seg.nii") > 0)
        assert next(row["dice"] for row in done["scores"] if row["arm"] == arm) == pytest.approx(expected)
    assert done["comparisons"][1]["difference"] != 0
    assert prepablation(*command).rows == [done]


def with_cavity(labels):
    """Oedema, of which the first slices have been resected."""
    first = np.argwhere(labels)[0, 0]
    return np.where(np.indices(labels.shape)[0] < first + 3, 4, 2) * (labels > 0)


def test_a_cavity_is_shown_and_kept_only_if_every_source_has_one(create, prepablation, tmp_path):
    cohort, key, share = write_cohort(tmp_path, "ab"), tmp_path / "key", tmp_path / "share"
    cohort.write_text(cohort.read_text().replace("seg,", "other,", 1))
    truth = with_cavity(voxels_of(tmp_path / "0" / "seg.nii").T).T
    for name, labels in (("one", "brats2024"), ("two", "brats2024"), ("old", "1=necrosis 2=oedema 4=ignore")):
        (tmp_path / f"{name}.csv").write_text(f"case,seg,labels\na,cavity.nii,{labels}\n")
    save_nifti(tmp_path / "cavity.nii", truth.T.astype(np.uint8), np.diag([2, 2, 2, 1]))
    one, two, old = (f"--automatic={name}={tmp_path / name}.csv" for name in ("one", "two", "old"))

    create(cohort, one, two)
    rate(key, share, "A", {("a", "one"): 1})
    prepablation("review", "cohort", key, "--output", tmp_path / "accepted")

    assert Packet.read(share).regions == ["WT", "TC", "ET", "RC"]
    assert "label_scheme" not in (share / "packet.json").read_text() + (key / "key.json").read_text()
    assert np.array_equal(read_reference(*find_cases(tmp_path / "accepted" / "cohort.csv")).labels, truth)

    run = create(cohort, one, old, "--output", tmp_path / "key2", "--share", tmp_path / "share2")

    assert "no mask shows them: resection cavity" in run.err
    first, second = (file.read_bytes() for file in (tmp_path / "share2" / "masks").iterdir())
    assert (first == second, b"cavity" in first) == (True, False)


def test_a_models_own_scheme_is_followed_from_the_queue_to_the_cohort(create, prepablation, tmp_path, small_model):
    scheme = LabelScheme((Segment("mass", 7, "Dural mass", (0, 200, 0)),), (Region("M", "Mass", ("mass",)),))
    model, key, share = shutil.copytree(small_model, tmp_path / "model"), tmp_path / "key", tmp_path / "share"
    own = {"regions": ["M"], "label_scheme": asdict(scheme), "validation": None}
    (model / "card.json").write_text(json.dumps(json.loads((model / "card.json").read_text()) | own))
    cohort = write_cohort(tmp_path, "z", first=50)
    truth = voxels_of(tmp_path / "0" / "seg.nii")

    sources = (f"--automatic=model={model}", f"--manual=hand={cohort}")
    assert create(cohort, *sources, "--labels=1=mass", "--region=m", "--below=1", action="queue").status == 0

    packet, found = Packet.read(share), voxels_of(tmp_path / "key.results" / "model" / "z" / "mask.nii.gz")
    assert packet.scheme == scheme
    with packet.new_correction("A", items_by_name(key)["z", "model"], 30) as file:
        write_seg_nrrd(read_mask(tmp_path / "0" / "seg.nii", "binary", scheme=scheme), file)
    (summary,) = prepablation("review", "summary", key, "--json").rows
    assert summary["cases"][0]["agreement"] == pytest.approx(dice(found > 0, truth > 0))
    assert summary["corrections"][0]["added_ml"] == pytest.approx(0.008 * np.sum((truth > 0) & (found == 0)))
    prepablation("review", "cohort", key, "--output", tmp_path / "accepted")
    (case,) = find_cases(tmp_path / "accepted" / "cohort.csv", scheme=scheme)
    assert np.array_equal(read_reference(case).labels, 7 * truth)


def test_intervals_and_tests_count_patients_and_allow_for_several_pairs():
    given = np.random.default_rng(1).integers(1, 4, (12, 3, 2))
    given[:, 0] = given[:, 0].clip(0, 1)
    ratings = [
        Rating(rater, f"patient {p}", f"case {p}", source, int(given[p, s, r]), {})
        for p in range(12)
        for s, source in enumerate("xyz")
        for r, rater in enumerate("AB")
    ]
    rows, (agreement,) = comparisons(ratings, "xyz"), agreements(ratings, "AB")
    assert rows[0]["p_adjusted"] == pytest.approx(3 * sign_test((given[:, 0] - given[:, 1]).mean(axis=1))[1])
    assert [row["verdict"] for row in rows] == ["better", "better", "undecided"]

    def kappa(part):
        return cohen_kappa_score(*part.reshape(-1, 2).T, weights="linear")

    pseudo_values = [12 * kappa(given) - 11 * kappa(np.delete(given, p, axis=0)) for p in range(12)]
    expected = stats.t.interval(0.95, 11, kappa(given), stats.sem(pseudo_values))
    assert (agreement["ci_low"], agreement["ci_high"]) == pytest.approx(expected)
    assert agreements([one for one in ratings if one.source == "x"], "AB")[0]["kappa"] is None

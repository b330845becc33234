"""The Review panel. Every rating here is a script's, and says nothing about any mask's clinical worth."""

import gzip
import json
import logging
import shutil
import subprocess
import sys
from dataclasses import asdict

import nibabel
import numpy as np
import pandas
import pytest
import slicer
from PySide6 import QtWidgets
from sklearn.metrics import cohen_kappa_score, f1_score
from statsmodels.stats.descriptivestats import sign_test
from statsmodels.stats.proportion import proportion_confint
from support.images import voxels_of
from support.real_data import DATA, REPOSITORY, needs_data
from support.reviews import items_by_name, rate, shifted, write_changed_masks
from support.scripted_rater import STRICTNESS, rate_in_view
from support.small_model import write_cohort

from SlicerPrepAblation.cli.main import main
from SlicerPrepAblation.core.label_schemes import LESIONS
from SlicerPrepAblation.core.labels import Segment
from SlicerPrepAblation.models.pseudonyms import is_listed

MANUAL, AUTOMATIC = "Quillfeather", "Zebranet"


def create(cohort, folder, *options, action="create"):
    masks = write_changed_masks(cohort, folder / AUTOMATIC, lambda labels, n: shifted(labels, 1 + n % 3 * 2))
    sources = [f"--manual={MANUAL}={cohort}", f"--automatic={AUTOMATIC}={masks}"]
    places = [f"--output={folder / 'key'}", f"--share={folder / 'share'}", "--no-align"]
    assert main(["review", action, str(cohort), *sources, *places, *options]) == 0
    return folder / "key", folder / "share"


@pytest.fixture
def panel(open_panel):
    return open_panel("Review")


def open_folder(host, panel, folder):
    host.path_answers.append(folder)
    panel.click("open")


def give(panel, keys):
    panel.wait(until=lambda: panel.usable("choice_1"))
    panel.press(keys)


def in_view():
    return slicer.util.getNode("Review FLAIR"), slicer.util.getNode("Review mask")


def shown_voxels(segment="lesion"):
    scan, mask = in_view()
    return slicer.util.arrayFromSegmentBinaryLabelmap(mask, segment, scan) > 0


@needs_data
def test_two_raters_are_killed_resume_and_give_the_statistics_of_other_libraries(host, panel, tmp_path, prepablation):
    table = pandas.read_csv(DATA / "ms" / "cohort.csv", dtype=str)
    table = table[table.case.str.contains("P14|clinical2d_[1-4]")].drop(columns="t1").set_index("case")
    for column in ("flair", "seg"):
        table[column] = [str(DATA / "ms" / path) for path in table[column]]
    table.to_csv(tmp_path / "cohort.csv")
    key, share = create(tmp_path / "cohort.csv", tmp_path, "--rater=Rater A", "--rater=Rater B")

    (home := tmp_path / "other computer").mkdir()
    command = [sys.executable, "-m", "support.scripted_rater", home, share, "Rater A", "5"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=REPOSITORY / "Testing", text=True, **pipes) as other:
        open_folder(host, panel, share)
        panel.pick("rater", "Rater B")
        given = {"Rater B": [rate_in_view(panel, STRICTNESS["Rater B"]) for _ in range(12)]}
        told = (json.loads(line[2:]) for line in other.stdout if line.startswith("> "))
        given["Rater A"] = [tuple(next(told)) for _ in range(5)]
        other.kill()
    assert other.returncode < 0
    panel.pick("rater", "Rater A")
    assert panel.text("place") == "Mask 6 of 12. 5 done."
    given["Rater A"] += [rate_in_view(panel, STRICTNESS["Rater A"]) for _ in range(7)]
    assert "All are done" in panel.text("place")

    (summary,) = prepablation("review", "summary", key, "--json").rows
    names = {name: mask for mask, name in items_by_name(key).items()}
    orders = json.loads((share / "packet.json").read_text())["orders"]
    truth = pandas.DataFrame(
        [
            (rater, *names[item], *seen)
            for rater in given
            for item, seen in zip(orders[rater], given[rater], strict=True)
        ],
        columns=["rater", "case", "source", "voxels", "rating"],
    ).join(table.patient, on="case")
    dice = {}
    for case, seg in table.seg.items():
        manual, automatic = (
            np.asarray(nibabel.as_closest_canonical(nibabel.load(file)).dataobj) > 0
            for file in (seg, tmp_path / AUTOMATIC / f"{case}.nii")
        )
        assert set(truth.voxels[truth.case == case]) == {manual.sum()}
        dice[case] = f1_score(manual[manual | automatic], automatic[manual | automatic])
    columns = ["case", "source", "rater", "rating"]
    assert [[row[c] for c in columns] for row in summary["ratings"]] == sorted(truth[columns].to_numpy().tolist())
    assert set(truth.rating) == {1, 2, 3}

    assert len(summary["shares"]) == 6
    for row in summary["shares"]:
        own = truth[(truth.source == row["source"]) & truth.rater.str.startswith(row["rater"])]
        for name, worst in (("perfect", 1), ("acceptable", 2)):
            shares = (own.rating <= worst).groupby(own.patient).mean()
            expected = [shares.mean(), *proportion_confint(shares.sum(), 5, method="wilson")]
            assert [row[name], row[f"{name}_low"], row[f"{name}_high"]] == pytest.approx(expected, abs=1e-9)
    means = truth.pivot_table("rating", "patient", "source")
    changes, (compared,) = means[MANUAL] - means[AUTOMATIC], summary["comparisons"]
    assert (compared["difference"], compared["p_adjusted"]) == pytest.approx((changes.mean(), sign_test(changes)[1]))
    exact = proportion_confint((changes < 0).sum(), (changes != 0).sum(), method="beta")
    assert (compared["ci_low"], compared["ci_high"]) == pytest.approx(exact)
    both, (agreement,) = truth.pivot_table("rating", ["case", "source"], "rater"), summary["agreement"]
    for name, weights in (("kappa", "linear"), ("quadratic_kappa", "quadratic")):
        assert agreement[name] == pytest.approx(
            cohen_kappa_score(*both.to_numpy().T, labels=[1, 2, 3], weights=weights)
        )
    rho = both.xs(AUTOMATIC, level="source").mean(axis=1).rank().corr(pandas.Series(dice).rank())
    assert (summary["dice"][0]["masks"], summary["dice"][0]["rho"]) == (6, pytest.approx(rho))
    assert "not clinical evidence" in (key / "summary" / "report.html").read_text()


def all_on_screen(panel):
    """Every text of every widget, hidden or not, and every node as the scene would be saved."""
    texts = []
    for widget in panel.window.findChildren(QtWidgets.QWidget):
        names = ("objectName", "text", "title", "toolTip", "statusTip", "whatsThis", "placeholderText", "windowTitle")
        texts += [widget.property(name) or "" for name in names]
        if isinstance(widget, QtWidgets.QComboBox):
            texts += [f"{widget.itemText(n)} {widget.itemData(n)}" for n in range(widget.count())]
        if isinstance(widget, QtWidgets.QTableWidget):
            texts += map(str, panel.rows(widget.objectName()))
    slicer.mrmlScene.SetSaveToXMLString(1)
    slicer.mrmlScene.Commit()
    slicer.mrmlScene.SetSaveToXMLString(0)
    return "\n".join([*texts, slicer.mrmlScene.GetSceneXMLString(), str(in_view()[1].GetSegmentation())])


def test_nothing_that_a_rater_can_reach_names_the_source(host, panel, tmp_path, caplog, capfd):
    """Even in the Slicer in which the organiser has just created the study."""
    caplog.set_level(logging.DEBUG)
    cohort = write_cohort(tmp_path, ["Marigold", "Nasturtium"])
    automatic = write_changed_masks(cohort, tmp_path / AUTOMATIC, lambda labels, n: shifted(labels, 3) * n)
    manual = write_changed_masks(cohort, tmp_path / MANUAL, lambda labels, _: labels)
    (manual / "Marigold.nii").unlink()
    share = tmp_path / "share"
    host.path_answers += [cohort, automatic, manual, tmp_path / "key", share, share]
    panel.click("cohort", wait=False)
    panel.pick("add_source", "Automatic: a folder")
    panel.pick("add_source", "Manual: a folder")
    panel["raters"].setText("One, Two")
    panel.click("align", wait=False)
    panel.click("create")
    assert f"'{MANUAL}' has masks for 1 of the 2" in panel.text("status")
    panel.click("open")
    panel.pick("rater", "Two")

    reachable, looks = [], set()
    for _ in range(3):
        reachable.append(all_on_screen(panel))
        mask = in_view()[1]
        segments = [mask.GetSegmentation().GetSegment(one) for one in mask.GetSegmentation().GetSegmentIDs()]
        looks.add((mask.GetName(), *((one.GetName(), one.GetColor(), one.GetTerminology()) for one in segments)))
        give(panel, "2")
    panel.click("correct")
    panel["editor"].stroke("lesion", ~shown_voxels(), in_view()[0])
    reachable.append(all_on_screen(panel))
    panel.click("save")
    host.settings.sync()
    for path in [*share.rglob("*"), tmp_path / "Slicer.ini"]:
        content = path.read_bytes() if path.is_file() else b""
        packed = content.partition(b"\n\n\x1f\x8b")[2]
        unpacked = gzip.decompress(b"\x1f\x8b" + packed) if packed else b""
        reachable += [str(path.relative_to(tmp_path)), (content + unpacked).decode("latin-1")]
    everything = "\n".join([*reachable, caplog.text, *capfd.readouterr()]).casefold()

    assert all(known in everything for known in ("review mask", "segment0_name:=lesion", "corrections/", '"choice": 2'))
    for secret in (MANUAL, AUTOMATIC, "Marigold", "Nasturtium", str(tmp_path / "key")):
        assert secret.casefold() not in everything
    assert len(looks) == 1


def test_a_rater_comments_goes_back_and_corrects(host, panel, tmp_path, prepablation):
    key, share = create(write_cohort(tmp_path, "ab"), tmp_path, "--rater=One")
    before = {node.GetID() for node in slicer.mrmlScene.GetNodes()}
    open_folder(host, panel, share)
    first = shown_voxels()
    to_ijk = np.linalg.inv(np.diag([2, 2, 2, 1]))
    centre = to_ijk @ slicer.util.arrayFromVTKMatrix(host.views["Axial"].GetSliceNode().GetSliceToRAS())[:, 3]
    assert np.abs(centre[:3] - np.argwhere(first).mean(axis=0)[::-1]).max() < 1.5
    assert not panel.usable("correct")

    panel["comment"].setFocus()
    give(panel, "=3 too many\n33")
    assert (panel.text("place"), panel.text("correct")) == ("Mask 2 of 4. 1 done.", "Correct mask 1")
    panel.click("correct")
    panel.press("1")
    assert panel.text("place") == "Mask 1 of 4: unacceptable. 1 done."
    corner = np.zeros_like(first)
    corner[:2, :3, -4:] = True
    panel["editor"].stroke("lesion", corner, in_view()[0])
    in_view()[1].GetSegmentation().AddEmptySegment("extra", "Something")
    panel["editor"].stroke("extra", corner[::-1], in_view()[0])
    panel.click("save")
    assert "'Something' can't be saved" in panel.text("status")
    in_view()[1].GetSegmentation().RemoveSegment("extra")
    panel.click("next")

    panel.click("back")
    assert (panel.text("comment"), np.array_equal(shown_voxels(), first)) == ("=3 too many", True)
    give(panel, "2")
    panel.click("correct")
    assert np.array_equal(shown_voxels(), first | corner)
    panel["editor"].stroke("lesion", first, in_view()[0], mode="Remove")
    slicer.mrmlScene.Clear(0)
    assert not panel.usable("place")
    panel.pick("rater", "One")
    sys.modules["SlicerPrepAblation.bridge.nodes"].remove(in_view()[1])
    give(panel, "1")
    assert ("Not recorded" in panel.text("status"), panel.text("place")) == (True, "Mask 2 of 4. 1 done.")
    panel.click("stop")
    assert {node.GetID() for node in slicer.mrmlScene.GetNodes() if not node.GetSingletonTag()} <= before

    (summary,) = prepablation("review", "summary", key, "--json").rows
    ((rating,), (effort,)) = summary["ratings"], summary["corrections"]
    assert (rating["rating"], rating["comment"], rating["seconds"] > 0) == (2, "=3 too many", True)
    assert (effort["added_ml"], effort["removed_ml"]) == pytest.approx((24 * 0.008, first.sum() * 0.008))
    assert (effort["seconds"] > 0, len(list(share.glob("rater-1/corrections/*")))) == (True, 2)
    assert "'=3 too many" in (key / "summary" / "ratings.csv").read_text(encoding="utf-8")
    prepablation("review", "cohort", key, "--output", tmp_path / "accepted")
    assert np.array_equal(voxels_of(tmp_path / "accepted" / f"{rating['case']}.nii.gz"), corner)


def test_a_rater_corrects_with_the_reviews_own_segments(host, panel, tmp_path):
    _, share = create(write_cohort(tmp_path, "a"), tmp_path, "--rater=One")
    scheme = LESIONS.with_segment(Segment("cyst", 6, "Cyst", (0, 0, 255)), "cyst")
    own = {"regions": scheme.region_keys, "label_scheme": asdict(scheme)}
    (share / "packet.json").write_text(json.dumps(json.loads((share / "packet.json").read_text()) | own))
    open_folder(host, panel, share)
    give(panel, "2")
    panel.click("correct")
    (scan, mask), lesion = in_view(), shown_voxels()
    cyst = np.zeros_like(lesion)
    cyst[:2, :3, -4:] = True

    panel["editor"].stroke(mask.GetSegmentation().AddEmptySegment("", "Cyst"), cyst, scan)
    panel.click("save")

    (saved,) = share.glob("rater-1/corrections/*/mask.seg.nrrd")
    assert np.array_equal(voxels_of(saved), lesion + 6 * cyst)


def test_a_queue_shows_both_masks_and_takes_a_cause(host, panel, tmp_path, prepablation):
    key, share = create(write_cohort(tmp_path, "abc"), tmp_path, action="queue")
    open_folder(host, panel, share)
    assert panel.text("caption").startswith("c: the masks agree")
    manual = voxels_of(tmp_path / "2" / "seg.nii") > 0
    automatic, segments = np.roll(manual, 5, axis=2), in_view()[1].GetSegmentation()
    expected = {
        "Both": manual & automatic,
        f"Only {MANUAL}": manual & ~automatic,
        f"Only {AUTOMATIC}": automatic & ~manual,
    }
    for name, voxels in expected.items():
        assert np.array_equal(shown_voxels(segments.GetSegmentIdBySegmentName(name)), voxels)
    panel.pick("shown_mask", AUTOMATIC)
    assert np.array_equal(shown_voxels(), automatic)
    give(panel, "4")
    panel.click("back")
    panel.pick("shown_mask", "Reference")
    panel.click("correct")
    panel["editor"].stroke("lesion", automatic, in_view()[0])
    panel.widget.exit()
    (summary,) = prepablation("review", "summary", key, "--json").rows
    assert [row["cases"] for row in summary["causes"]] == [0, 0, 0, 1]
    ((source, added),) = [(row["source"], row["added_ml"]) for row in summary["corrections"]]
    assert (source, added) == ("the reference", pytest.approx((automatic & ~manual).sum() * 0.008))
    panel.widget.enter()
    assert (panel.usable("save"), np.array_equal(shown_voxels(), manual | automatic)) == (True, True)


def test_one_action_fine_tunes_and_the_model_can_be_adopted(host, open_panel, tmp_path, small_model):
    key, share = create(write_cohort(tmp_path, "xy", first=10), tmp_path, "--rater=One")
    rate(key, share, "One", {(case, MANUAL): 1 for case in "xy"})
    shutil.move(share, tmp_path / "returned")
    segment, panel = open_panel("Segment"), open_panel("Review")
    open_folder(host, panel, key)
    host.path_answers += [small_model, tmp_path / "returned"]
    panel.open_sections()
    panel.click("add_model", wait=False)
    panel.click("add_copy", wait=False)
    panel["steps"].setText("2")
    panel.click("retrain")
    ((case, _, before, after),) = panel.rows("scores")
    assert f"Dice {before} before and {after} after" in panel.text("verdict")
    panel.click("adopt", wait=False)
    segment.widget.enter()
    segment.pick("model", "tuned-")
    card = json.loads(next(key.glob("retrained/*/tuned-*/card.json")).read_text())
    assert {one for one in "xy" if is_listed(one, card["training"]["patients"])} == set("xy") - {case}

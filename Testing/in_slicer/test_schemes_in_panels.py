"""The Segment panel follows a result's label scheme."""

from dataclasses import asdict

import numpy as np
import pydicom
import slicer
from support.images import voxels_of
from support.quick_glioma import save_quick_model, tumour_scans
from support.synthetic_patients import save_synthetic_patient

from SlicerPrepAblation.core.labels import LabelScheme, Region, Segment
from SlicerPrepAblation.datasets.references import read_mask

ABSCESS = LabelScheme(
    (
        Segment("pus", 7, "Pus", (10, 200, 10)),
        Segment("swelling", 5, "Swelling", (10, 10, 200)),
        Segment("capsule", 9, "Capsule", (200, 10, 200)),
    ),
    (
        Region("all", "Abscess and swelling around it", ("pus", "swelling", "capsule")),
        Region("abscess", "Abscess", ("pus", "capsule")),
        Region("wall", "Wall", ("capsule",)),
    ),
)


def shown(panel):
    result = panel.widget.panel._reviewing.result
    return result.node, result.reference, result.folder


def millilitres(voxels, scan):
    return f"{np.count_nonzero(voxels) * np.prod(scan.GetSpacing()) / 1000:.2f} mL"


def test_a_cavity_that_the_user_adds_is_counted_saved_and_exported(host, panel, add_model, tmp_path):
    add_model(save_quick_model(tmp_path / "quick"))
    save_synthetic_patient(tmp_path / "pacs", "Synthetic^Ann", "A-1", scans=tumour_scans())
    host.import_dicom(tmp_path / "pacs")
    panel.widget.enter()
    panel.pick("patient", "Ann")
    panel.click("segment")
    node, scan, folder = shown(panel)
    automatic = voxels_of(folder / "mask.nii.gz")
    cavity = automatic == 1
    cavity[2:4, 2:4, 2:4] = True
    corrected = np.where(cavity, 4, automatic)

    panel.click("correct")
    panel.click("add_cavity")
    added = node.GetSegmentation().GetNthSegmentID(3)
    assert (panel["editor"].logic.GetCurrentSegmentID(), panel.usable("add_cavity")) == (added, False)
    assert not panel.usable("save")
    node.GetSegmentation().RemoveSegment(added)
    panel["editor"].stroke(node.GetSegmentation().AddEmptySegment("", "cavity"), cavity, scan)
    panel["editor"].stroke("oedema", cavity, scan)
    panel.wait()

    assert panel.text("volume_RC") == millilitres(cavity, scan)
    assert panel.text("volume_WT") == millilitres(np.isin(corrected, (1, 2, 3)), scan)
    assert "not counted" not in panel.text("notes")
    assert all(map(panel.is_in_view, ("volume_RC", "confidence", "export")))
    panel.click("save")
    assert panel.text("status").endswith(f"Resection cavity: {cavity.sum()} voxels added, 0 removed.")
    host.path_answers.append(tmp_path)
    panel.click("export")
    (exported,) = tmp_path.glob("*-correction-001")
    assert np.array_equal(voxels_of(exported / "mask.nii.gz"), corrected)
    grid = read_mask(folder / "mask.seg.nrrd").grid
    assert np.array_equal(read_mask(exported / "mask.seg.dcm").on(grid).labels, corrected)
    assert pydicom.dcmread(exported / "mask.seg.dcm").SegmentSequence[-1].SegmentLabel == "Resection cavity"


def test_a_models_own_segments_are_shown_kept_nested_and_saved_after_reopening(panel, add_model, tumour, tmp_path):
    own = {"regions": ABSCESS.region_keys, "label_scheme": asdict(ABSCESS), "validation": None}
    own["prediction"] = {"mirror": False, "min_confidence": 0.75}
    add_model(save_quick_model(tmp_path / "abscess", **own))
    panel.click("segment")
    assert panel.text("status") == ""
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    panel.wait()
    node, scan, folder = shown(panel)
    automatic = voxels_of(folder / "mask.nii.gz")
    grown = (automatic > 0) | np.roll(automatic > 0, 2, axis=1)
    corrected = np.where(grown & (automatic == 0), 5, automatic)

    panel.click("correct")
    panel["editor"].stroke("swelling", grown, scan, mode="Set")
    node.GetSegmentation().AddEmptySegment("", "cavity")
    panel.wait()

    assert np.array_equal(slicer.util.arrayFromSegmentBinaryLabelmap(node, "swelling", scan) > 0, corrected == 5)
    for region, values in {"all": (5, 7, 9), "abscess": (7, 9), "wall": (9,)}.items():
        assert panel.text(f"volume_{region}") == millilitres(np.isin(corrected, values), scan) != "0.00 mL"
    assert "name it pus or swelling or capsule" in panel.text("notes")
    assert not panel.usable("add_cavity")
    panel.click("save")
    assert np.array_equal(voxels_of(folder / "corrections" / "001" / "mask.nii.gz"), corrected)

"""The Segment panel offers whatever sequences its model takes."""

import json

import slicer
from support.quick_glioma import save_quick_model, tumour_scans
from support.synthetic_patients import save_synthetic_patient

WITH_ADC = {"sequences": ["t1", "t1ce", "adc", "flair"], "needs_one_of": [], "validation": None}


def inputs_of(panel):
    result = panel.widget.panel._reviewing.result
    assert list(result.volumes) == ["t1", "t1ce", "flair", "adc"]
    return json.loads((result.folder / "result.json").read_text())["inputs"]


def test_a_loaded_volume_is_taken_as_the_adc_by_its_name(panel, add_model, tumour, tmp_path):
    add_model(save_quick_model(tmp_path / "quick", **WITH_ADC))
    assert (panel.usable("segment"), panel.text("hint")[:14]) == (False, "Choose the ADC")
    panel.pick("model", "glioma")
    assert not panel["volume_adc"].isVisible()
    slicer.modules.volumes.logic().AddArchetypeVolume(str(tmp_path / "tumour/t2.nii"), "ep2d_diff_ADC", 0)
    panel.wait()
    panel.pick("model", "quick")
    panel.click("segment")
    assert list(inputs_of(panel)) == WITH_ADC["sequences"]


def test_a_series_in_the_database_can_be_chosen_as_the_adc(host, panel, add_model, tmp_path):
    save_synthetic_patient(tmp_path / "pacs", "Synthetic^Ann", "A-1", scans=tumour_scans())
    host.import_dicom(tmp_path / "pacs")
    panel.widget.enter()
    panel.pick("patient", "Ann")
    add_model(save_quick_model(tmp_path / "quick", **WITH_ADC))
    assert not panel.usable("segment")
    panel.pick("series_adc", "T2")
    panel.click("segment")
    assert "T2" in inputs_of(panel)["adc"]["description"]

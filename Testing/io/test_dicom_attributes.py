"""The quick header reader gives what pydicom gives."""

import pydicom
import pytest
from pydicom import uid
from support.dicom_files import FLAIR, make_series

from SlicerPrepAblation.io.dicom.attributes import read_attributes

SYNTAXES = [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian]


@pytest.mark.filterwarnings("ignore:Expected .*plicit VR")
@pytest.mark.parametrize("is_implicit", [False, True])
def test_a_file_that_states_the_wrong_encoding_is_read(tmp_path, is_implicit):
    written = make_series(**FLAIR)[0]
    written.preamble, written.file_meta.TransferSyntaxUID = bytes(128), SYNTAXES[is_implicit]
    written.save_as(tmp_path / "file", implicit_vr=is_implicit, little_endian=True, force_encoding=True)
    assert read_attributes(tmp_path / "file").get("InversionTime") == 2500


@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize(("charset", "text"), [("ISO_IR 100", "Ìàé"), ("ISO_IR 144", "Ьрщ"), ("ISO_IR 192", "頭部")])
@pytest.mark.parametrize("is_undefined_length", [False, True])
def test_every_attribute_equals_pydicoms(tmp_path, syntax, charset, text, is_undefined_length):
    """The first two texts are the same bytes, so a value must not be taken from a file in another character set."""
    written, agent = make_series(SpecificCharacterSet=charset, SeriesDescription=text, **FLAIR)[0], pydicom.Dataset()
    agent.CodeMeaning = text
    written.ContrastBolusAgentSequence = [agent]
    written["ContrastBolusAgentSequence"].is_undefined_length = is_undefined_length
    written.file_meta.TransferSyntaxUID = syntax
    written.save_as(tmp_path / "file", enforce_file_format=True)

    ours = read_attributes(tmp_path / "file")

    assert ours.get("SeriesDescription") == ours.get("ContrastBolusAgentSequence")[0].get("CodeMeaning") == text
    assert ours.get("InversionTimes") is ours.get("PixelData") is None
    for element in pydicom.dcmread(tmp_path / "file", stop_before_pixels=True):
        assert element.VR == "SQ" or ours.get(element.keyword) == element.value

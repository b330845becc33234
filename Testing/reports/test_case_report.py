"""The report on a case, as its readers get it: the page, and the PDF as another library reads it."""

import base64
import html
import io
import re
import shutil

import numpy as np
import pypdfium2
import pytest
from PIL import Image, features
from support.dicom_files import PROTOCOLS, make_series, save_series
from support.images import voxels_of
from support.small_model import write_cohort

from SlicerPrepAblation.cli.main import main
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_schemes import ENHANCING, GLIOMA, LESION, LESIONS
from SlicerPrepAblation.core.labels import LabelScheme, Region, Segment
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.evaluation.measurements import measure
from SlicerPrepAblation.evaluation.place import Place
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.reports import lettering
from SlicerPrepAblation.reports.case_pictures import draw_pictures
from SlicerPrepAblation.reports.case_report import Identity, Reading, case_report
from SlicerPrepAblation.reports.findings import by_number, findings_sentence
from SlicerPrepAblation.results.files import read_result
from SlicerPrepAblation.results.previews import MARGIN_MM, make_previews
from SlicerPrepAblation.results.source_series import NamedSeries
from SlicerPrepAblation.results.warnings import LOWER_BOUNDS, ranked_warnings, unseen_warning
from SlicerPrepAblation.workflows.report import identity_of, report_copy

TIMES = "\N{MULTIPLICATION SIGN}"


@pytest.fixture(scope="module")
def segmented(tmp_path_factory, small_model):
    """The folder of a DICOM study's result, made without --save-aligned. The study lies beside the output."""
    root = tmp_path_factory.mktemp("segmented")
    write_cohort(root, "a")
    for number, sequence in enumerate(("t1ce", "flair"), 1):
        voxels, tags = voxels_of(root / "0" / f"{sequence}.nii").T, PROTOCOLS[sequence]
        save_series(root / "dicom", make_series(number, voxels, np.diag([2, 2, 2, 1]), **tags))
    assert main(["segment", str(root / "dicom"), "--case=a", f"--model={small_model}", f"--output={root / 'out'}"]) == 0
    return root / "out" / "a"


def space(axes=None):
    """A grid of 120 mm a side, and its voxels' LPS coordinates from its middle."""
    affine = np.eye(4)
    affine[:3, :3] = 2 * (np.eye(3) if axes is None else np.array(axes))
    grid = Grid.from_affine((61, 61, 61), affine)
    positions = grid.positions_mm(np.stack(np.indices(grid.shape)[::-1], axis=-1)) - grid.positions_mm((30, 30, 30))
    return grid, positions


def ball(positions, centre, radius_mm):
    return np.linalg.norm(positions - centre, axis=-1) <= radius_mm


def described(segmented, mask, **changes):
    """A result that has this mask, and its pictures on a scan in which the mask is bright."""
    own = {**dict(measure(mask)), "label_scheme": mask.scheme, **changes}
    result = read_result(segmented)
    result = result.model_copy(update=own | {"model": result.model.model_copy(update={"validation_dice": {}})})
    scan = np.float32(100 + 100 * (mask.labels > 0) + np.random.default_rng(0).normal(0, 3, mask.grid.shape))
    state = CaseState({sequence: mask.grid.image(scan) for sequence in result.inputs})
    return result, mask, draw_pictures(mask, state, by_number(result))


def pages_of(document):
    return [" ".join(page.get_textpage().get_text_bounded().split()) for page in pypdfium2.PdfDocument(document.pdf())]


def text_of(document):
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", document.html().partition("<body>")[2])).split())


def pixels_of(picture):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(picture.data_url.partition(",")[2])))).astype(int)


def reddish(pixels):
    return pixels[..., 0] - pixels[..., 1:].max(axis=-1) > 50


def test_only_a_copy_that_is_asked_for_it_names_the_patient(segmented):
    identity = identity_of(NamedSeries(str(segmented.parents[1] / "dicom")).first)
    named = report_copy(segmented, identity=identity, reader="A <b>reader</b>", comment="R&D\n<img src=x/> (1) \\")

    for text in (text_of(named), pages_of(named)[0]):
        assert text.startswith("Quillfeather, Ottoline ID P-1 Born 1961-04-23 Study date 2024-01-02")
        assert findings_sentence(read_result(segmented)) in text
        assert "A <b>reader</b>" in text
        assert "Not reviewed" not in text
        assert "R&D <img src=x/> (1) \\" in text
    for text in ((segmented / "report.html").read_text("utf-8"), *pages_of(report_copy(segmented))):
        assert not re.search("Quillfeather|1961-04-23|P-1 ", text)
    assert report_copy(segmented).pdf() == report_copy(segmented).pdf()


def test_a_copy_for_a_series_has_that_series_study_date(segmented, tmp_path):
    record = shutil.copytree(segmented, tmp_path / "a") / "result.json"
    record.write_text(record.read_text("utf-8").replace('"2024-01-02"', '"2024-02-01"'), "utf-8")
    series = NamedSeries(str(segmented.parents[1] / "dicom")).first
    assert "Study date 2024-02-01" in text_of(report_copy(record.parent))
    assert "Study date 2024-01-02" in text_of(report_copy(record.parent, series=series))


@pytest.mark.parametrize("axes", [None, [(-1, 0, 0), (0, -1, 0), (0, 0, 1)], [(0, 0, -1), (1, 0, 0), (0, -1, 0)]])
def test_every_picture_has_the_patients_left_on_the_side_that_it_marks(segmented, axes):
    grid, positions = space(axes)
    *_, pictures = described(segmented, Mask(np.uint8(3 * ball(positions, (30, -28, 26), 12)), grid, GLIOMA))

    marked = [*pictures.lesions[1::2], *pictures.solid, *pictures.montage, *pictures.enhancing]
    assert {picture.sides for picture in marked} == {"RLAP", "RLSI", "APSI"}
    for picture in marked:
        rows, columns = np.nonzero(reddish(pixels := pixels_of(picture)))
        is_right, is_low = (one.mean() > len(pixels) / 2 for one in (columns, rows))
        assert {picture.sides[int(is_right)], picture.sides[2 + is_low]} < set("LAS"), picture.caption


def test_outlines_hide_nothing_of_a_lesion_and_the_plain_slice_has_none(segmented):
    grid, positions = space()
    *_, pictures = described(segmented, Mask(np.uint8(ball(positions, (0, 0, 0), 20)), grid, LESIONS))
    plain, marked = map(pixels_of, pictures.lesions[2:4])
    assert (reddish(plain).any(), reddish(marked).any()) == (False, True)
    is_changed = np.abs(plain - marked).max(axis=-1) > 30
    assert is_changed[plain[..., 0] > 200].mean() < 0.1


def test_a_gliomas_findings_give_each_lesions_place_and_rano_diameters(segmented):
    grid, at = space()
    parts = [ball(at, (-30, 10, 0), 10), ball(at, (-30, -14, 0), 4), ball(at, (-30, 0, 0), 24), ball(at, (30, 0, 0), 8)]
    mask = Mask(np.select([*parts, ball(at, (0, 40, 40), 2)], [3, 3, 2, 3, 2]).astype(np.uint8), grid, GLIOMA)
    first, *others = measure(mask).lesions
    place = Place(side="right", lobes=("frontal", "insular"), crosses_midline=True)
    result, _, pictures = described(segmented, mask, lesions=(first.model_copy(update={"place": place}), *others))

    sentence = findings_sentence(result, numbers=[4, 1, 9])

    whole_ml, enhancing_ml = (np.count_nonzero(one) * 0.008 for one in (mask.labels, mask.labels == ENHANCING.value))
    assert sentence.startswith(f"Automatic segmentation: 3 lesions; whole tumour {whole_ml:.1f} mL, ")
    assert f"enhancing tumour {enhancing_ml:.1f} mL. Lesion 4: right frontal and insular, crossing or" in sentence
    assert f"48 {TIMES} 48 mm; enhancing part 20 {TIMES} 20 mm. Lesion 1: 2.1 mL" in sentence
    (page, _) = pages_of(case_report(result, mask, pictures))
    assert re.search(f"1a .* 20 {TIMES} 20 mm 400 2 .* 16 {TIMES} 16 mm 256 1b .* 8 {TIMES} 8 mm not measurable", page)
    assert sum(((pixels := pixels_of(one))[..., 1] - pixels[..., 0] > 100).any() for one in pictures.enhancing) == 1
    assert len(pictures.enhancing) == 5
    assert "Sum of the 2 largest products: 656 mm²." in page


@pytest.mark.parametrize("count", [0, 100, 400])
def test_any_number_of_lesions_fits_on_two_pages_and_all_are_in_the_html(segmented, count):
    grid, _ = space()
    labels = np.zeros(grid.shape, np.uint8)
    for k, j, i in np.random.default_rng(0).permutation(np.argwhere(np.ones((9, 9, 9))))[:count] * 6 + 4:
        labels[k, j, i : i + 3] = LESION.value
    document = case_report(*described(segmented, Mask(labels, grid, LESIONS)), reading=Reading("R", "word " * 200))

    pages, row = pages_of(document), r"(\d+) 0\.02 4\b"

    assert (len(pages), "All are at least 3 mm long" in pages[0]) == (2, count > 0)
    assert list(map(int, re.findall(row, text_of(document)))) == list(range(1, count + 1))
    assert sorted(map(int, re.findall(row, pages[0]))) == list(range(1, min(count, 120) + 1))
    assert ("The other 280 rows" in pages[0], "does not rule out" in pages[0]) == (count == 400, count == 0)


def test_a_users_own_segments_are_named_measured_and_shown(segmented):
    segments = (Segment("a", 5, "Meningioma", (255, 0, 0)), Segment("b", 9, "Pituitary", (0, 0, 255)))
    scheme = LabelScheme(segments, tuple(Region(one.key, one.name, (one.key,)) for one in segments))
    grid, at = space()
    labels = np.select([ball(at, (30, 0, 30), 10), ball(at, (0, 0, -30), 6)], [5, 9]).astype(np.uint8)
    result, mask, pictures = described(segmented, Mask(labels, grid, scheme))

    assert f"1 part, 20 {TIMES} 20 mm. Meningioma 4.1 mL, Pituitary 1.0 mL." in text_of(
        case_report(result, mask, pictures)
    )
    assert "Pituitary" in [picture.caption for picture in pictures.lesions]


def test_each_warning_is_given_once_and_the_gravest_first(segmented):
    weak = "With only these sequences, the model's Dice in {} was 0.50 rather than 0.90. Check that region."
    warnings = {
        "volumes_ml": dict.fromkeys(GLIOMA.region_keys),
        "input_warnings": ("A note.", "It was segmented without T1CE.", "A note."),
        "mask_warnings": (
            *(weak.format("WT"), weak.format("TC"), LOWER_BOUNDS, unseen_warning(GLIOMA.regions[2])),
            *("No DICOM SEG was written: why.", "Marked for review: the T1 may be a T2."),
        ),
    }
    (first, bounds, missing, note), technical = ranked_warnings(read_result(segmented).model_copy(update=warnings))

    assert (first, bounds, note) == ("The T1 may be a T2.", LOWER_BOUNDS, "A note.")
    assert [missing.count(words) for words in ("without T1CE", "not assessable", "WT", "TC", "Check")] == [1] * 5
    assert technical == ["No DICOM SEG was written: why."]


def test_a_correction_gets_its_report_later_with_slices_or_else_says_why_not(segmented, tmp_path, prepablation):
    case = shutil.copytree(segmented.parent, tmp_path / "out") / "a"
    for _ in range(2):
        assert prepablation("correct", case, case / "mask.seg.nrrd", "--mask-only").status == 0

    def report(number, *options):
        assert prepablation("report", case / "corrections" / f"00{number}", *options).status == 0
        page = (case / "corrections" / f"00{number}" / "report.html").read_text("utf-8")
        assert f"Correction {number} of an automatic segmentation" in page
        return "Whole extent" in page, "kept no scans" in page

    assert report(1) == (True, False)
    for preview in case.glob("preview_*"):
        preview.unlink()
    assert report(2) == (False, True)
    assert report(2, "--series", segmented.parents[1] / "dicom") == (True, False)
    (case / "report.html").unlink()
    assert prepablation("report", case).status == 0
    assert not [*case.parent.glob(".report-*"), *case.rglob(".report-*")]


def test_a_preview_shows_the_brain_where_it_is_and_nothing_far_from_it():
    grid, at = space([(0, 0, -1), (1, 0, 0), (0, -1, 0)])
    state = CaseState({Sequence.FLAIR: grid.image(np.float32(1000 + at[..., 0]))})
    state.set_brain(state.grid.sample(grid.image(brain := ball(at, (8, -4, 6), 26))) > 0)

    shown = grid.sample(make_previews(state)[Sequence.FLAIR], nearest=True)

    assert np.corrcoef(shown[brain], at[brain][:, 0])[0, 1] > 0.999
    assert not shown[~ball(at, (8, -4, 6), 26 + MARGIN_MM + 1)].any()


def ink(document):
    """The dark pixels of the first page's title."""
    return np.asarray(pypdfium2.PdfDocument(document.pdf())[0].render(3).to_pil().convert("L"))[80:145] < 128


def test_a_name_in_another_script_is_printed_in_its_own_order_or_refused(segmented, monkeypatch):
    def titled(name):
        return report_copy(segmented, identity=Identity(name))

    # The lamed is the one Hebrew letter that rises above the others. It comes first here, and so stands on the right.
    name = "\N{HEBREW LETTER LAMED}" + "\N{HEBREW LETTER FINAL MEM}" * 4
    if features.check("raqm") and any(
        lettering._has_letters(font, frozenset(name)) for font in lettering._font_files()
    ):
        rows, columns = np.nonzero(ink(titled(name)))
        assert columns[rows == rows.min()].min() > np.percentile(columns, 75)
    monkeypatch.setattr(features, "check", lambda _feature: False)
    with pytest.raises(InputError, match=r"HEBREW script.*FriBiDi"):
        titled(name).pdf()
    monkeypatch.setattr(lettering, "_font_files", list)
    with pytest.raises(InputError, match=r"CJK script: no font") as refusal:
        titled("山田").pdf()
    assert "山田" not in str(refusal.value)
    assert "山田" in titled("山田").html()


@pytest.mark.parametrize("entry", [{"comment": "x" * 1001}, {"comment": "x\n" * 13}, {"reader": "a\nb"}])
def test_an_entry_past_its_limit_is_refused(segmented, entry):
    with pytest.raises(InputError, match="past the limit"):
        report_copy(segmented, **entry)

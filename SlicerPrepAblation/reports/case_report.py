"""The one-page report on a segmented case."""

from pathlib import Path

import jinja2

from SlicerPrepAblation.data.labels import REGION_NAMES
from SlicerPrepAblation.data.masks import Mask
from SlicerPrepAblation.data.sequences import Sequence
from SlicerPrepAblation.preprocessing.study import Study
from SlicerPrepAblation.reports.pictures import Camera
from SlicerPrepAblation.reports.result import Result

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_report(result: Result, mask: Mask, study: Study) -> str:
    """A self-contained HTML page."""
    camera = Camera(study)
    shown: list[Sequence] = [s for s in (Sequence.T1CE, Sequence.FLAIR) if s in study.scans] or [
        study.reference.sequence
    ]
    return _TEMPLATES.get_template("case.html").render(
        result=result,
        segments=mask.target.shells.values(),
        voxel_ml=mask.grid.voxel_ml,
        region_names=REGION_NAMES,
        findings={record.step: record.findings for record in result.steps},
        overlays=[picture for sequence in shown for picture in camera.overlays(mask, sequence)],
        alignment=camera.alignment(),
        stripping=camera.stripping(),
    )

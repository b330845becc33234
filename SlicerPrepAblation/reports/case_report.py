"""The one-page report on a segmented case."""

from SlicerPrepAblation.data.labels import (
    FLAIR_ABNORMALITY,
    NON_ENHANCING_MASS,
    NOT_ASSESSABLE,
    REGION_NAMES,
    T2_ABNORMALITY,
    UNDIVIDED_CORE,
    Region,
)
from SlicerPrepAblation.data.masks import Mask
from SlicerPrepAblation.data.sequences import Sequence
from SlicerPrepAblation.preprocessing.study import Study
from SlicerPrepAblation.reports.pages import render_page
from SlicerPrepAblation.reports.pictures import Camera, Picture
from SlicerPrepAblation.reports.result import Result

LISTED_LESIONS = 8

Pictures = dict[str, list[Picture]]


def take_pictures(mask: Mask, study: Study) -> Pictures:
    camera = Camera(study)
    shown: list[Sequence] = [s for s in (Sequence.T1CE, Sequence.FLAIR) if s in study.scans] or [
        study.reference.sequence
    ]
    return {"overlays": camera.overlays(mask, shown), "alignment": camera.alignment(), "stripping": camera.stripping()}


def render_report(result: Result, mask: Mask, pictures: Pictures) -> str:
    """A self-contained HTML page."""
    return render_page(
        "case.html",
        result=result,
        segments={
            segment: result.volumes_ml[Region.TC]
            if segment == UNDIVIDED_CORE
            else result.segment_volumes_ml[segment.key]
            for segment in mask.segments(result.inputs)
        },
        masses=(FLAIR_ABNORMALITY, T2_ABNORMALITY, NON_ENHANCING_MASS),
        voxel_ml=mask.grid.voxel_ml,
        not_assessable=NOT_ASSESSABLE,
        listed_lesions=LISTED_LESIONS,
        region_names=REGION_NAMES,
        findings={record.step: record.findings for record in result.steps},
        **pictures,
    )

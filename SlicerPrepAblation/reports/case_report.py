"""The one-page report on a segmented case."""

from SlicerPrepAblation.core.label_schemes import (
    FLAIR_ABNORMALITY,
    NON_ENHANCING_MASS,
    T2_ABNORMALITY,
    TC,
    UNDIVIDED_CORE,
)
from SlicerPrepAblation.core.labels import NOT_ASSESSABLE
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.reports.pages import render_page
from SlicerPrepAblation.reports.pictures import Picture, SliceRenderer
from SlicerPrepAblation.results.record import Result

LISTED_LESIONS = 8

Pictures = dict[str, list[Picture]]


def draw_pictures(mask: Mask, state: CaseState) -> Pictures:
    """Draw the mask on the scans, the alignment and the brain mask, for a case's report."""
    renderer = SliceRenderer(state)
    shown: list[Sequence] = [sequence for sequence in (Sequence.T1CE, Sequence.FLAIR) if sequence in state.scans]
    return {
        "overlays": renderer.overlays(mask, shown or [state.reference.sequence]),
        "alignment": renderer.alignment(),
        "stripping": renderer.stripping(),
    }


def render_report(result: Result, mask: Mask, pictures: Pictures) -> str:
    """Render a case's report as a self-contained HTML page."""
    return render_page(
        "case.html",
        result=result,
        segments={
            segment: result.volumes_ml[TC] if segment == UNDIVIDED_CORE else result.segment_volumes_ml[segment.key]
            for segment in mask.segments(result.inputs)
        },
        masses=(FLAIR_ABNORMALITY, T2_ABNORMALITY, NON_ENHANCING_MASS),
        voxel_ml=mask.grid.voxel_ml,
        not_assessable=NOT_ASSESSABLE,
        listed_lesions=LISTED_LESIONS,
        region_names=mask.scheme.region_names,
        findings={record.step: record.findings for record in result.steps},
        **pictures,
    )

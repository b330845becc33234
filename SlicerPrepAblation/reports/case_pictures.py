"""The pictures of a case's report: the main lesions beside their plain slices, a montage, and the 3D view."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.grid import Grid, in_lps_order
from SlicerPrepAblation.core.label_schemes import ENHANCING, if_custom
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.evaluation.calipers import Calipers, lps_of, slicing
from SlicerPrepAblation.evaluation.measurements import Lesion, numbered_lesions
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.reports.findings import enhancing_parts
from SlicerPrepAblation.reports.glass_brain import glass_views
from SlicerPrepAblation.reports.pictures import SliceRenderer, deepest_mm
from SlicerPrepAblation.reports.slices import PLANES, Canvas, Picture
from SlicerPrepAblation.results.previews import shown_sequences

MONTAGE_SLICES = 15
MONTAGE_PIXELS = 288
# The least that a slice with calipers shows of the brain.
CLOSE_UP_MM = 120
# Beside the largest lesion, so many more lesions, enhancing parts or regions get a slice of their own.
FURTHER_VIEWS = 2
LISTED_ENHANCING_PARTS = 6
_ROW = 5


@dataclass(frozen=True)
class Pictures:
    """The pictures of a report. In `lesions`, each plain slice is followed by its copy with outlines."""

    lesions: list[Picture] = field(default_factory=list)
    solid: list[Picture] = field(default_factory=list)
    montage: list[Picture] = field(default_factory=list)
    enhancing: list[Picture] = field(default_factory=list)
    alignment: list[Picture] = field(default_factory=list)
    stripping: list[Picture] = field(default_factory=list)


@dataclass(frozen=True)
class _View:
    caption: str
    sequence: Sequence
    plane: str
    through_mm: np.ndarray
    calipers: Calipers | None = None
    side_mm: float = np.inf


def draw_pictures(mask: Mask, state: CaseState, lesions: dict[int, Lesion], *, has_scans: bool = True) -> Pictures:
    """Draw a mask whose `lesions`, largest first, are keyed by the numbers that they are to be shown with.

    Without `has_scans`, the state has only a stand-in, such as the brain mask, and there is only the 3D view.
    """
    artist = Artist(mask, state, list(lesions))
    if not has_scans:
        return Pictures(solid=artist.solid())
    return artist.with_close_ups(artist.overview(), lesions)


class Artist:
    """Draws one mask, whose lesions are shown with `numbers` or else from 1. Only close-ups need their measurements."""

    def __init__(self, mask: Mask, state: CaseState, numbers: Iterable[int] = ()) -> None:
        self.renderer, self.mask = SliceRenderer(state), mask.cropped()
        numbered = numbered_lesions(self.mask)
        self.names = dict(enumerate(map(str, numbers or range(1, numbered.max() + 1)), 1))
        self.labels, self.numbered = self.mask.image(), self.mask.grid.image(numbered)
        self.plane = slicing(mask.grid)[1]
        self.sequences = shown_sequences(state.scans)
        # The built-in kinds of lesion show their extent on FLAIR or T2. Of a user's own, nothing is known.
        self.main = state.reference.sequence if if_custom(mask.scheme) else self.sequences[-1]

    def overview(self) -> Pictures:
        """Draw everything but the close-ups."""
        return Pictures([], self.solid(), self._montage(), [], self.renderer.alignment(), self.renderer.stripping())

    def solid(self) -> list[Picture]:
        """Draw the 3D view, unless the mask is empty."""
        return glass_views(self.renderer, self.mask, self.numbered, self.names) if self.mask.labels.any() else []

    def with_close_ups(self, overview: Pictures, lesions: dict[int, Lesion]) -> Pictures:
        """Add the slices that show the main findings, each plain and then marked, and those of the enhancing parts."""
        pairs = [picture for view in self._views(lesions) for picture in self._pair(view)]
        return replace(overview, lesions=pairs, enhancing=self._enhancing(lesions))

    def _enhancing(self, lesions: dict[int, Lesion]) -> list[Picture]:
        """Draw the measured slice of each listed part, and fill the rows with other slices from end to end."""
        if not (parts := enhancing_parts(lesions)[:LISTED_ENHANCING_PARTS]):
            return []
        grid, axis, measured = self.mask.grid, slicing(self.mask.grid)[0], defaultdict(list)
        for name, part in parts:
            measured[round(grid.indices(lps_of(part.calipers.long_ras_mm[0]))[axis])].append((name, part.calipers))
        sections = np.moveaxis(self.mask.labels == ENHANCING.value, 2 - axis, 0)
        others = np.setdiff1d(np.flatnonzero(sections.any(axis=(1, 2))), list(measured))
        count = min(_ROW * (1 if len(measured) == 1 else 2) - len(measured), len(others))
        between = others[((np.arange(count) + 0.5) * len(others) / max(count, 1)).astype(int)]
        pictures: list[Picture] = []
        for at in sorted([*measured, *between.tolist()], reverse=bool(grid.axes["sca".index(self.plane[0]), axis] < 0)):
            view = self.renderer.slice(self.plane, grid.positions_mm(at * np.eye(3)[axis]), MONTAGE_PIXELS)
            canvas = self.renderer.canvas(self.sequences[0], view)
            canvas.outline(view.sample(self.labels, nearest=True)[0] == ENHANCING.value, ENHANCING.colour)
            for name, calipers in measured.get(at, ()):
                canvas.calipers(calipers)
                canvas.label(name, lps_of(calipers.long_ras_mm[0]))
            pictures.append(canvas.picture("" if pictures else self.sequences[0].name, self.plane))
        return pictures

    def _views(self, lesions: dict[int, Lesion]) -> list[_View]:
        if not self.mask.labels.any():
            return []
        parts = [
            _measured(f"Enhancing {name}", self.sequences[0], part.calipers)
            for at, (name, part) in enumerate(enhancing_parts(lesions))
            if at == 0 or part.calipers.is_measurable
        ]
        numbered = sitk.GetArrayViewFromImage(self.numbered)
        wholes = [
            _measured(f"No. {number}", self.main, lesion.calipers)
            if lesion.calipers
            else _View(f"No. {number}", self.main, self.plane, deepest_mm(numbered == at, self.mask.grid))
            for at, (number, lesion) in enumerate(list(lesions.items())[: 1 + FURTHER_VIEWS], 1)
            if at == 1 or lesion.calipers
        ]
        apart = [
            _View(self.mask.scheme.region_names[key], self.main, self.plane, deepest_mm(inside, self.mask.grid))
            for key, inside in self.mask.regions().items()
            if inside.any() and not numbered[inside].any()
        ]
        first = [*parts[:1], *wholes[:1]] or apart[:1]
        lead, further = first[0], [*parts[1:], *apart[not wholes :], *wholes[1:]][:FURTHER_VIEWS]
        others = [replace(lead, caption="", sequence=s, calipers=None) for s in self.sequences if s != lead.sequence]
        if self.mask.scheme.lists_lesions:
            return [*first, *further, *others][:2]
        across = [_View("", lead.sequence, plane, lead.through_mm) for plane in PLANES if plane != lead.plane]
        views = [*[*first, *others][:2], *further, *across]
        return views[: max(len(views) // 2 * 2, 2)]

    def _pair(self, view: _View) -> list[Picture]:
        """Draw a slice plain, and again with outlines, numbers and any calipers."""
        canvas = self.renderer.canvas(
            view.sequence, self.renderer.slice(view.plane, view.through_mm, side_mm=view.side_mm)
        )
        plain = canvas.picture(view.sequence.name, view.plane)
        if view.calipers:
            canvas.calipers(view.calipers)
        return [plain, self._marked(canvas).picture(view.caption, view.plane)]

    def _montage(self) -> list[Picture]:
        """Draw slices from one end of the mask to the other, or through the whole brain if the mask is empty."""
        pictures: list[Picture] = []
        for through_mm in self._montage_positions():
            canvas = self.renderer.canvas(self.main, self.renderer.slice(self.plane, through_mm, MONTAGE_PIXELS))
            pictures.append(self._marked(canvas).picture("" if pictures else self.main.name, self.plane))
        return pictures

    def _marked(self, canvas: Canvas) -> Canvas:
        canvas.outline_labels(canvas.grid.sample(self.labels, nearest=True)[0], self.mask)
        canvas.number(canvas.grid.sample(self.numbered, nearest=True)[0], self.names)
        return canvas

    def _montage_positions(self) -> np.ndarray:
        """One position in each of several bands of the mask's own slices: on the slice that shows most new lesions."""
        axis = "sca".index(self.plane[0])
        if not self.mask.labels.any():
            reach_mm = self.renderer.axes[:, axis] * self.renderer.state.grid.extent_mm[axis]
            return self.renderer.centre_mm + np.outer(np.linspace(-0.4, 0.4, MONTAGE_SLICES), reach_mm)
        labels, numbered = in_lps_order(self.labels), in_lps_order(self.numbered)
        sections, lesions = (np.moveaxis(sitk.GetArrayViewFromImage(one), 2 - axis, 0) for one in (labels, numbered))
        filled, shown, chosen = np.flatnonzero(sections.any(axis=(1, 2))), set[int](), []
        for band in np.array_split(filled, min(MONTAGE_SLICES, len(filled))):
            cut = {at: set(lesions[at][lesions[at] > 0].tolist()) for at in band} if len(self.names) > 1 else {}
            chosen.append(max(band, key=lambda at: (len(cut.get(at, shown) - shown), -abs(at - band.mean()))))
            shown |= cut.get(chosen[-1], shown)
        return Grid.of(labels).positions_mm(np.outer(chosen, np.eye(3)[axis]))


def _measured(name: str, sequence: Sequence, calipers: Calipers) -> _View:
    middle, side_mm = lps_of(calipers.long_ras_mm).mean(axis=0), max(CLOSE_UP_MM, 2 * calipers.long_mm)
    return _View(f"{name}: {calipers}", sequence, calipers.plane, middle, calipers, side_mm)

"""Writing the raters' folder and the key, for a reader study and for a queue alike."""

import secrets
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.grid import Grid, bounding_box
from SlicerPrepAblation.core.label_schemes import if_custom, needed_for, shown_by
from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.core.masks import Mask, check_inside
from SlicerPrepAblation.core.progress import OnProgress, ignore
from SlicerPrepAblation.core.shapes import deepest_voxel, largest_component
from SlicerPrepAblation.datasets.addresses import AddressResolver
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.cohort_table import write_cohort_table
from SlicerPrepAblation.datasets.nesting import Nesting, check_conventions, nesting_of
from SlicerPrepAblation.io.mask_formats.seg_nrrd_header import with_segments
from SlicerPrepAblation.io.volumes import fingerprint, write_image
from SlicerPrepAblation.research.reader_study.case_masks import AlignedScans, CaseMasks, common_box, common_scheme
from SlicerPrepAblation.research.reader_study.key import CASES, Key, KeyedCase, KeyedMask, Queue
from SlicerPrepAblation.research.reader_study.packet import KEY, Kind, Packet, mask_file
from SlicerPrepAblation.research.reader_study.sources import Source, SourceMask, SourceOpener, reference_of
from SlicerPrepAblation.storage.atomic import check_unused, new_folder
from SlicerPrepAblation.storage.file_names import WORK_MARKER
from SlicerPrepAblation.storage.schema import write_stored
from SlicerPrepAblation.workflows.runner import Failed, Runner, attempt


@dataclass(frozen=True)
class ReviewRequest:
    """A review to create. `output` gets the key and `share` the raters' files. `labels` is the default convention."""

    cases: list[Case]
    sources: list[Source]
    raters: list[str]
    output: Path
    share: Path
    labels: str = ""
    align: bool = True
    device: str = "auto"
    on_progress: OnProgress = ignore


@dataclass(frozen=True)
class CreatedReview:
    """A new review's key, and the cause for each case or mask that had to be left out."""

    key: Key
    failures: list[str]


class ReviewBuilder:
    """Collects a review's cases. Making one opens the sources, checks their masks and chooses the label scheme.

    Inside `writing`, call `pack` for the `masks_of` each case to show, and last `write_key`.

    Attributes:
        items: The case of each item, in the order for the key.
        failures: Why each case or mask was left out, each once.
    """

    def __init__(self, request: ReviewRequest, kind: Kind) -> None:
        for what, names in (("source", [source.name for source in request.sources]), ("rater", request.raters)):
            if not names or not all(map(str.strip, names)) or len(set(map(str.casefold, names))) < len(names):
                raise InputError(f"Name at least one {what}, and give each a name of its own.")
        for folder in (request.output, request.share):
            check_unused(folder)
        self.request, self.kind = request, kind
        self.notices: list[str] = []
        self.failures: dict[str, None] = {}
        self.items: dict[str, str] = {}
        self._cases: dict[str, KeyedCase] = {}
        self._masks: dict[str, KeyedMask] = {}
        output = request.output.resolve()
        results = output.with_name(f"{output.name}.results")
        opener = SourceOpener(request.cases, request.labels, results, request.device, request.on_progress)
        self._finders = {source.name: opener.open(source) for source in request.sources}
        self.scheme = self._check_sources()

    def _check_sources(self) -> LabelScheme:
        """Refuse a source whose convention is evidently wrong, and return the scheme that all masks are shown in."""
        schemes: dict[str, set[LabelScheme]] = defaultdict(set)
        nestings: dict[str, list[tuple[Case, Nesting]]] = defaultdict(list)
        trained_on: Counter[str] = Counter()

        def check(case: Case) -> None:
            masks = {f"The source '{source}'": found for source, found in self._found(case).items()}
            for source, found in masks.items():
                if found.mask.labels.any():
                    schemes[source].add(found.mask.scheme)
            trained_on.update(source for source, found in masks.items() if found.was_trained_on)
            with about("its reference"):
                masks |= {"The reference": own} if (own := reference_of(case)) else {}
            for source, found in masks.items():
                nestings[source].append((replace(case, labels=found.labels), nesting_of(found.mask)))

        self.each("Checking", self.request.cases, check)
        for source, own in nestings.items():
            with about(source):
                self.notices += [f"{source}, {doubt}" for doubt in check_conventions(own)]
        self.notices += [
            f"{source} is a model that was trained on {count} of these cases. Its ratings and Dice there are too good."
            for source, count in trained_on.items()
        ]
        scheme, every = common_scheme(schemes.values()), set[LabelScheme]().union(*schemes.values())
        if not all(one.includes(scheme) or scheme.includes(one) for one in every):
            self.notices.append("The masks' segments differ, so every mask is shown as one segment, the whole lesion.")
        elif hidden := sorted({s.name.lower() for one in every for s in one.segments if s not in scheme.segments}):
            self.notices.append(f"Not every source has these segments, so no mask shows them: {', '.join(hidden)}.")
        return scheme

    def each(self, title: str, cases: list[Case], work: Callable[[Case], None]) -> None:
        """Do `work` for every case. One that fails is left out of the review, and the others go on."""
        Runner(self.request.on_progress, stops_on_shortage=True).each(title, work, cases, on_done=self._note_failure)

    def _note_failure(self, subject: str, product: object) -> None:
        if isinstance(product, Failed):
            self.failures[f"{subject}: {product.cause}"] = None

    def _found(self, case: Case) -> dict[str, SourceMask]:
        """Read each source's mask of a case. One that fails is left out."""
        if not case.scans:
            raise InputError("it has no scans. Name them in the cohort table.")

        def read(source: str) -> SourceMask | None:
            if found := self._finders[source](case):
                check_inside(found.mask, case.scans[found.scan].grid(), f"the {found.scan.name}")
            return found

        masks = {source: attempt(partial(read, source), stops_on_shortage=True) for source in self._finders}
        for source, found in masks.items():
            self._note_failure(f"{case.name}, from {source}", found)
        return {source: found for source, found in masks.items() if isinstance(found, SourceMask)}

    def masks_of(self, case: Case) -> CaseMasks | None:
        """Read a case's masks onto one grid. Returns `None` if no source has one."""
        found, manual = self._found(case), {source.name for source in self.request.sources if source.kind == "manual"}
        return CaseMasks(case, found, self.scheme, manual, align=self.request.align) if found else None

    @contextmanager
    def writing(self) -> Iterator[tuple[Packet, Path]]:
        """Yield the packet to fill and the key's folder. Both appear only if the block succeeds."""
        output, share = self.request.output.resolve(), self.request.share.resolve()
        with new_folder(output) as private:
            is_inside = share.is_relative_to(output)
            with new_folder(private / share.relative_to(output) if is_inside else share) as shared:
                for folder in (shared / "scans", shared / "masks", private / "masks"):
                    folder.mkdir()
                for folder in (shared, private):
                    (folder / WORK_MARKER).touch()
                regions = list(self.scheme.region_keys)
                packet = Packet(shared, new_id(), self.kind, regions, {}, {}, if_custom(self.scheme))
                yield packet, private
                # The organiser's results must not depend on what becomes of the raters' copies.
                shutil.copytree(shared / "masks", private / "masks", dirs_exist_ok=True)
                # Sorted by their random IDs, as the order in which they were made is the sources'.
                replace(packet, items=dict(sorted(packet.items.items()))).write()

    def pack(self, own: CaseMasks, packet: Packet, private: Path) -> tuple[str, dict[str, str], str | None]:
        """Write a case's files. Returns the IDs of its scans, of each source's mask and of its reference."""
        scans, names = _write_scans(own.scans, packet), {source: new_id() for source in own.masks}
        _write_masks({names[source]: mask for source, mask in own.masks.items()}, packet.folder)
        reference = new_id() if own.reference else None
        if reference and own.reference:
            _write_masks({reference: own.reference}, packet.folder if self.kind == "queue" else private)
        name, mask_scan = own.case.name, own.scans.mask_scan
        self._cases[name] = KeyedCase(
            patient=own.case.patient,
            scan=mask_scan,
            fingerprint=fingerprint(own.scans.images[mask_scan]),
            reference=reference if own.reference and own.reference.scheme == self.scheme else None,
        )
        assessable = [region for region in self.scheme.regions if not set(shown_by(region)).isdisjoint(own.case.scans)]
        for source, mask in names.items():
            unseen = [region for region in assessable if region.key in own.not_assessable[source]]
            self._masks[mask] = KeyedMask(
                case=name,
                source=source,
                is_reference=own.is_reference(source),
                is_partial=bool(unseen),
                dice=own.dice.get(source, {}),
            )
            self.notices += [
                f"{name}: the mask from '{source}' was made without the {needed_for(region)}, so it has no "
                f"{region.name.lower()} and no score for it. It is learnt from only once it is corrected."
                for region in unseen
            ]
        if reference and self.kind == "queue":  # There it is shown, and may be corrected.
            self._masks[reference] = KeyedMask(case=name, source="the reference", is_reference=True, dice={})
        self.notices += [f"{name}: {warning}" for warning in own.scans.warnings]
        return scans, names, reference

    def refuse_if_empty(self, cases: int) -> None:
        """Refuse a review for which no case could be used."""
        if not cases:
            cause = next(iter(self.failures), "Check that the sources call the cases as the cohort does.")
            raise InputError(f"No case has the masks that it needs. {cause}")

    def write_key(self, packet: Packet, private: Path, queue: Queue | None = None) -> CreatedReview:
        """Write the key and the table of the reviewed cases into the organiser's folder."""
        request = self.request
        key = Key(
            id=packet.id,
            kind=self.kind,
            share=AddressResolver(request.output).path_text(request.share),
            regions=self.scheme.region_keys,
            label_scheme=if_custom(self.scheme),
            raters=tuple(request.raters),
            sources={source.name: source.kind for source in request.sources},
            cases=self._cases,
            items=self.items,
            masks=self._masks,
            queue=queue,
            notices=(*self.notices, *(f"Left out: {failure}" for failure in self.failures)),
        )
        write_stored(key, private / KEY)
        if cases := [case for case in request.cases if case.name in self._cases]:
            write_cohort_table(private / CASES, cases)
        return CreatedReview(key, list(self.failures))


def new_id() -> str:
    """Draw a random ID, which says nothing about what it names."""
    return f"{secrets.randbelow(10**12):012}"


def _write_scans(scans: AlignedScans, packet: Packet) -> str:
    name = new_id()
    for sequence in scans.sequences:
        write_image(scans.shown(sequence), packet.scan_file(name, sequence))
    return name


def _write_masks(masks: dict[str, Mask], folder: Path) -> None:
    """Write one case's masks under their IDs, so that their files differ in nothing but their voxels.

    They are cropped alike and not compressed, so their headers and sizes are equal; and written in the order of their
    random IDs, so the times and places that the file system gives them say nothing either.
    """
    box = common_box([mask.labels for mask in masks.values()])
    for name, mask in sorted(masks.items()):
        cropped = Mask(mask.labels[box].astype(np.uint8), mask.grid.cropped(box), mask.scheme)
        write_image(with_segments(cropped), mask_file(folder, name), compress=False)


def centre_ras(inside: np.ndarray, grid: Grid) -> list[float]:
    """The RAS position to show first: the middle of a mask's largest part, or of the grid if it is empty."""
    kji = np.array(grid.shape) // 2
    if inside.any():
        box = bounding_box(inside, 1)
        kji = np.add(deepest_voxel(largest_component(inside[box]), grid.spacing_mm), [side.start for side in box])
    return (grid.ijk_to_ras @ [*kji[::-1], 1])[:3].round(3).tolist()

"""What creating a study and creating a queue share: their folders, and each case's masks."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from SlicerPrepAblation.core.errors import InputError, about, cause_of, raise_shortage
from SlicerPrepAblation.core.label_schemes import GLIOMA, LESIONS
from SlicerPrepAblation.core.labels import LabelScheme, RegionKey
from SlicerPrepAblation.core.masks import Mask, check_inside
from SlicerPrepAblation.core.progress import OnProgress, Progress, ignore
from SlicerPrepAblation.core.schema import write_stored
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.shapes import dice
from SlicerPrepAblation.datasets.addresses import Addresses
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.cohort_table import write_cohort_table
from SlicerPrepAblation.datasets.nesting import Nesting, check_conventions, nesting_of
from SlicerPrepAblation.io.volumes import fingerprint
from SlicerPrepAblation.research.reader_study import packing
from SlicerPrepAblation.research.reader_study.key import CASES, Key, KeyedCase, KeyedMask, Queue
from SlicerPrepAblation.research.reader_study.packet import KEY, Kind, Packet
from SlicerPrepAblation.research.reader_study.scans import Found, Scans
from SlicerPrepAblation.research.reader_study.sources import Opener, Source, reference_of
from SlicerPrepAblation.storage.file_names import WORK_MARKER
from SlicerPrepAblation.storage.files import check_unused, new_folder


@dataclass(frozen=True)
class Request:
    """`output` gets the key and `share` what the raters receive. `labels` is for sources that state none."""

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
class Created:
    """`failures` has the cause for each case or mask that had to be left out."""

    key: Key
    failures: list[str]


@dataclass(frozen=True)
class CaseMasks:
    """By source, on the scan's grid and with the same segments. `resampled` names those that came on another grid."""

    case: Case
    scans: Scans
    masks: dict[str, Mask]
    reference: Mask | None
    dice: dict[str, dict[RegionKey, float]]
    resampled: list[str]
    not_assessable: dict[str, set[RegionKey]]

    def is_reference(self, source: str) -> bool:
        return source in self.masks and self.reference is not None and source not in self.dice


@dataclass
class Gathering:
    request: Request
    kind: Kind
    notices: list[str] = field(default_factory=list)
    failures: dict[str, None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        request = self.request
        for what, names in (("source", [source.name for source in request.sources]), ("rater", request.raters)):
            if not names or not all(map(str.strip, names)) or len(set(map(str.casefold, names))) < len(names):
                raise InputError(f"Name at least one {what}, and give each a name of its own.")
        for folder in (request.output, request.share):
            check_unused(folder)
        output = request.output.resolve()
        results = output.with_name(f"{output.name}.results")
        opener = Opener(request.cases, request.labels, results, request.device, request.on_progress)
        self._finders = {source.name: opener.open(source) for source in request.sources}
        self._cases: dict[str, KeyedCase] = {}
        self._masks: dict[str, KeyedMask] = {}
        self.items: dict[str, str] = {}
        self.scheme = self._common_scheme()

    def _common_scheme(self) -> LabelScheme:
        """Other segments than the rest would give a source away, so glioma masks among binary ones become binary."""
        targets: set[tuple[RegionKey, ...]] = set()

        nestings: dict[str, list[tuple[Case, Nesting]]] = defaultdict(list)
        learnt: Counter[str] = Counter()

        def look(case: Case) -> None:
            masks = {f"The source '{source}'": found for source, found in self._found(case).items()}
            targets.update(found.mask.scheme.region_keys for found in masks.values() if found.mask.labels.any())
            learnt.update(source for source, found in masks.items() if found.is_learnt)
            with about("its reference"):
                masks |= {"The reference": own} if (own := reference_of(case)) else {}
            for source, found in masks.items():
                nestings[source].append((replace(case, labels=found.labels), nesting_of(found.mask)))

        self.each("Checking", self.request.cases, look)
        for source, own in nestings.items():
            with about(source):
                self.notices += [f"{source}, {doubt}" for doubt in check_conventions(own)]
        self.notices += [
            f"{source} is a model that was trained on {count} of these cases. Its ratings and Dice there are too good."
            for source, count in learnt.items()
        ]
        if len(targets) > 1:
            self.notices.append("Some masks are binary, so every mask is shown as one segment, the whole lesion.")
        return GLIOMA if targets == {GLIOMA.region_keys} else LESIONS

    def each(self, task: str, cases: list[Case], work: Callable[[Case], None]) -> None:
        """A case that fails is left out, and the others go on."""
        for done, case in enumerate(cases):
            self.request.on_progress(Progress(task, done, len(cases), case.name))
            with self._leaving_out(case.name):
                work(case)

    @contextmanager
    def _leaving_out(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise_shortage(error)
            self.failures[f"{what}: {cause_of(error)}"] = None

    def _found(self, case: Case) -> dict[str, Found]:
        if not case.scans:
            raise InputError("it has no scans. Name them in the cohort table.")
        masks = {}
        for source, find in self._finders.items():
            with self._leaving_out(f"{case.name}, from {source}"):
                if found := find(case):
                    check_inside(found.mask, case.scans[found.scan].grid(), f"the {found.scan.name}")
                    masks[source] = found
        return masks

    def masks_of(self, case: Case) -> CaseMasks | None:
        if not (found := self._found(case)):
            return None
        scans = Scans(case, list(found.values()), align=self.request.align)
        placed = {source: scans.placed(one) for source, one in found.items()}
        masks = {source: self._uniform(mask.on(scans.grid)) for source, mask in placed.items()}
        resampled = [source for source, mask in placed.items() if not _has_voxels_of(mask, scans)]
        unseen = {
            source: {*one.not_assessable, *masks[source].not_assessable(case.scans)} & set(self.scheme.region_keys)
            for source, one in found.items()
        }
        reference, scores = None, {}
        with about("its reference"):
            if own := reference_of(case):
                check_inside(own.mask, case.scans[own.scan].grid(), f"the {own.scan.name}")
                reference = scans.placed(own).on(scans.grid)
        if reference:
            # A binary reference says nothing of the inner regions, and can't stand for a glioma mask.
            is_whole_only = reference.scheme != self.scheme == GLIOMA and reference.labels.any()
            reference = reference if is_whole_only else self._uniform(reference)
            manual = {source.name for source in self.request.sources if source.kind == "manual"}
            scores = {
                source: {r: value for r, value in dice_by_region(mask, reference).items() if r not in unseen[source]}
                for source, mask in masks.items()
                if not (source in manual and np.array_equal(mask.labels, reference.labels))
            }
        return CaseMasks(case, scans, masks, reference, scores, resampled, unseen)

    def _uniform(self, mask: Mask) -> Mask:
        labels = (mask.labels > 0).astype(np.uint8) if self.scheme == LESIONS else mask.labels
        return Mask(labels, mask.grid, self.scheme)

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
                packet = Packet(shared, packing.new_id(), self.kind, list(self.scheme.region_keys), {}, {})
                yield packet, private
                packing.copy_masks(packet, private)
                # Sorted by their random IDs, as the order in which they were made is the sources'.
                replace(packet, items=dict(sorted(packet.items.items()))).write()

    def pack(self, own: CaseMasks, packet: Packet, private: Path) -> tuple[str, dict[str, str], str | None]:
        """Write a case's files. Returns the IDs of its scans, of each source's mask and of its reference."""
        scans, names = packing.write_scans(own.scans, packet), {source: packing.new_id() for source in own.masks}
        packing.write_masks({names[source]: mask for source, mask in own.masks.items()}, packet.folder)
        reference = packing.new_id() if own.reference else None
        if reference and own.reference:
            packing.write_masks({reference: own.reference}, packet.folder if self.kind == "queue" else private)
        name, home = own.case.name, own.scans.home
        self._cases[name] = KeyedCase(
            patient=own.case.patient,
            scan=home,
            fingerprint=fingerprint(own.scans.images[home]),
            reference=reference if own.reference and own.reference.scheme == self.scheme else None,
        )
        for source, mask in names.items():
            is_partial = bool(own.not_assessable[source]) and Sequence.T1CE in own.case.scans
            self._masks[mask] = KeyedMask(
                case=name,
                source=source,
                is_reference=own.is_reference(source),
                is_partial=is_partial,
                dice=own.dice.get(source, {}),
            )
            if is_partial:
                self.notices.append(
                    f"{name}: the mask from '{source}' was made without the T1CE, so it has no enhancing tumour and no "
                    "score for it. It is learnt from only once it is corrected."
                )
        if reference and self.kind == "queue":  # There it is shown, and may be corrected.
            self._masks[reference] = KeyedMask(case=name, source="the reference", is_reference=True, dice={})
        self.notices += [f"{name}: {warning}" for warning in own.scans.warnings]
        return scans, names, reference

    def refuse_if_empty(self, cases: int) -> None:
        if not cases:
            cause = next(iter(self.failures), "Check that the sources call the cases as the cohort does.")
            raise InputError(f"No case has the masks that it needs. {cause}")

    def write_key(self, packet: Packet, private: Path, queue: Queue | None = None) -> Created:
        request = self.request
        key = Key(
            id=packet.id,
            kind=self.kind,
            share=Addresses(request.output).path_text(request.share),
            regions=self.scheme.region_keys,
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
        return Created(key, list(self.failures))


def dice_by_region(mask: Mask, other: Mask) -> dict[RegionKey, float]:
    """On one grid; 1 if both are empty. With a binary `other`, only the outermost region is scored."""
    box = packing.common_box([mask.labels, other.labels])
    ours, theirs = (one.scheme.to_regions(one.labels[box]) for one in (mask, other))
    return {
        region: dice(first, second, if_empty=1.0)
        for (region, first), second in zip(ours.items(), theirs.values(), strict=False)
    }


def _has_voxels_of(mask: Mask, scans: Scans) -> bool:
    """Whether the centres of its voxels are the scan's, however it is cropped or stored."""
    ijk = scans.grid.indices(mask.grid.positions_mm(np.eye(4, 3, -1)))
    steps = np.abs(ijk[1:] - ijk[0]).sum(axis=1)
    return bool(np.allclose(ijk, ijk.round(), atol=0.01) and np.allclose(steps, 1, atol=0.01))

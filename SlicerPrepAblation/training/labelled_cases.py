"""Cases with reference masks, and the label scheme that a model learns from them."""

import re
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from SlicerPrepAblation import __version__
from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.core.label_conventions import HOW_TO_STATE, own_convention
from SlicerPrepAblation.core.label_schemes import GLIOMA, LESIONS, OEDEMA, WT, if_custom, shows_only_core
from SlicerPrepAblation.core.labels import LabelScheme, values_in
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.drawn_slices import drawn_plane
from SlicerPrepAblation.datasets.nesting import Nesting, check_conventions, nesting_of
from SlicerPrepAblation.datasets.patients import NO_VALUE
from SlicerPrepAblation.datasets.references import read_reference
from SlicerPrepAblation.io.volumes import Source, fingerprint
from SlicerPrepAblation.preprocessing.mask_space import drawn_on
from SlicerPrepAblation.preprocessing.recipe import Steps, recipe_key
from SlicerPrepAblation.storage.digests import digest
from SlicerPrepAblation.training.examples import Example
from SlicerPrepAblation.training.leaks import Identifiers

Sequences = tuple[Sequence, ...]
WEIGHT_COLUMN = "sampling_weight"
MAX_WEIGHT = 100


class Inputs(NamedTuple):
    """The sequences that are read for a model. With `needs_one_of`, a case may lack any of the others."""

    sequences: Sequences
    needs_one_of: Sequences = ()

    @classmethod
    def among(cls, sequences: Sequences, needs_one_of: Sequences) -> "Inputs":
        """Return the inputs of a model of whose sequences only these are read."""
        return cls(sequences, tuple(sequence for sequence in needs_one_of if sequence in sequences))

    def of(self, case: Case) -> Sequences:
        """Return the sequences to read of a case, and refuse one whose headers show that it can't be used."""
        case.check(present := case.inputs(*self))
        return present


@dataclass(frozen=True)
class LabelledCase:
    """A case whose scans and reference mask have been read once, to check them and to name what is made of them.

    Attributes:
        scans, brain, mask: Digests of each scan, of any given brain mask, and of the reference mask.
        scheme: The reference mask's label scheme.
        drawn_on: The scan on whose grid the reference mask lies.
        values: The label values that occur in the reference mask.
        warnings: What the user should know about the reference mask.
    """

    case: Case
    scans: dict[Sequence, str]
    identifiers: Identifiers
    brain: str
    mask: str
    scheme: LabelScheme
    drawn_on: Sequence | None
    nesting: Nesting = field(default_factory=Nesting)
    values: tuple[int, ...] = ()
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, case: Case, sequences: Collection[Sequence]) -> "LabelledCase":
        """Read a case's reference mask, the scan that it was drawn on, and `sequences`."""
        case.check(sequences)
        reference = read_reference(case)
        own, scheme = drawn_on(case, reference), reference.scheme
        images, brain = case.read(list(dict.fromkeys(filter(None, [*sequences, own])))), case.read_brain()
        scans = {sequence: fingerprint(image) for sequence, image in images.items()}
        labels = asdict(scheme) if if_custom(scheme) else scheme.region_keys
        return cls(
            case,
            scans,
            Identifiers.of(case, images.values()),
            "" if brain is None else fingerprint(brain),
            digest([fingerprint(reference.image()), labels, own and scans[own], *filter(None, [drawn_plane(case)])]),
            scheme,
            own,
            nesting_of(reference),
            tuple(values_in(reference.labels)),
            reference.warnings,
        )

    @property
    def name(self) -> str:
        return self.case.name

    @property
    def drawn_scan(self) -> Source | None:
        """The scan on whose grid the reference mask lies."""
        return self.case.scans[self.drawn_on] if self.drawn_on else None

    @property
    def grade(self) -> Grade | None:
        """The case's grade. One that can't be read is an error that names the case."""
        with about(self.name):
            return self.case.grade

    @property
    def weight(self) -> int:
        """How often patches are drawn from it, as a multiple of a case for which the table states nothing."""
        if (stated := self.case.columns.get(WEIGHT_COLUMN, "")).casefold() in NO_VALUE:
            return 1
        if not (whole := re.fullmatch(r"([0-9]{1,3})([.,]0*)?", stated)) or not 1 <= int(whole[1]) <= MAX_WEIGHT:
            raise InputError(
                f"{self.name}: its {WEIGHT_COLUMN} is '{stated}'. Write a whole number from 1 to {MAX_WEIGHT}."
            )
        return int(whole[1])

    @property
    def is_only_core(self) -> bool:
        """Whether it is a glioma without oedema whose scans can't show any, so that its whole tumour is unknown."""
        return shows_only_core(self.scheme, self.case.scans) and OEDEMA.value not in self.values

    def key(self, sequences: Sequences, steps: Steps) -> str:
        """A digest that names the state of these sequences after these steps."""
        scans = [[sequence, self.scans.get(sequence)] for sequence in sequences]
        return digest([scans, self.brain, recipe_key(steps), __version__])[:32]

    def example(self, root: Path, sequences: Sequences, recipe: Steps) -> Example:
        """The place of its preprocessed example in the store under `root`, whether or not that is written yet."""
        return Example(
            root / "examples" / digest([self.key(sequences, recipe), self.mask])[:32],
            weight=self.weight,
            is_only_core=self.is_only_core,
        )


def in_scheme(cases: list[Case], scheme: LabelScheme | None) -> list[Case]:
    """Return the cases so that their masks are read with the segments and, unless stated, the values of `scheme`."""
    if scheme is None:
        return cases
    if if_custom(scheme):
        return [replace(case, scheme=scheme) for case in cases]
    return [replace(case, labels=case.labels or own_convention(scheme).name) for case in cases]


def check_masks(cases: list[LabelledCase]) -> list[str]:
    """Refuse masks in an evidently wrong convention, and return warnings about single masks."""
    doubts = check_conventions((one.case, one.nesting) for one in cases)
    return doubts + [f"{one.name}: {warning}" for one in cases for warning in one.warnings]


def scheme_to_learn(
    training: list[LabelledCase], others: list[LabelledCase], stated: LabelScheme | None, binary_masks: str
) -> LabelScheme:
    """Return the `stated` scheme, or else the fullest among the training masks, and refuse masks that don't fit it.

    A mask may have more segments, or lack some that are regions apart, as a brats2023 mask lacks the cavity. Binary
    masks may stand among glioma masks if `binary_masks` calls them whole tumours.
    """
    schemes = [one.scheme for one in training]
    if binary_masks == WT and not (schemes := [one for one in schemes if one.includes(GLIOMA)]):
        raise InputError("No training case shows a tumour's parts. Add glioma masks, or leave 'binary_masks' out.")
    scheme = stated or max((one for one in schemes if one.includes(schemes[0])), key=lambda one: len(one.regions))
    for one in training + others:
        is_outline = binary_masks == WT and scheme.region_keys[0] == WT and one.scheme.includes(LESIONS)
        if is_outline or one.scheme.includes(scheme) or lacks_only_separate_regions(one.scheme, scheme):
            continue
        if stated or if_custom(scheme) or if_custom(one.scheme):
            own, wanted = (", ".join(segment.key for segment in which.segments) for which in (one.scheme, scheme))
            raise InputError(f"{one.name}: its mask has the segments {own}, and the model {wanted}. {HOW_TO_STATE}")
        raise InputError(
            f"{one.name}: the cohort mixes glioma masks with binary ones. Train on one kind or, if the "
            'binary ones outline the whole tumour, set binary_masks = "WT".'
        )
    return scheme


def lacks_only_separate_regions(smaller: LabelScheme, larger: LabelScheme) -> bool:
    """Whether `larger` is `smaller`, with or without more regions that hold none of `smaller`'s segments."""
    keys = {segment.key for segment in smaller.segments}
    added = set(larger.regions) - set(smaller.regions)
    return larger.includes(smaller) and all(keys.isdisjoint(region.segments) for region in added)


def segment_notices(training: list[LabelledCase], scheme: LabelScheme) -> list[str]:
    """Say what is assumed of masks whose convention lacks a segment, and which segments no mask has to teach."""
    notices = []
    for segment in (one for one in scheme.segments if one not in GLIOMA.segments + LESIONS.segments):
        if not any(segment in one.scheme.segments and segment.value in one.values for one in training):
            notices.append(f"No training mask has the segment '{segment.key}', so the model won't learn to find it.")
        elif count := sum(scheme.includes(one.scheme) and segment not in one.scheme.segments for one in training):
            notices.append(
                f"{count} of {len(training)} masks have a convention without '{segment.key}'. "
                "Training takes them to have none, and they are not scored on it."
            )
    return notices

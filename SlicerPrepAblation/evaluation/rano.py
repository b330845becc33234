"""The thresholds of RANO 2.0 that a glioma's measurements have crossed. They make no category of response."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from SlicerPrepAblation.core.label_schemes import ET, WT
from SlicerPrepAblation.evaluation.measurements import EnhancingPart, Measurements

MAX_TARGETS = 3
# The changes in percent that count: a fall from the baseline, and a rise from the smallest earlier measurement.
PRODUCT_THRESHOLDS, VOLUME_THRESHOLDS = (-50, 25), (-65, 40)


class Threshold(NamedTuple):
    """A threshold that the latest visit has crossed, in words, and the index of the visit to measure it against."""

    text: str
    since: int
    is_rise: bool


@dataclass(frozen=True)
class Timepoint:
    """A visit's measurements, what to call it, and the 4 x 4 matrix from its RAS positions to the first visit's."""

    measurements: Measurements
    title: str
    to_first: np.ndarray

    @property
    def parts(self) -> list[EnhancingPart]:
        """Its enhancing lesions, the largest product of diameters first."""
        found = (part for lesion in self.measurements.lesions or () for part in lesion.enhancing)
        return sorted(found, key=lambda part: -part.calipers.product_mm2)

    @property
    def measurable(self) -> list[EnhancingPart]:
        """Those of its enhancing lesions that reach 10 by 10 mm."""
        return [part for part in self.parts if part.calipers.is_measurable]

    def shows_all_of(self, region: str) -> bool:
        """Tell whether a region can be assessed here, and is not cut off."""
        return self.measurements.volumes_ml[region] is not None and not self.measurements.lower_bounds

    def successors(self, earlier: "Timepoint", parts: list[EnhancingPart]) -> list[EnhancingPart]:
        """For each of an earlier visit's enhancing lesions, find the largest here that lies in its place, if any."""
        found: list[EnhancingPart] = []
        for old in parts:
            centre = earlier.to_first @ [*old.centre_ras_mm, 1]
            near = (
                part
                for part in self.parts
                if np.linalg.norm(self.to_first @ [*part.centre_ras_mm, 1] - centre)
                <= max(part.calipers.long_mm, old.calipers.long_mm) / 2
                + min(part.calipers.short_mm, old.calipers.short_mm) / 2
            )
            found += [part for part in near if part not in found][:1]
        return found


def sums_of_products(visits: Sequence[Timepoint]) -> list[float | None]:
    """Add up the products of the targets' diameters at each visit, in mm², or give `None` where that can't be done.

    The targets are the three largest measurable lesions at the baseline. One that has become smaller still counts.
    """
    baseline = _baseline(visits, ET)
    if baseline is None or not (targets := visits[baseline].measurable[:MAX_TARGETS]):
        return [None] * len(visits)
    return [
        round(sum(part.calipers.product_mm2 for part in visit.successors(visits[baseline], targets)), 1)
        if at >= baseline and visit.measurements.volumes_ml[ET] is not None
        else None
        for at, visit in enumerate(visits)
    ]


def crossed(visits: Sequence[Timepoint]) -> list[Threshold]:
    """List the thresholds that the last of a glioma patient's visits has crossed.

    The whole tumour, which includes oedema, is judged only if no visit has measurable enhancement.
    """
    enhancing, whole = ([visit.measurements.volumes_ml[region] for visit in visits] for region in (ET, WT))
    if not any(visit.measurable for visit in visits):
        return list(_crossed("The volume of the whole tumour", visits, WT, whole, VOLUME_THRESHOLDS))
    sums = sums_of_products(visits)
    return [
        *_crossed("The sum of the targets' products of diameters", visits, ET, sums, PRODUCT_THRESHOLDS),
        *_crossed("The volume of enhancing tumour", visits, ET, enhancing, VOLUME_THRESHOLDS),
        *_newly_measurable(visits),
    ]


def limits(visits: Sequence[Timepoint]) -> str:
    """Say what could not be judged at the last visit, if anything."""
    latest = visits[-1].measurements
    doubts = {
        "Enhancing tumour is not judged, as this visit has no T1CE.": latest.volumes_ml[ET] is None,
        "Enhancing tumour is not judged, as no earlier visit shows all of it on a T1CE.": latest.volumes_ml[ET]
        is not None
        and _baseline(visits[:-1], ET) is None,
        "The whole tumour is not judged, as this visit has no T2 or FLAIR.": latest.volumes_ml[WT] is None,
        "A fall is not judged, and a rise may be missed, as this visit's scans may cut the tumour off.": bool(
            latest.lower_bounds
        ),
    }
    return " ".join(text for text, holds in doubts.items() if holds)


def _baseline(visits: Sequence[Timepoint], region: str) -> int | None:
    """The index of the first visit that shows all of a region."""
    return next((at for at, visit in enumerate(visits) if visit.shows_all_of(region)), None)


def _crossed(
    measure: str, visits: Sequence[Timepoint], region: str, values: list[float | None], thresholds: tuple[int, int]
) -> Iterator[Threshold]:
    """A fall needs measurable disease at the baseline, and a rise needs it now or at the smallest measurement."""
    known = {at: value for at, value in enumerate(values[:-1]) if value is not None and visits[at].shows_all_of(region)}
    if (latest := values[-1]) is None or not known:
        return
    baseline, smallest = min(known), min(known, key=known.__getitem__)
    is_measurable = [region == WT or bool(visit.measurable) for visit in visits]

    def past(since: int, reference: str, threshold: int) -> Iterator[Threshold]:
        if known[since] and round(percent := 100 * (latest / known[since] - 1), 6) / threshold >= 1:
            text = f"{measure} is {percent:+.0f}% from {reference} ({visits[since].title})"
            yield Threshold(f"{text}, past RANO's threshold of {threshold:+d}%.", since, threshold > 0)

    if is_measurable[baseline] and visits[-1].shows_all_of(region):
        yield from past(baseline, "the first visit that shows all of it" if baseline else "the baseline", thresholds[0])
    if is_measurable[smallest] or is_measurable[-1]:
        yield from past(smallest, "its smallest earlier value", thresholds[1])
    if latest and not known[smallest] and is_measurable[-1]:
        yield Threshold(f"{measure} has risen from none ({visits[smallest].title}).", smallest, is_rise=True)


def _newly_measurable(visits: Sequence[Timepoint]) -> Iterator[Threshold]:
    if (baseline := _baseline(visits[:-1], ET)) is not None:
        old = visits[-1].successors(visits[baseline], visits[baseline].measurable)
        for part in visits[-1].measurable:
            if part not in old:
                text = (
                    f"An enhancing lesion of {part.calipers} is new, or was not measurable at {visits[baseline].title}."
                )
                yield Threshold(text, baseline, is_rise=True)

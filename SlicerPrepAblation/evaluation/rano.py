"""The thresholds of RANO 2.0 that a glioma's measurements have crossed. They make no category of response."""

from collections.abc import Sequence
from dataclasses import dataclass

from SlicerPrepAblation.core.label_schemes import ET, WT
from SlicerPrepAblation.evaluation.calipers import Calipers
from SlicerPrepAblation.evaluation.measurements import Measurements

MAX_TARGETS = 3
# The changes in percent that count: a fall from the baseline, and a rise from the smallest earlier measurement.
PRODUCT_THRESHOLDS, VOLUME_THRESHOLDS = (-50, 25), (-65, 40)


@dataclass(frozen=True)
class Crossing:
    """A threshold that the latest visit has crossed, against the earlier visit with the index `since`."""

    measure: str
    percent: float
    threshold: int
    since: int

    def sentence(self, visit: str) -> str:
        """Say what was crossed, given what to call the earlier visit."""
        reference = "the baseline" if self.threshold < 0 else "its smallest earlier value"
        return (
            f"{self.measure} is {self.percent:+.0f}% from {reference} ({visit}), "
            f"past RANO's threshold of {self.threshold:+d}%."
        )


def enhancing_calipers(visit: Measurements) -> list[Calipers]:
    """The diameters of a visit's enhancing lesions, the largest product first."""
    found = (part.calipers for lesion in visit.lesions or () for part in lesion.enhancing)
    return sorted(found, key=lambda calipers: -calipers.product_mm2)


def sums_of_products(visits: Sequence[Measurements]) -> list[float | None]:
    """Add up the products of diameters at each visit, in mm². It is `None` where enhancement can't be assessed.

    Every sum is over as many of the largest enhancing lesions as were measurable, up to three, when any first was.
    """
    counts = (sum(calipers.is_measurable for calipers in enhancing_calipers(visit)) for visit in visits)
    targets, sums = 0, list[float | None]()
    for visit, count in zip(visits, counts, strict=True):
        targets = targets or min(count, MAX_TARGETS)
        total = sum(calipers.product_mm2 for calipers in enhancing_calipers(visit)[:targets])
        sums.append(round(total, 1) if targets and visit.volumes_ml[ET] is not None else None)
    return sums


def crossings(visits: Sequence[Measurements]) -> list[Crossing]:
    """List the thresholds that the last of a glioma patient's visits has crossed.

    Enhancing tumour is judged only between visits of which one has a measurable lesion, and a lower bound not at all.
    """
    is_measurable = [any(calipers.is_measurable for calipers in enhancing_calipers(visit)) for visit in visits]
    series = {
        "The sum of the products of diameters": (ET, sums_of_products(visits), PRODUCT_THRESHOLDS),
        "The volume of enhancing tumour": (ET, [visit.volumes_ml[ET] for visit in visits], VOLUME_THRESHOLDS),
        "The volume of the whole tumour": (WT, [visit.volumes_ml[WT] for visit in visits], VOLUME_THRESHOLDS),
    }
    found, last = [], len(visits) - 1
    for measure, (region, values, thresholds) in series.items():
        known = {n: value for n, value in enumerate(values) if value is not None and not visits[n].lower_bounds}
        if (latest := known.pop(last, None)) is None or not known:
            continue
        for since, threshold in zip((min(known), min(known, key=known.__getitem__)), thresholds, strict=True):
            if known[since] and (region == WT or is_measurable[since] or is_measurable[last]):
                percent = 100 * (latest / known[since] - 1)
                if round(percent, 6) / threshold >= 1:
                    found.append(Crossing(measure, percent, threshold, since))
    return found

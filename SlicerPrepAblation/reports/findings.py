"""A result's findings in words."""

import string
from collections import Counter
from collections.abc import Sequence
from typing import get_args

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_schemes import if_custom
from SlicerPrepAblation.core.labels import NOT_ASSESSABLE
from SlicerPrepAblation.evaluation.measurements import EnhancingPart, Lesion
from SlicerPrepAblation.evaluation.place import Place, Zone
from SlicerPrepAblation.results.record import Result

DESCRIBED_LESIONS = 3
# In MS a lesion counts from this length, in the whole millimetres that a report shows.
COUNTED_MM = 3
ZONES: tuple[Zone, ...] = get_args(Zone)
NO_PLACE = "place not determined"


def by_number(result: Result, numbers: Sequence[int] | None = None) -> dict[int, Lesion]:
    """Key a result's lesions, largest first, by the given `numbers` or else from 1."""
    lesions = result.lesions or ()
    if numbers is not None and not len(set(numbers)) == len(numbers) == len(lesions):
        raise InputError("The lesions' numbers are not those of this mask. Run 'follow' again.")
    return dict(zip(numbers or range(1, len(lesions) + 1), lesions, strict=True))


def enhancing_names(number: int, lesion: Lesion) -> list[str]:
    """Name a lesion's enhancing parts: by its number if it has one, and as `1a`, `1b` if it has several."""
    count, letters = len(lesion.enhancing), string.ascii_lowercase
    return [f"{number}{letters[at % 26] * (at // 26 + 1) * (count > 1)}" for at in range(count)]


def enhancing_parts(lesions: dict[int, Lesion]) -> list[tuple[str, EnhancingPart]]:
    """List the named enhancing parts of all lesions: the measurable ones first, each kind by its product."""
    named = (pair for n, one in lesions.items() for pair in zip(enhancing_names(n, one), one.enhancing, strict=True))
    return sorted(named, key=lambda pair: (not pair[1].calipers.is_measurable, -pair[1].calipers.product_mm2))


def counted_by_zone(result: Result) -> Counter[Zone | None]:
    """Count the lesions that are at least 3 mm long in each zone."""
    return Counter(one.place.zone if one.place else None for one in result.lesions or () if is_counted(one))


def is_counted(lesion: Lesion) -> bool:
    """Tell whether a lesion is long enough to count in MS."""
    return round(lesion.largest_mm) >= COUNTED_MM


def has_brain(result: Result) -> bool:
    """Tell whether the model's recipe found a brain. Otherwise the scans may be of any part of the body."""
    return any(record.step == "strip" for record in result.steps)


def noun_of(result: Result) -> str:
    """What a connected piece of the main region is called. A user's own structure need not be a lesion."""
    return "part" if if_custom(result.scheme) and not result.scheme.lists_lesions else "lesion"


def millilitres(volume_ml: float | None, is_lower_bound: bool = False, decimals: int = 1) -> str:
    """Write a volume without its unit. One that is too small to show never reads as zero."""
    if volume_ml is None:
        return NOT_ASSESSABLE
    if is_lower_bound:
        return f"≥ {volume_ml:.{decimals}f}"
    return f"< {10**-decimals}" if 0 < volume_ml < 10**-decimals / 2 else f"{volume_ml:.{decimals}f}"


def findings_sentence(result: Result, numbers: Sequence[int] | None = None) -> str:
    """Sum a result up in a few sentences that can be pasted into a clinical report."""
    lesions, noun, names = by_number(result, numbers), noun_of(result), result.scheme.region_names
    opening = "Corrected segmentation" if result.correction else "Automatic segmentation"
    if not any(result.volumes_ml.values()):
        return f"{opening}: nothing was segmented. That does not rule out a lesion."
    volumes = {key: _volume(ml, bool(result.lower_bounds)) for key, ml in result.volumes_ml.items()}
    totals = [
        f"{names[key] if if_custom(result.scheme) else names[key].lower()} {text}" for key, text in volumes.items()
    ]
    count = f"{len(lesions) or 'no'} {noun}{'' if len(lesions) == 1 else 's'}"
    count += " (core only)" * result.is_only_core
    if result.scheme.lists_lesions and lesions:
        total = ", ".join([f"{next(iter(volumes.values()))} in all", *totals[1:]])
        return " ".join(
            [f"{opening}: {count}, {total}.", _zones(result), _largest(result, *next(iter(lesions.items())))]
        )
    if len(lesions) == 1:
        sizes = ", ".join(totals)
        return f"{opening}: {count}, {_description(result, *lesions.values())}. {sizes[0].upper()}{sizes[1:]}."
    sentences = [f"{opening}: {count}; {', '.join(totals)}."]
    described = [
        (number, lesion)
        for at, (number, lesion) in enumerate(lesions.items())
        if at == 0
        or (at < DESCRIBED_LESIONS and lesion.calipers)
        or any(p.calipers.is_measurable for p in lesion.enhancing)
    ][: 2 * DESCRIBED_LESIONS]
    sentences += [f"{noun.capitalize()} {n}: {_description(result, lesion)}." for n, lesion in described]
    if rest := [lesion.volume_ml for number, lesion in lesions.items() if number not in dict(described)]:
        sentences.append(f"The other {'has' if len(rest) == 1 else f'{len(rest)} add up to'} {_volume(sum(rest))}.")
    return " ".join(sentences)


def _volume(volume_ml: float | None, is_lower_bound: bool = False) -> str:
    return NOT_ASSESSABLE if volume_ml is None else f"{millilitres(volume_ml, is_lower_bound)} mL"


def _length(lesion: Lesion) -> str:
    return f"{'≥ ' * lesion.is_lower_bound}{lesion.largest_mm:.0f} mm long" if lesion.largest_mm else "a single voxel"


def _where(result: Result, place: Place | None) -> list[str]:
    if place is None:
        return [NO_PLACE] * has_brain(result)
    return [str(place), *["crossing or displacing the midline"] * place.crosses_midline]


def _description(result: Result, lesion: Lesion) -> str:
    at_least = "≥ " * lesion.is_lower_bound
    size = f"{at_least}{lesion.calipers}" if lesion.calipers and lesion.calipers.long_mm else _length(lesion)
    volume = [_volume(lesion.volume_ml, lesion.is_lower_bound)] * (len(result.lesions or ()) > 1)
    clauses = [", ".join([*_where(result, lesion.place), *volume, size])]
    if measurable := [f"{at_least}{part.calipers}" for part in lesion.enhancing if part.calipers.is_measurable]:
        clauses.append(f"enhancing part{'s' * (len(measurable) > 1)} {', '.join(measurable)}")
    elif lesion.enhancing:
        clauses.append(f"enhancing part {at_least}{lesion.enhancing[0].calipers}, not measurable by RANO")
    return "; ".join(clauses)


def _zones(result: Result) -> str:
    counts = counted_by_zone(result)
    many = "All" if counts.total() == len(result.lesions or ()) > 1 else counts.total() or "None"
    lead = f"{many} {'is' if counts.total() < 2 else 'are'} at least {COUNTED_MM} mm long"
    if counts[None] == counts.total():
        return f"{lead}."
    listed = [f"{counts[zone]} {zone}" for zone in ZONES] + [f"{counts[None]} not placed"] * bool(counts[None])
    return f"{lead} (estimated zones: {', '.join(listed)})."


def _largest(result: Result, number: int, lesion: Lesion) -> str:
    where = [str(lesion.place)] if lesion.place else _where(result, None)
    length = _length(lesion)
    return f"Largest (no. {number}): {', '.join([*where, _volume(lesion.volume_ml, lesion.is_lower_bound), length])}."

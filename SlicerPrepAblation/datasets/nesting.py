"""Whether glioma masks are nested as their label convention says: oedema outermost, and necrosis within enhancement.

A wrong convention reads without an error, and gives plausible scores. Only the masks' own shapes are used, so a model's
mistakes can't get a case refused.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import bounding_box
from SlicerPrepAblation.core.label_conventions import HOW_TO_STATE
from SlicerPrepAblation.core.label_schemes import CAVITY, ENHANCING, GLIOMA, NECROSIS, OEDEMA
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.datasets.cases import Case

# Shares of a segment's surface. In each of 78 expert masks, over half of the oedema's lies on the tumour's outside.
HIDDEN, MOST, ENCLOSED, THIN = 0.35, 0.5, 0.9, 0.15
_N, _O, _E = NECROSIS.value, OEDEMA.value, ENHANCING.value


class Nesting(NamedTuple):
    """The sign of a wrong convention that a mask shows, if any, and the signs that it rules out."""

    fault: str = ""
    ruled_out: frozenset[str] = frozenset()


_OEDEMA_INSIDE = "its oedema lies inside the tumour core"
_ENHANCING_INSIDE = "its necrosis lies around the enhancing tumour"
_CAVITY_AROUND = "nothing enhances, and a cavity or an ignored label lies around its necrosis"
_ONLY_NECROSIS = "the whole tumour is necrosis"


def nesting_of(reference: Mask) -> Nesting:
    """Look for signs of a wrong convention in how a glioma mask's segments border on each other."""
    if not reference.scheme.includes(GLIOMA) or not (tumour := reference.in_scheme(GLIOMA).labels).any():
        return Nesting()
    touches = _touches(tumour)
    has_oedema, has_enhancing = touches[_O].any(), touches[_E].any()
    found_and_ruled_out = {
        _OEDEMA_INSIDE: (
            has_oedema and touches[_O, 0] < HIDDEN and touches[[_N, _E], 0].max() > MOST,
            touches[_O, 0] > MOST,
        ),
        _ENHANCING_INSIDE: (
            touches[_E, _N] > ENCLOSED and THIN < touches[_N, _E] < ENCLOSED,
            touches[_N, _E] > ENCLOSED and THIN < touches[_E, _N] < ENCLOSED,
        ),
        _CAVITY_AROUND: (not has_enhancing and touches[_N].any() and _in_cavity(reference, tumour), has_enhancing),
        _ONLY_NECROSIS: (not (has_oedema or has_enhancing), has_oedema or has_enhancing),
    }
    return Nesting(
        next((fault for fault, (is_found, _) in found_and_ruled_out.items() if is_found), ""),
        frozenset(fault for fault, (_, is_ruled_out) in found_and_ruled_out.items() if is_ruled_out),
    )


def judge_conventions(masks: Iterable[tuple[Case, Nesting]]) -> tuple[dict[str, str], dict[str, str]]:
    """Judge a cohort's conventions. Returns, by case, the causes of refusal and the doubts about the other masks.

    A convention is refused, for all the cases that state it, if more of their masks show a fault than rule it out.
    """
    by_convention = defaultdict(list)
    for case, nesting in masks:
        if case.labels:  # Else its segments are named.
            by_convention[case.labels].append((case, nesting))
    refused: dict[str, str] = {}
    doubtful: dict[str, str] = {}
    for labels, own in by_convention.items():
        for fault in dict.fromkeys(nesting.fault for _, nesting in own if nesting.fault):
            showing = [case.name for case, nesting in own if nesting.fault == fault]
            if len(showing) > sum(fault in nesting.ruled_out for _, nesting in own):
                cause = f"the convention '{labels}' is evidently wrong: read so, in the mask of {showing[0]} {fault}."
                refused |= {case.name: f"{cause} {HOW_TO_STATE}" for case, _ in own}
            else:
                doubtful |= dict.fromkeys(showing, f"read as '{labels}', {fault}. Check its mask's convention.")
    return refused, {name: why for name, why in doubtful.items() if name not in refused}


def check_conventions(masks: Iterable[tuple[Case, Nesting]]) -> list[str]:
    """Refuse the whole cohort if a convention is evidently wrong, and return any doubts about single masks."""
    refused, doubtful = judge_conventions(masks)
    for name, cause in refused.items():
        raise InputError(f"{name}: {cause}")
    return [f"{name}: {doubt}" for name, doubt in doubtful.items()]


def _touches(labels: np.ndarray) -> np.ndarray:
    """A matrix in which [a, b] is the share of the surface of the label a that borders on the label b."""
    boxed, faces = np.pad(labels[bounding_box(labels > 0, 0)], 1).astype(np.uint8), np.zeros((4, 4))
    for axis in range(3):
        along = np.moveaxis(boxed, axis, 0)
        faces += np.bincount((4 * along[1:] + along[:-1]).ravel(), minlength=16).reshape(4, 4)
    faces = (faces + faces.T) * (1 - np.eye(4))
    return faces / faces.sum(axis=1, keepdims=True).clip(min=1)


def _in_cavity(mask: Mask, tumour: np.ndarray) -> bool:
    """Whether the necrosis borders mostly on a cavity or on an ignored label."""
    is_cavity = (mask.labels == CAVITY.value) & (CAVITY in mask.scheme.segments)
    if mask.ignored is not None:
        is_cavity |= mask.ignored
    return bool(_touches(np.where(is_cavity, _E, tumour))[_N, _E] > MOST)

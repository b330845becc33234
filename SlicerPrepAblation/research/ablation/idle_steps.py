"""Finding arms that could have had no effect, because the data had already been processed that way."""

from collections.abc import Callable

import numpy as np

from SlicerPrepAblation.core.grouping import grouped
from SlicerPrepAblation.preprocessing.step import Findings
from SlicerPrepAblation.research.ablation.engine import Outcome

MOST = 0.8
FLAT_FIELD = 0.02
SAME_POSE_DEGREES = 6


def _all_sequences(test: Callable[[dict], bool]) -> Callable[[Findings], bool]:
    return lambda findings: all(test(one) for one in findings.values() if isinstance(one, dict))


# For each step: whether its findings show that it had nothing to do, and the words for that.
_SIGNS: dict[str, tuple[Callable[[Findings], bool], str]] = {
    "align": (_all_sequences(lambda one: one["already_aligned"]), "were already aligned"),
    "resample": (lambda findings: bool(findings["unchanged"]), "already had that voxel size"),
    "resize": (lambda findings: bool(findings["unchanged"]), "already had that size"),
    "crop": (lambda findings: bool(findings["unchanged"]), "were already cropped"),
    "strip": (lambda findings: bool(findings["already_stripped"]), "were already skull-stripped"),
    "n4": (_all_sequences(lambda one: one["field_spread"] < FLAT_FIELD), "had almost no bias field left"),
}


def idle_steps(by_arm: dict[str, list[Outcome]], baseline: str) -> list[str]:
    """A notice for each step that only one of an arm and the baseline has, and that had nothing to do."""
    notices = []
    base = {one.case.name: one for one in by_arm[baseline]}
    for arm, own in by_arm.items():
        if arm == baseline or not (own and base):
            continue
        ours, theirs = _findings(own), _findings(by_arm[baseline])
        differing = {step: seen for step, seen in (ours | theirs).items() if (step in ours) != (step in theirs)}
        reasons = [reason for step, seen in differing.items() if (reason := _idle(step, seen))]
        same = sum(
            one.case.name in base and one.description.images == base[one.case.name].description.images for one in own
        )
        if same >= MOST * len(own) and own[0].run.card.recipe != by_arm[baseline][0].run.card.recipe:
            reasons.append(f"for {same} of {len(own)} cases the network's input is the baseline's, voxel for voxel")
            notices.append(f"The recipe of “{arm}” could have had no effect here: {'; '.join(reasons)}.")
        elif reasons:
            notices.append(f"“{arm}” can't show what its step does for raw data: {'; '.join(reasons)}.")
    return notices


def _findings(outcomes: list[Outcome]) -> dict[str, list[Findings]]:
    return grouped((record.step, record.findings) for one in outcomes for record in one.example.record.steps)


def _idle(step: str, seen: list[Findings]) -> str:
    if step == "atlas":
        turns = np.array([findings["turn_degrees"] for findings in seen])
        alike = np.linalg.norm(turns - np.median(turns, axis=0), axis=1) < SAME_POSE_DEGREES
        count, words = int(alike.sum()), "already had one pose"
    elif step in _SIGNS:
        count, words = sum(map(_SIGNS[step][0], seen)), _SIGNS[step][1]
    else:
        return ""
    return f"{count} of {len(seen)} cases {words}" if count >= MOST * len(seen) else ""

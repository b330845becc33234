"""The figures of a comparison, each as SVG and as PDF."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from SlicerPrepAblation.core.choices import COLOURS, DEFAULT_AGREEMENT
from SlicerPrepAblation.evaluation.statistics.arms import ArmScores, arms_in, paired
from SlicerPrepAblation.evaluation.statistics.comparison import Comparison, Verdict
from SlicerPrepAblation.evaluation.statistics.score_table import ScoreTable
from SlicerPrepAblation.reports.figures import figure, pdf, svg

# The width of a journal's page.
WIDTH_INCHES = 7
PANELS_PER_ROW = 4
_GREY = "#777777"
_MARKS = {
    Verdict.EQUIVALENT: (COLOURS[0], "s"),
    Verdict.BETTER: (COLOURS[2], ">"),
    Verdict.WORSE: (COLOURS[1], "<"),
    Verdict.UNDECIDED: (_GREY, "o"),
}
_ZERO: dict = {"color": "black", "linewidth": 0.8}
_DOTS: dict = {"s": 9, "alpha": 0.6, "linewidths": 0}


class Plot(NamedTuple):
    """One figure in both of its formats."""

    svg: str
    pdf: bytes


def _saved(drawn: Figure) -> Plot:
    text = svg(drawn)
    drawn.set_layout_engine("none")  # It is laid out now, which takes most of the time.
    return Plot(text, pdf(drawn))


def dice_by_arm(regions: dict[str, dict[str, ArmScores]]) -> Plot:
    """Plot each arm's Dice as a box from the first to the third quartile, with a point for each patient."""
    arms, rng = list(dict.fromkeys(arm for own in regions.values() for arm in own)), np.random.default_rng(0)
    with figure(WIDTH_INCHES, 1 + 0.36 * len(arms)) as drawn:
        for axes, scores in zip(_side_by_side(drawn, arms, list(regions)), regions.values(), strict=True):
            for y, arm in enumerate(arms):
                if dice := list(scores[arm].by_patient("dice").values()):
                    q1, median, q3 = np.percentile(dice, (25, 50, 75))
                    axes.barh(y, q3 - q1, 0.7, q1, fill=False, edgecolor=_GREY)
                    axes.vlines(median, y - 0.35, y + 0.35, color=COLOURS[1])
                    axes.scatter(dice, y + rng.uniform(-0.25, 0.25, len(dice)), color=COLOURS[0], **_DOTS)
            axes.set_xlim(-0.03, 1.03)
        drawn.supxlabel("Each patient's Dice, with the median and quartiles", fontsize="medium")
        return _saved(drawn)


def forest(rows: list[Comparison], margin: float) -> Plot:
    """Plot each arm's mean difference from the baseline with its interval, over the margin of equivalence."""
    regions = list(dict.fromkeys(row.region for row in rows))
    arms = list(dict.fromkeys(row.arm for row in rows if row.verdict != Verdict.BASELINE))
    with figure(WIDTH_INCHES, 1.3 + 0.28 * len(arms)) as drawn:
        for axes, region in zip(_side_by_side(drawn, arms, regions), regions, strict=True):
            axes.axvline(0, **_ZERO)
            axes.axvspan(-margin, margin, color=COLOURS[0], alpha=0.1, linewidth=0)
            for row in rows:
                if row.region == region and row.arm in arms and row.difference is not None:
                    (colour, marker), y = _MARKS[row.verdict], arms.index(row.arm)
                    axes.plot(row.difference, y, marker, color=colour)
                    if row.ci_low is not None and row.ci_high is not None:
                        axes.plot([row.ci_low, row.ci_high], [y, y], color=colour)
        keys = [Line2D([], [], color=colour, marker=marker, label=name) for name, (colour, marker) in _MARKS.items()]
        drawn.legend(handles=keys, loc="outside upper right", ncols=len(keys))
        drawn.supxlabel(f"Mean difference in Dice from “{rows[0].arm}”", fontsize="medium")
        return _saved(drawn)


def per_patient(table: ScoreTable, baseline: str) -> Plot:
    """Plot every patient's difference in Dice from the baseline, for each arm."""
    regions, arms = table.distinct("region"), [arm for arm in table.distinct("arm") if arm != baseline]
    rng = np.random.default_rng(0)
    with figure(WIDTH_INCHES, 1 + 0.4 * len(arms)) as drawn:
        for axes, region in zip(_side_by_side(drawn, arms, regions), regions, strict=True):
            axes.axvline(0, **_ZERO)
            scores = arms_in(table, region)
            for y, arm in enumerate(arms):
                changes = np.subtract(*paired(scores[arm], scores[baseline]))
                axes.scatter(changes, y + rng.uniform(-0.3, 0.3, len(changes)), color=COLOURS[0], **_DOTS)
        drawn.supxlabel(f"Each patient's difference in Dice from “{baseline}”", fontsize="medium")
        return _saved(drawn)


def volume_errors(arms: dict[str, ArmScores]) -> Plot | None:
    """Plot each arm's absolute volume error against the lesion's size."""
    if not (points := _points(arms, "reference_ml", "volume_error_ml")):
        return None
    with figure(*_size(points)) as drawn:
        for axes, (size, error) in _panels(drawn, points, "Reference volume, mL", "Absolute error, mL"):
            axes.scatter(size, error, **_DOTS)
        return _saved(drawn)


def bland_altman(arms: dict[str, ArmScores]) -> Plot | None:
    """Plot each arm's volume errors against the mean of both volumes, with the 95% limits of agreement."""
    if not (points := _points(arms, "predicted_ml", "reference_ml")):
        return None
    with figure(*_size(points)) as drawn:
        for axes, (found, true) in _panels(drawn, points, "Mean of both volumes, mL", "Predicted less reference, mL"):
            axes.scatter((found + true) / 2, errors := found - true, **_DOTS)
            axes.axhline(errors.mean(), color=COLOURS[1], linewidth=1)
            for side in (-1, 1) if len(errors) > 1 else ():
                axes.axhline(errors.mean() + side * 1.96 * errors.std(ddof=1), color=COLOURS[1], linewidth=1, ls="--")
        return _saved(drawn)


def agreement(arms: dict[str, ArmScores], baseline: str) -> Plot | None:
    """Plot each mask's Dice with the reference against its Dice with the baseline's mask."""
    masks = {
        name: ArmScores([s for s in arm.scores if "dice_with_baseline" in s.metrics]) for name, arm in arms.items()
    }
    # If the baseline has such scores itself, they were taken against another arm.
    if masks[baseline].scores or not (points := _points(masks, "dice_with_baseline", "dice")):
        return None
    with figure(*_size(points)) as drawn:
        for axes, (between, dice) in _panels(drawn, points, f"Dice with “{baseline}”", "Dice with the reference"):
            axes.scatter(between, dice, **_DOTS)
            axes.axvline(DEFAULT_AGREEMENT, color=COLOURS[1], linewidth=1, ls="--")
            axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
        return _saved(drawn)


def _side_by_side(drawn: Figure, arms: list[str], regions: list[str]) -> list[Axes]:
    """A panel for each region, with a line for each arm."""
    panels = list(drawn.subplots(1, len(regions), sharey=True, squeeze=False)[0])
    for axes, region in zip(panels, regions, strict=True):
        axes.set_title(region)
    panels[0].set_yticks(range(len(arms)), arms)
    panels[0].set_ylim(len(arms) - 0.4, -0.6)
    return panels


def _points(arms: dict[str, ArmScores], *metrics: str) -> dict[str, np.ndarray]:
    """For each arm that has them, [metric, patient]."""
    points = {}
    for name, arm in arms.items():
        if cases := set.intersection(*(set(arm.by_case(metric)) for metric in metrics)):
            points[name] = np.array([list(arm.by_patient(metric, cases).values()) for metric in metrics])
    return points


def _size(points: dict[str, np.ndarray]) -> tuple[float, float]:
    return WIDTH_INCHES, 0.6 + 1.8 * math.ceil(len(points) / PANELS_PER_ROW)


def _panels(drawn: Figure, points: dict[str, np.ndarray], x: str, y: str) -> list[tuple[Axes, np.ndarray]]:
    """A panel for each arm, all on one scale."""
    rows, panels = math.ceil(len(points) / PANELS_PER_ROW), []
    for number, arm in enumerate(points, 1):
        first = drawn.axes[0] if drawn.axes else None
        axes = drawn.add_subplot(rows, math.ceil(len(points) / rows), number, sharex=first, sharey=first)
        axes.set_title(arm, fontsize="medium")
        panels.append((axes, points[arm]))
    drawn.supxlabel(x, fontsize="medium")
    drawn.supylabel(y, fontsize="medium")
    return panels

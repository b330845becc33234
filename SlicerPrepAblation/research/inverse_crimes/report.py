"""The report on the inverse-crime experiments."""

import numpy as np
from matplotlib.axes import Axes

from SlicerPrepAblation.core.choices import COLOURS, RECONSTRUCTIONS
from SlicerPrepAblation.core.grouping import grouped
from SlicerPrepAblation.io.tables import table_bytes
from SlicerPrepAblation.reports.figures import figure, png, svg
from SlicerPrepAblation.reports.pages import data_url, render_page
from SlicerPrepAblation.research.inverse_crimes.experiments import JPEG_DENSITY, Plan, Setting, Trial
from SlicerPrepAblation.storage.file_names import REPORT, SCORES

ERROR_GAIN = 8
_PATTERNS = {"2d": "2D masks", "columns": "whole columns"}


def crime_rows(trials: dict[Setting, Trial]) -> list[dict]:
    """Return a row of scores for each setting. `flattery` is the share by which processing lowers the NRMSE."""
    rows = []
    for setting, trial in trials.items():
        plain = trials[setting._replace(padding=1, quality=None)].scores["nrmse"]
        scores = trial.scores | {"flattery": 1 - trial.scores["nrmse"] / plain}
        rows.append(setting._asdict() | {name: round(value, 5) for name, value in scores.items()})
    return rows


def headlines(rows: list[dict]) -> list[str]:
    """Say in a sentence for each method how much the processing changes its apparent error."""
    sentences = []
    for (method, pattern), own in _by_method(rows).items():
        effects = []
        if padded := [row for row in own if row["padding"] > 1 and row["density"] != "uniform"]:
            most = max(padded, key=lambda row: (row["padding"], row["density"] == "strong"))
            effects.append(f"{_change(most)} with padding by {most['padding']:g} and a strong density")
        if compressed := [row for row in own if row["quality"]]:
            effects += [
                f"{_change(row)} at JPEG quality {row['quality']}" for row in compressed[:1] + compressed[1:][-1:]
            ]
        if effects:
            sentences.append(f"{method}, {pattern}: the error looks {', '.join(effects)}.")
    return sentences


def crime_files(trials: dict[Setting, Trial], plan: Plan, notices: list[str]) -> dict[str, bytes]:
    """Make the report, the table of scores and the figures, by file name."""
    rows = crime_rows(trials)
    curves = {
        name: _curves(rows, name) for name, varied in (("padding", plan.padding), ("quality", plan.quality)) if varied
    }
    examples = _examples(trials)
    page = render_page(
        "crimes.html",
        headlines=headlines(rows),
        notices=notices,
        unimproved=sum(row["nrmse"] >= row["zero_filled_nrmse"] for row in rows),
        curves={name: data_url(drawing) for name, drawing in curves.items()},
        examples=data_url(examples),
        methods={", ".join(names): own for names, own in _by_method(rows).items()},
        plan=plan,
        gain=ERROR_GAIN,
    )
    files = {REPORT: page.encode(), SCORES: table_bytes(list(rows[0]), rows), "figures/examples.png": examples}
    return files | {f"figures/{name}.svg": drawing.encode() for name, drawing in curves.items()}


def _change(row: dict) -> str:
    return f"{abs(row['flattery']):.0%} {'lower' if row['flattery'] > 0 else 'higher'}"


def _by_method(rows: list[dict]) -> dict[tuple[str, str], list[dict]]:
    """Group the rows by their method and kind of mask, under the names that the report gives those."""
    return grouped(((RECONSTRUCTIONS[row["method"]], _PATTERNS[row["pattern"]]), row) for row in rows)


def _curves(rows: list[dict], varied: str) -> str:
    methods = _by_method(rows)
    with figure(min(3.2 * len(methods) + 1, 12), 5.2) as drawn:
        panels = drawn.subplots(2, len(methods), squeeze=False, sharex=True)
        for column, ((method, pattern), own) in zip(panels.T, methods.items(), strict=True):
            column[0].set_title(f"{method}\n{pattern}", fontsize="medium")
            for axes, score in zip(column, ("nrmse", "ssim"), strict=True):
                axes.set_ylabel(score.upper())
                _draw_lines(axes, own, varied, score)
        drawn.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
        drawn.supxlabel("Padding factor" if varied == "padding" else "JPEG quality", fontsize="medium")
        return svg(drawn)


def _draw_lines(axes: Axes, rows: list[dict], varied: str, score: str) -> None:
    for colour, density in zip(COLOURS, ("uniform", "weak", "strong"), strict=False):
        if varied == "padding":
            points = {row["padding"]: row for row in rows if row["density"] == density and not row["quality"]}
        elif density == JPEG_DENSITY:
            points = {
                str(row["quality"] or "none"): row for row in rows if row["density"] == density and row["padding"] == 1
            }
        else:
            continue
        axes.plot(
            list(points), [row[score] for row in points.values()], "o-", color=colour, label=f"{density} density", ms=4
        )
        honest = [row[f"honest_{score}"] for row in points.values()]
        axes.plot(list(points), honest, "--", color=colour, label=f"{density}, against the original", linewidth=1)


def _examples(trials: dict[Setting, Trial]) -> bytes:
    """Draw each method's reconstruction without processing, with the most padding and with the most compression."""
    own = [setting for setting in trials if setting.density == JPEG_DENSITY]
    kinds = dict.fromkeys(
        [(1, None), (max(s.padding for s in own), None), (1, min((s.quality for s in own if s.quality), default=None))]
    )
    methods = list(dict.fromkeys(setting[:2] for setting in own))
    with figure(3.6 * len(kinds), 2.1 * len(methods)) as drawn:
        panels = drawn.subplots(len(methods), len(kinds), squeeze=False)
        for row, (method, pattern) in zip(panels, methods, strict=True):
            for axes, (padding, quality) in zip(row, kinds, strict=True):
                trial = trials[Setting(method, pattern, JPEG_DENSITY, padding, quality)]
                pair = np.hstack([trial.reconstruction, ERROR_GAIN * np.abs(trial.reconstruction - trial.image)])
                axes.imshow(pair, cmap="gray", vmin=0, vmax=1.2)
                kind = f"JPEG {quality}" if quality else f"padded by {padding:g}" if padding > 1 else "unprocessed"
                axes.set_title(f"{RECONSTRUCTIONS[method]}, {kind}", fontsize="medium")
                axes.set_axis_off()
        return png(drawn)

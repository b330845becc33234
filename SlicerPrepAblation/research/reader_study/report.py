"""The headlines, page and figures that summarise a reader study or a queue."""

import numpy as np

from SlicerPrepAblation.core.choices import COLOURS
from SlicerPrepAblation.io.tables import Tables, table_bytes
from SlicerPrepAblation.reports.figures import figure, svg
from SlicerPrepAblation.reports.pages import data_url, render_page
from SlicerPrepAblation.storage.file_names import REPORT

_MARKERS = "osD^v"


def headlines(tables: Tables) -> list[str]:
    """Put the main findings of the summary's tables into sentences."""
    if "cases" in tables:
        cases, lines = tables["cases"], []
        for rater in dict.fromkeys(row["rater"] for row in tables["answers"]):
            counts = [f"{row['cause']} {row['cases']}" for row in tables["causes"] if row["rater"] == rater]
            lines.append(f"Causes, by {rater}: {', '.join(counts)}.")
        queued = sum(row["queued"] for row in cases)
        disagreement = f"The masks disagree on {cases[0]['region']} in {queued} of {len(cases)} cases."
        return [disagreement, *lines, *_effort(tables)]
    return [
        *(
            f"{row['source']}: {_share(row, 'perfect')} perfect, {_share(row, 'acceptable')} at least acceptable; "
            f"patients: {row['patients']}."
            for row in tables["shares"]
            if not row["rater"]
        ),
        *(
            f"{row['source']} against {row['against']}: {row['verdict']} (better in {row['better']} patients, "
            f"worse in {row['worse']}; p = {row['p_adjusted']:.2g})."
            for row in tables["comparisons"]
        ),
        *(
            f"{row['rater']} and {row['other']} agree with a weighted kappa of {row['kappa']:.2f}."
            for row in tables["agreement"]
            if row["kappa"] is not None
        ),
        *(
            f"Rating against {row['region']} Dice: Spearman's rho {row['rho']:.2f}."
            for row in tables["dice"]
            if row["rho"] is not None
        ),
        *_effort(tables),
    ]


def _share(row: dict, name: str) -> str:
    return f"{row[name]:.0%} ({row[f'{name}_low']:.0%} to {row[f'{name}_high']:.0%})"


def _effort(tables: Tables) -> list[str]:
    return [
        f"Corrected masks of {row['source']}: {row['corrected']} of {row['of']}, "
        f"in a median of {row['median_seconds']:.0f} s."
        for row in tables["effort"]
    ]


def review_files(
    tables: Tables, lines: list[str], notices: list[str], sources: list[str], below: float | None
) -> dict[str, bytes]:
    """Render the report, its figure and its tables, by file name. `below` is a queue's threshold."""
    drawing = _rating_plot(tables, sources) if below is None else _queue_plot(tables["cases"], sources, below)
    page = render_page(
        "review.html",
        tables=tables,
        headlines=lines,
        notices=notices,
        below=below,
        plot=drawing and data_url(drawing),
        share=_share,
    )
    files = {f"{name}.csv": table_bytes(list(rows[0]), rows) for name, rows in tables.items() if rows}
    return {REPORT: page.encode()} | files | ({"dice.svg": drawing.encode()} if drawing else {})


def _style(number: int) -> dict:
    return {"color": COLOURS[number % len(COLOURS)], "marker": _MARKERS[number % len(_MARKERS)], "s": 22, "alpha": 0.75}


def _rating_plot(tables: Tables, sources: list[str]) -> str | None:
    if not (regions := [row["region"] for row in tables["dice"]]):
        return None
    rng = np.random.default_rng(0)
    with figure(8, 0.8 + 1.9 * len(regions)) as drawn:
        for axes, region in zip(drawn.subplots(len(regions), squeeze=False)[:, 0], regions, strict=True):
            marks = {}
            for number, source in enumerate(sources):
                own = [r for r in tables["ratings"] if r["source"] == source and r[f"dice_{region}"] is not None]
                if own:
                    heights = [row["rating"] for row in own] + rng.uniform(-0.2, 0.2, len(own))
                    marks[source] = axes.scatter([row[f"dice_{region}"] for row in own], heights, **_style(number))
            axes.set(xlim=(-0.02, 1.02), ylim=(3.5, 0.5), xlabel=f"{region} Dice against the reference")
            axes.set_yticks([1, 2, 3], ["perfect", "acceptable", "unacceptable"])
            axes.legend(marks.values(), marks, loc="upper left", bbox_to_anchor=(1, 1))
        return svg(drawn)


def _queue_plot(cases: list[dict], sources: list[str], below: float) -> str | None:
    scored = {source: [row for row in cases if row[f"dice_{source}"] is not None] for source in sources}
    if not any(scored.values()):
        return None
    with figure(8, 3.6) as drawn:
        axes = drawn.subplots()
        axes.axvspan(-0.02, below, color="#fff3dc")
        marks = {
            source: axes.scatter([r["agreement"] for r in own], [r[f"dice_{source}"] for r in own], **_style(number))
            for number, (source, own) in enumerate(scored.items())
            if own
        }
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), ylabel="Dice against the reference")
        axes.set_xlabel(f"{cases[0]['region']} Dice between the two masks")
        axes.legend(marks.values(), marks, loc="upper left", bbox_to_anchor=(1, 1))
        return svg(drawn)

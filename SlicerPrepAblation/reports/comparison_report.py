"""The report on a table of scores: one offline page, with its tables, figures and methods as files of their own."""

from dataclasses import asdict, dataclass, field, fields

from SlicerPrepAblation.evaluation.statistics.analysis import Analysis
from SlicerPrepAblation.evaluation.statistics.arms import ArmScores, arms_in
from SlicerPrepAblation.evaluation.statistics.comparison import LARGE_CHANGE, Comparison
from SlicerPrepAblation.evaluation.statistics.divergence import RULES
from SlicerPrepAblation.evaluation.statistics.score_table import ScoreTable
from SlicerPrepAblation.io.tables import table_bytes
from SlicerPrepAblation.reports import paper, score_plots
from SlicerPrepAblation.reports.citations import cited_in
from SlicerPrepAblation.reports.pages import data_url, render_page
from SlicerPrepAblation.reports.pictures import Picture
from SlicerPrepAblation.storage.file_names import COMPARISON_TABLE, REPORT, folder_name
from SlicerPrepAblation.storage.versions import versions

# Beyond these, the report would be unreadable; the tables are still complete.
MAX_PLOTTED_REGIONS = 4
MAX_REPORTED_GROUPS = 12


def _own_versions() -> dict[str, str]:
    """Return the versions of the software that compares scores."""
    return {name: versions()[name] for name in ("SlicerPrepAblation", "python", "numpy", "scipy")}


@dataclass(frozen=True)
class Background:
    """What an experiment adds to its report beyond the table of scores.

    `versions` are those of the software that ran it, and `devices` are what its predictions were timed on.
    """

    title: str = "Comparison of arms"
    notices: list[str] = field(default_factory=list)
    group: str = "group"
    arms: dict[str, str] = field(default_factory=dict)
    divergences: dict[str, dict[str, float]] = field(default_factory=dict)
    worst_cases: dict[str, list[Picture]] = field(default_factory=dict)
    failures: list[tuple[str, str, str]] = field(default_factory=list)
    methods: str = ""
    versions: dict[str, str] = field(default_factory=_own_versions)
    devices: list[str] = field(default_factory=list)


def report_files(analysis: Analysis, background: Background) -> dict[str, bytes]:
    """Render the report's page, tables, figures and methods, keyed by their paths in the output folder."""
    table, rows, groups, margin = analysis.table, analysis.rows, analysis.groups, analysis.margin
    regions = {region: arms_in(table, region) for region in table.distinct("region")}
    metrics = [row for region, arms in regions.items() for row in _mean_metrics(region, arms)]
    figures = _figures(table, rows, margin, regions)
    methods = paper.methods_paragraph(analysis, background.methods, background.versions)
    page = render_page(
        "comparison.html",
        about=background,
        advice=analysis.advice,
        notices=[*background.notices, *table.notes],
        rows=rows,
        groups=groups if len(groups) <= MAX_REPORTED_GROUPS else {},
        controls=analysis.controls,
        seconds=analysis.seconds,
        seed_means={
            (r, a): means for r, arms in regions.items() for a, s in arms.items() if len(means := s.seed_means()) > 1
        },
        methods=methods,
        references=cited_in(methods),
        figures={name: data_url(plot.svg) for name, plot in figures.items()},
        figure_name=_figure_name,
        baseline=analysis.baseline,
        margin=margin,
        large=LARGE_CHANGE,
        rules=list(RULES),
    )
    columns = [column.name for column in fields(Comparison)]
    tables = {
        COMPARISON_TABLE: (columns, list(map(asdict, rows))),
        "tables/groups.csv": (["group", *columns], _stacked("group", groups)),
        "tables/controls.csv": (["control", *columns], _stacked("control", analysis.controls)),
        "tables/metrics.csv": (list(dict.fromkeys(name for row in metrics for name in row)), metrics),
        "tables/divergence.csv": (["arm", *RULES], [{"arm": arm} | kl for arm, kl in background.divergences.items()]),
    }
    texts = (
        {REPORT: page} | paper.methods_files(methods) | paper.latex_tables(analysis, metrics, background.divergences)
    )
    return (
        {path: text.encode() for path, text in texts.items()}
        | {path: table_bytes(*content) for path, content in tables.items() if content[1]}
        | {f"figures/{name}.svg": plot.svg.encode() for name, plot in figures.items()}
        | {f"figures/{name}.pdf": plot.pdf for name, plot in figures.items()}
    )


def _stacked(column: str, comparisons: dict[str, list[Comparison]]) -> list[dict]:
    """Make one table of several lists of comparisons, with each list's name in `column`."""
    return [{column: name} | asdict(row) for name, own in comparisons.items() for row in own]


def _mean_metrics(region: str, arms: dict[str, ArmScores]) -> list[dict[str, object]]:
    """Each arm's mean of every metric, and the number of patients who have it."""
    rows: list[dict[str, object]] = []
    for name, arm in arms.items():
        rows.append({"region": region, "arm": name})
        for metric in dict.fromkeys(metric for score in arm.scores for metric in score.metrics):
            if values := list(arm.by_patient(metric).values()):
                rows[-1] |= {metric: sum(values) / len(values), f"n_{metric}": len(values)}
    return rows


def _figures(
    table: ScoreTable, rows: list[Comparison], margin: float, regions: dict[str, dict[str, ArmScores]]
) -> dict[str, score_plots.Plot]:
    shown, baseline = list(regions)[:MAX_PLOTTED_REGIONS], rows[0].arm
    figures: dict[str, score_plots.Plot | None] = {
        "dice": score_plots.dice_by_arm({region: regions[region] for region in shown}),
        "forest": score_plots.forest([row for row in rows if row.region in shown], margin),
        "patients": score_plots.per_patient(ScoreTable([s for s in table.scores if s.region in shown]), baseline),
    }
    for region in shown:
        figures[_figure_name("volume-error", region)] = score_plots.volume_errors(regions[region])
        figures[_figure_name("bland-altman", region)] = score_plots.bland_altman(regions[region])
        figures[_figure_name("agreement", region)] = score_plots.agreement(regions[region], baseline)
    return {name: drawing for name, drawing in figures.items() if drawing}


def _figure_name(kind: str, region: str) -> str:
    return f"{kind}-{folder_name(region[:40])}"

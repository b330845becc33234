"""What a paper takes from a comparison of arms: the methods paragraph with its references, and tables in LaTeX."""

from collections.abc import Mapping

from SlicerPrepAblation.core.grouping import grouped
from SlicerPrepAblation.core.text import in_words
from SlicerPrepAblation.evaluation.statistics.analysis import Analysis
from SlicerPrepAblation.evaluation.statistics.comparison import ALPHA, Comparison, Verdict
from SlicerPrepAblation.evaluation.statistics.divergence import RULES
from SlicerPrepAblation.reports import latex
from SlicerPrepAblation.reports.citations import Citation, cited_in
from SlicerPrepAblation.storage.file_names import METHODS

_SOFTWARE = {
    "SlicerPrepAblation": "SlicerPrepAblation {}",
    "python": "Python {}",
    "torch": f"PyTorch {{}} {Citation.PASZKE}",
    "monai": f"MONAI {{}} {Citation.CARDOSO}",
    "SimpleITK": f"SimpleITK {{}} {Citation.LOWEKAMP}",
    "numpy": "NumPy {}",
    "scipy": "SciPy {}",
}
_LEVEL = f"{1 - ALPHA:.0%}"
_MISSING = "–"  # noqa: RUF001


def methods_paragraph(analysis: Analysis, experiment: str, versions: Mapping[str, str]) -> str:
    """Write the methods: the sentences on the `experiment`, if there was one, then the statistics and the software."""
    rows = analysis.rows
    comparisons = len({row.arm for row in rows}) - 1
    like = "the baseline" if rows[0].seed_sd is not None else "the noisiest arm that has several seeds"
    software = [words.format(versions[name]) for name, words in _SOFTWARE.items() if name in versions]
    sentences = [
        experiment,
        "Each patient counted once: scores were averaged over seeds, and then over the visits that both arms have.",
        f"Each arm was compared with “{analysis.baseline}” by the paired t interval of the mean difference in Dice, "
        f"at {_LEVEL}",
        f"after Bonferroni adjustment over a region's {comparisons} comparisons; p-values were adjusted likewise."
        if comparisons > 1
        else "without adjustment.",
        any(row.seed_sd is not None for row in rows)
        and "The variance between seeds was added to each interval by Banerjee's method, and an arm that was trained "
        f"once was taken to vary like {like}.",
        f"An arm was called equivalent if its interval lay within ±{analysis.margin:g}, otherwise better or worse if "
        "the interval excluded zero, and otherwise undecided.",
        analysis.groups and "Each group of patients was also tested on its own, with no further adjustment.",
        f"The software was {in_words(software)}.",
    ]
    return " ".join(sentence for sentence in sentences if sentence and isinstance(sentence, str))


def methods_files(methods: str) -> dict[str, str]:
    """Write the paragraph as plain text with its list of references, and as LaTeX with a BibTeX file."""
    cited = cited_in(methods)
    files = {
        METHODS: "\n\n".join([methods, *["References"] * bool(cited), *(one.in_full for one in cited)]) + "\n",
        "methods.tex": latex.paragraph(methods),
        "references.bib": "\n".join(one.bibtex for one in cited),
    }
    return {name: text for name, text in files.items() if text}


def latex_tables(analysis: Analysis, metrics: list[dict], divergences: dict[str, dict[str, float]]) -> dict[str, str]:
    """Write each table that has rows, under the name of the CSV file that has all of its columns."""
    meaning = (
        f"Intervals ({_LEVEL}) and p-values are Bonferroni-adjusted over a region's arms"
        f"{', and allow for the noise of training' * any(row.seed_sd is not None for row in analysis.rows)}. "
        f"Equivalent means that the interval lies within ±{analysis.margin:g}, and n counts patients."
    )
    against = f"Dice of each arm, and its mean difference from “{analysis.baseline}”"
    comparisons = {
        "comparison": (f"{against}.", {"": analysis.rows}),
        "groups": (f"{against}, within each group.", {f"{name}: ": own for name, own in analysis.groups.items()}),
        "controls": (
            "Dice of arms, and their mean difference from their controls.",
            {f"Against “{name}”: ": own for name, own in analysis.controls.items()},
        ),
    }
    header = ["Arm", "n", "Mean (SD)", "Difference (interval)", "p", "Verdict"]
    tables = {
        name: latex.table(
            name,
            f"{caption} {meaning}",
            header,
            grouped((start + row.region, _cells(row)) for start, own in parts.items() for row in own).items(),
        )
        for name, (caption, parts) in comparisons.items()
        if parts
    }
    tables["metrics"] = _metrics_table(metrics)
    if divergences:
        tables["divergence"] = latex.table(
            "divergence",
            "Mean Kullback-Leibler divergence, in bits, of the lesion's intensities from healthy brain's in the "
            "network's input, by the rule that sets the histograms' bins.",
            ["Arm", *RULES],
            [("", [[arm, *(_number(own[rule], ".2f") for rule in RULES)] for arm, own in divergences.items()])],
        )
    return {f"tables/{name}.tex": text for name, text in tables.items()}


def _cells(row: Comparison) -> list[str]:
    difference, low, high = (_number(value, "+.3f") for value in (row.difference, row.ci_low, row.ci_high))
    p = "<0.001" if row.p_adjusted is not None and row.p_adjusted < 0.001 else _number(row.p_adjusted)
    tests = ["", ""] if row.verdict == Verdict.BASELINE else [f"{difference} ({low}, {high})", p]
    return [row.arm, str(row.n), f"{_number(row.mean)} ({_number(row.sd, '.2f')})", *tests, row.verdict]


def _metrics_table(metrics: list[dict]) -> str:
    known = {
        "n_dice": ("n", "d"),
        "dice": ("Dice", ".3f"),
        "hd95_mm": ("HD95, mm", ".1f"),
        "precision": ("Precision", ".3f"),
        "recall": ("Recall", ".3f"),
        "volume_error_ml": ("Volume error, mL", ".1f"),
    }
    shown = {name: column for name, column in known.items() if any(name in row for row in metrics)}
    parts = grouped(
        (row["region"], [row["arm"], *(_number(row.get(name), form) for name, (_, form) in shown.items())])
        for row in metrics
    )
    caption = "Each arm's mean scores, over all the n patients that it scored."
    return latex.table("metrics", caption, ["Arm", *(title for title, _ in shown.values())], parts.items())


def _number(value: float | None, form: str = ".3f") -> str:
    return _MISSING if value is None else format(value, form).replace("-", "−")  # noqa: RUF001

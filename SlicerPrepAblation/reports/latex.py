"""Text and tables in LaTeX. Users' text stays text."""

import re
from collections.abc import Iterable

from SlicerPrepAblation.reports.citations import cited_in

_COMMANDS = {letter: f"\\{letter}" for letter in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    # At the start of a table's row, these would be taken as part of the line break before it.
    "[": "{[}",
    "*": "{*}",
    "“": "``",
    "”": "''",
    "–": "--",  # noqa: RUF001
    "−": "$-$",  # noqa: RUF001
    "×": r"$\times$",  # noqa: RUF001
    "±": r"$\pm$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    "°": r"$^\circ$",
}


def escaped(text: str) -> str:
    """Write a text so that LaTeX prints it as it is, on one line of the source."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).translate(str.maketrans(_COMMANDS))


def paragraph(text: str) -> str:
    """Write a text whose citations refer to their BibTeX entries."""
    source = escaped(text)
    for citation in cited_in(text):
        source = source.replace(f" {citation}", f"~\\cite{{{citation.key}}}")
    return f"{source}\n"


def table(label: str, caption: str, header: list[str], parts: Iterable[tuple[str, list[list[str]]]]) -> str:
    """Write a floating table for the package booktabs. Each of its `parts` is a heading, which may be empty, and rows.

    The first column is set flush left, and the others flush right.
    """

    def line(cells: list[str]) -> str:
        return " & ".join(map(escaped, cells)) + r" \\"

    body = []
    for heading, rows in parts:
        headings = [rf"\multicolumn{{{len(header)}}}{{l}}{{\textit{{{escaped(heading)}}}}} \\"] * bool(heading)
        body += [r"\midrule", *headings, *map(line, rows)]
    lines = [
        r"% It needs \usepackage{booktabs}.",
        r"\begin{table}[htbp]",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{escaped(caption)}}}",
        rf"\label{{tab:{label}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
        r"\toprule",
        line(header),
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"

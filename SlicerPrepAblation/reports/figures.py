"""Plots that are the same on every run, and show users' text as text."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from SlicerPrepAblation.core.choices import COLOURS


@contextmanager
def figure(width_inches: float, height_inches: float) -> Iterator[Figure]:
    """A figure in the reports' style. Draw it and call `svg`, `pdf` or `png` inside the block."""
    with matplotlib.rc_context():
        matplotlib.rcParams["axes.prop_cycle"] = cycler(color=COLOURS)
        matplotlib.rcParams.update(
            {
                "axes.spines.right": False,
                "axes.spines.top": False,
                "font.size": 9,
                "legend.frameon": False,
                "pdf.fonttype": 42,  # Many journals refuse the default, Type 3.
                "svg.fonttype": "none",
                "svg.hashsalt": "prepablation",
                "text.parse_math": False,
            }
        )
        yield Figure((width_inches, height_inches), layout="constrained")


def svg(drawn: Figure) -> str:
    """A figure as SVG text, without a date."""
    text = io.StringIO()
    drawn.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()


def pdf(drawn: Figure) -> bytes:
    """A figure as the content of a PDF file, with its fonts and without a date."""
    drawn.savefig(file := io.BytesIO(), format="pdf", metadata={"CreationDate": None, "Creator": None})
    return file.getvalue()


def png(drawn: Figure) -> bytes:
    """A figure as the content of a PNG file."""
    drawn.savefig(file := io.BytesIO(), format="png", dpi=110, metadata={"Software": None})
    return file.getvalue()

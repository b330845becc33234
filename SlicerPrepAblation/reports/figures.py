"""Plots, as SVG that is the same on every run and shows users' text as text."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from SlicerPrepAblation.data.choices import COLOURS


@contextmanager
def figure(width_inches: float, height_inches: float) -> Iterator[Figure]:
    """A figure in the reports' style. Draw it and call `svg` inside the block."""
    with matplotlib.rc_context():
        matplotlib.rcParams["axes.prop_cycle"] = cycler(color=COLOURS)
        matplotlib.rcParams.update(
            {
                "axes.spines.right": False,
                "axes.spines.top": False,
                "font.size": 9,
                "legend.frameon": False,
                "svg.fonttype": "none",
                "svg.hashsalt": "prepablation",
                "text.parse_math": False,
            }
        )
        yield Figure((width_inches, height_inches), layout="constrained")


def svg(drawn: Figure) -> str:
    text = io.StringIO()
    drawn.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()


def data_url(svg_text: str) -> str:
    """The source of an `img` that needs no other file."""
    return f"data:image/svg+xml;base64,{base64.b64encode(svg_text.encode()).decode()}"

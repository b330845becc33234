"""A training run's losses, as a table and a figure."""

from collections.abc import Sequence
from pathlib import Path

from SlicerPrepAblation.io.tables import write_table
from SlicerPrepAblation.reports.figures import figure, svg

_COLUMNS = ["step", "training_loss", "held_out_loss"]


def write_learning_curve(curve: Sequence[tuple[int, float, float | None]], folder: Path) -> None:
    """Write `learning_curve.csv` and `learning_curve.svg` from (step, training loss, held-out loss) points."""
    write_table(folder / "learning_curve.csv", _COLUMNS, (dict(zip(_COLUMNS, point, strict=True)) for point in curve))
    steps, training, held_out = zip(*curve, strict=True)
    with figure(6, 3.5) as drawn:
        axes = drawn.add_subplot(xlabel="Step", ylabel="Loss")
        axes.plot(steps, training, ".-", label="Training patches")
        if None not in held_out:
            axes.plot(steps, held_out, ".-", label="Held-out patients, without augmentation")
        axes.set_ylim(bottom=0)
        axes.legend()
        (folder / "learning_curve.svg").write_text(svg(drawn), encoding="utf-8")

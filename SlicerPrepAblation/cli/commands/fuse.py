"""The `fuse` command."""

from argparse import ArgumentParser, Namespace
from functools import partial

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.inputs import given
from SlicerPrepAblation.cli.outcomes import counted
from SlicerPrepAblation.cli.processing import add_processing_options, process
from SlicerPrepAblation.cli.shared_options import add_input, add_sequences
from SlicerPrepAblation.core.choices import FUSION_METHODS
from SlicerPrepAblation.preprocessing.steps.fusion import Fuse
from SlicerPrepAblation.storage.schema import validated
from SlicerPrepAblation.workflows.fuse import Fusion, fuse


def add_arguments(parser: ArgumentParser) -> None:
    add_input(parser)
    add_sequences(parser, "two or more (default: flair t1ce)")
    methods = "; ".join(f"{name}: {meaning}" for name, meaning in FUSION_METHODS.items())
    parser.add_argument("--method", choices=FUSION_METHODS, help=f"{methods} (default: uncentred)")
    parser.add_argument("--save-aligned", action="store_true", help="also save the aligned scans")
    add_processing_options(parser)


def run(options: Namespace, console: Console) -> tuple[int, int]:
    step = validated(Fuse, given(options, "sequences", "method"), "An option")
    outcomes = process(partial(fuse, step=step, save_aligned=options.save_aligned), options, console)
    if not options.json and (records := [one.record for one in outcomes if isinstance(one.record, Fusion)]):
        console.table(
            ["case", *(f"{sequence.name} weight" for sequence in step.sequences), "correlation", "explained"],
            (
                [r.case, *(f"{x:.3f}" for x in (*r.weights.values(), r.correlation)), f"{r.explained_variance:.1%}"]
                for r in records
            ),
        )
        console.tell(f"The maps are in {options.output}")
    return counted(outcomes)

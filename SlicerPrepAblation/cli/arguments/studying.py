"""Finding out what matters."""

import argparse
from pathlib import Path

from SlicerPrepAblation.cli.arguments.shared import NewCommand, add_device, add_json
from SlicerPrepAblation.core.choices import DEFAULT_MARGIN, WAIT_FOR_WORKERS_SECONDS


def add_commands(command: NewCommand) -> None:
    study = command("study", "Run a study's arms on shared folds, and report on them. Run it again to resume.")
    study.add_argument("study", type=Path, metavar="STUDY.toml", help="the cohort and the arms")
    study.add_argument("--output", type=Path, required=True, metavar="DIR", help="gets the scores, masks and report")
    study.add_argument("--cohort", type=Path, metavar="COHORT", help="use this cohort instead of the file's")
    study.add_argument("--estimate", action="store_true", help="only say how much time and disk it will take")
    study.add_argument(
        "--work", type=Path, metavar="DIR", help="for working files, which studies can share (default: DIR/work)"
    )
    where = study.add_mutually_exclusive_group()
    where.add_argument("--workers", type=_count, metavar="N", help="local processes (default: one a core, up to 4)")
    where.add_argument("--scheduler", default="", metavar="ADDRESS", help="run on this Dask cluster")
    study.add_argument(
        "--wait",
        type=float,
        default=WAIT_FOR_WORKERS_SECONDS,
        metavar="SECONDS",
        help="how long the cluster may be without a worker (default: %(default)s)",
    )
    add_device(study)
    add_json(study)

    compare = command("compare", "Compare arms by a table of per-case scores, from a study or from anywhere.")
    compare.add_argument(
        "scores", type=Path, metavar="SCORES", help="CSV or XLSX with case, arm, region, dice; optionally patient, seed"
    )
    compare.add_argument("--baseline", required=True, metavar="ARM", help="the arm to compare the others with")
    compare.add_argument(
        "--margin", type=float, default=DEFAULT_MARGIN, metavar="DICE", help="of equivalence (default: %(default)s)"
    )
    compare.add_argument("--output", type=Path, metavar="DIR", help="write the report, tables and figures here")
    add_json(compare)


def _count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 256:
        raise argparse.ArgumentTypeError("give a number from 1 to 256")
    return int(text)

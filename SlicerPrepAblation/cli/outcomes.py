"""How commands that work case by case tell what became of each."""

from collections.abc import Sequence

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.workflows.runner import Outcome


def show_outcome(console: Console, outcome: Outcome) -> None:
    """Show a case's cause of failure, or its warnings."""
    if outcome.message:
        send = console.error if outcome.status == "failed" else console.warn
        send(f"{outcome.case}: {outcome.message}")


def counted(outcomes: Sequence[Outcome]) -> tuple[int, int]:
    """Count the cases that are done and those that failed, from which `main` makes the exit status."""
    failed = sum(outcome.status == "failed" for outcome in outcomes)
    return len(outcomes) - failed, failed

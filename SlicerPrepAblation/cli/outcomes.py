"""How commands that work case by case tell what became of each."""

from collections.abc import Callable, Sequence
from typing import Protocol

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.workflows.processed_cases import Processed


class Outcome(Protocol):
    @property
    def case(self) -> str: ...
    @property
    def status(self) -> str: ...
    @property
    def message(self) -> str: ...


def outcome_teller(console: Console) -> Callable[[Outcome], None]:
    def tell(outcome: Outcome) -> None:
        if outcome.message:
            send = console.error if outcome.status == "failed" else console.warn
            send(f"{outcome.case}: {outcome.message}")

    return tell


def counted(outcomes: Sequence[Outcome]) -> tuple[int, int]:
    """How many are done, and how many failed."""
    failed = sum(outcome.status == "failed" for outcome in outcomes)
    return len(outcomes) - failed, failed


def processed_rows(outcomes: list[Processed]) -> list[dict]:
    bookkeeping = {"format_version", "versions", "key", "code", "files"}
    return [
        {"case": one.case, "status": one.status, "message": one.message, "folder": one.folder}
        | (one.record.model_dump(mode="json", exclude=bookkeeping) if one.record else {})
        for one in outcomes
    ]

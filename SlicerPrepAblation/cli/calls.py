"""Running a command for a Python caller, who gives keywords in the place of options and gets rows back."""

import argparse
import contextlib
import importlib
import io
import json
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, cast

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.parser import build_parser
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.events import Message
from SlicerPrepAblation.core.progress import OnProgress, Progress, ignore

_NOT_KEYWORDS = ("-h", "--help", "--json", "--debug", "--exchange")


class Table(list[dict[str, Any]]):
    """A command's rows, as `pandas.DataFrame` takes them. `messages` has all else that the command said."""

    def __init__(self, rows: Iterable[Mapping[str, object]] = (), messages: Iterable[str] = ()) -> None:
        """Keep the rows as plain values, with a column such as `volumes_ml.WT` for each entry of an inner table."""
        plain = json.loads(json.dumps(list(rows), default=str))
        super().__init__(dict(_columns(row)) for row in plain)
        self.messages = list(messages)


def _columns(row: dict, start: str = "") -> Iterator[tuple[str, object]]:
    for name, value in row.items():
        if isinstance(value, dict):
            yield from _columns(value, f"{start}{name}.")
        else:
            yield start + name, value


class _Collector(Console):
    """Keeps what a command would print."""

    def __init__(self, on_progress: OnProgress) -> None:
        super().__init__()
        self._on_progress = on_progress
        self.rows: list[dict] = []
        self.messages: list[Message] = []

    def _show(self, progress: Progress) -> None:
        self._on_progress(progress)

    def _send(self, message: Message) -> None:
        self.messages.append(message)

    def table(self, headers: list[str], rows: Iterable[Iterable[object]]) -> None:
        self.lines(": ".join(map(str, row)) for row in rows)

    def lines(self, lines: Iterable[str]) -> None:
        self.messages += [Message("info", line) for line in lines]

    def json(self, rows: list[dict]) -> None:
        self.rows = rows


def call(name: str, *arguments: object, **options: object) -> Table:
    """Run a command in this process, and return the rows of its `--json`. Its warnings become Python's.

    Arguments and options that are `None` or `False` are left out. `on_progress` is an option of every command.
    """
    on_progress = cast("OnProgress", options.pop("on_progress", ignore))
    command = importlib.import_module(f"SlicerPrepAblation.cli.commands.{name}")
    parser = build_parser(command)
    words = [name, *(_positional(argument) for argument in arguments if argument is not None)]
    known = _options_of(parser, words)
    for keyword, value in options.items():
        if (flag := "--" + keyword.rstrip("_").replace("_", "-")) not in known or flag in _NOT_KEYWORDS:
            keywords = (one[2:].replace("-", "_") for one in known if one not in _NOT_KEYWORDS)
            raise InputError(f"{name} has no keyword '{keyword}'. It has {', '.join(keywords) or 'none'}.")
        words += _option(flag, value, known[flag])
    words += ["--json"] * ("--json" in known)
    try:
        with contextlib.redirect_stderr(usage := io.StringIO()):
            parsed = parser.parse_args(words)
    except SystemExit as error:
        raise InputError(f"{name}: {usage.getvalue().partition('error: ')[2].strip()}") from error
    parsed.arguments, collected = words, _Collector(on_progress)
    done, failed = command.run(parsed, collected)
    if failed and not (done or collected.rows):
        raise InputError(" ".join(message.text for message in collected.messages if message.level == "error"))
    for message in collected.messages:
        if message.level in ("note", "warning", "error"):
            warnings.warn(message.text, stacklevel=3)
    return Table(collected.rows, (message.text for message in collected.messages))


def _positional(argument: object) -> str:
    """Write an argument so that it can't be taken for an option."""
    return f"./{argument}" if str(argument).startswith("-") else str(argument)


def _options_of(parser: argparse.ArgumentParser, words: list[str]) -> dict[str, argparse.Action]:
    """Find the options of the command, or of its action, that the first words name."""
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction) and words:
            if words[0] not in action.choices:
                raise InputError(f"'{words[0]}' is not an action. Give one of {', '.join(action.choices)}.")
            return _options_of(action.choices[words[0]], words[1:])
    return {flag: action for action in parser._actions for flag in action.option_strings}


def _option(flag: str, value: object, action: argparse.Action) -> list[str]:
    if value is None or value is False:
        return []
    if value is True:
        return [flag]
    if isinstance(value, Mapping):
        value = [f"{name}={one}" for name, one in value.items()]
    if not isinstance(value, list | tuple | set):
        return [f"{flag}={value}"]
    if action.nargs in ("+", "*"):
        return [flag, *map(_positional, value)]
    if len(value) > 1 and not isinstance(action, argparse._AppendAction):
        raise InputError(f"'{flag[2:].replace('-', '_')}' takes one value, and was given {len(value)}.")
    return [f"{flag}={one}" for one in value]

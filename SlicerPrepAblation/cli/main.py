"""The entry point: it runs one command, and turns its outcome or its error into an exit status."""

import ctypes
import gc
import importlib
import io
import os
import platform
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.json_console import JsonConsole
from SlicerPrepAblation.cli.log import logged
from SlicerPrepAblation.cli.parser import COMMANDS, build_parser
from SlicerPrepAblation.core.errors import LOG, InputWarning, cause_of, how_to_install, log_error, shortage_behind

REFUSED = 2
INTERRUPTED = 130
_EXTRAS = {"h5py": "crimes", "skimage": "crimes", "sigpy": "crimes", "dask": "cluster", "distributed": "cluster"}
# M_ARENA_MAX, M_MMAP_MAX and M_TRIM_THRESHOLD of malloc.h.
_MALLOC_OPTIONS = {-8: 1, -4: 0, -1: 2**29}
_RESUMES = "Finished work is kept, and the same command goes on from there."


def main(arguments: list[str] | None = None, *, json_progress: bool = False) -> int:
    """Run a command and return its exit status. Each command is the `run` of its module in `commands`."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Redirected on Windows, it has a code page that lacks most letters.
            stream.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:] if arguments is None else arguments
    name = next((argument for argument in arguments if not argument.startswith("-")), "")
    if name not in COMMANDS:
        build_parser().parse_args(arguments)  # It ends here, with the help, the version or the usage.
    debug = "--debug" in arguments

    def run() -> tuple[int, int]:
        command = _load(name)
        options = build_parser(command).parse_args(arguments)
        options.arguments = arguments
        return command.run(options, console)

    console = JsonConsole() if json_progress else Console()
    flags = [flag[0] for argument in arguments if (flag := re.match(r"--[a-z0-9-]+", argument))]
    with logged(" ".join([name, *flags]), console.tell if debug else None) as log:
        try:
            with _input_warnings_to(console.warn):
                status = _status(run, console)
        finally:
            console.close()
        LOG.info("Exit status %s", status)
    if (log.has_a_bug or debug) and log.path.exists():
        console.tell(f"The log, which names no patient, is {log.path}")
    return status


@contextmanager
def _input_warnings_to(warn: Callable[[str], None]) -> Iterator[None]:
    """Show each `InputWarning` as one of the command's own warnings."""

    def show(message: Warning | str, *details: object) -> None:
        if isinstance(message, InputWarning):
            warn(str(message))
        else:
            as_usual(message, *details)

    as_usual: Callable[..., None] = warnings.showwarning
    with warnings.catch_warnings(action="default", category=InputWarning):
        warnings.showwarning = show  # type: ignore[assignment]
        yield


def _status(run: Callable[[], tuple[int, int]], console: Console) -> int:
    try:
        done, failed = run()
    except BrokenPipeError:  # Whoever read the output has seen enough.
        return REFUSED
    except KeyboardInterrupt as error:
        log_error(error, is_expected=True)
        console.tell(f"Stopped. {_RESUMES}")
        return INTERRUPTED
    except Exception as error:
        console.error(_explained(error))
        return REFUSED
    return 0 if not failed else 1 if done else REFUSED


def _explained(error: Exception) -> str:
    """Word an error that stopped the command, with the next step."""
    cause = shortage_behind(error) or error
    if not isinstance(cause, MemoryError | ModuleNotFoundError | OSError):
        return cause_of(error)
    log_error(error, is_expected=True)
    if isinstance(cause, ModuleNotFoundError):
        package = str(cause.name).partition(".")[0]
        advice = how_to_install(_EXTRAS.get(package, "research"))
        return f"this needs the Python package '{package}'. {advice}. In Slicer, add --install."
    if isinstance(cause, MemoryError):
        return f"{cause} {_RESUMES}"
    advice = (
        "Close any program that has the files open, and check that you may use the folders given."
        if isinstance(cause, PermissionError)
        else "Check that the disk has space and that you may use the folders given."
    )
    return f"{cause.strerror or cause}. {advice} {_RESUMES}"


def _reuse_freed_memory() -> None:
    """Have glibc keep freed images in one heap for all threads, instead of asking the system afresh for each.

    Otherwise each thread keeps a heap of its own, which raises the peak, and each new image costs page faults.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)


def _load(command: str) -> ModuleType:
    """Import a command's module. The many lasting objects that libraries make are spared garbage collection."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # Large tensors get large pages, on Linux.
    if command in ("segment", "follow"):  # Threads that spin while they wait take the cores from those that work.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        _reuse_freed_memory()
    gc.set_threshold(200_000, 20, 20)  # DICOM headers are many small objects. The runner collects between cases.
    gc.disable()
    try:
        return importlib.import_module(f"SlicerPrepAblation.cli.commands.{command}")
    finally:
        gc.freeze()
        gc.enable()

"""The errors that users read, and how other errors are explained and logged without patients' names."""

import errno
import linecache
import logging
import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TypeVar

# Nothing that comes from users' data goes in it above the level DEBUG, which is never written to a file.
LOG = logging.getLogger("SlicerPrepAblation")

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# Torch, ITK, HDF5, numpy and the decoders have no exception for either shortage, only their words.
_WORDS_FOR_NO_SPACE = re.compile(
    r"no space left|not enough space on the disk|disk (is )?full|quota exceeded|file too large"
    r"|PytorchStreamWriter failed writing|unexpected pos \d+ vs|\d+ requested and \d+ written",
    re.IGNORECASE,
)
_WORDS_FOR_NO_MEMORY = re.compile(
    r"(can't|cannot|could not|failed to|unable to) allocate|(out of|not enough|insufficient) memory|bad[_ ]alloc"
    r"|MemoryAllocationError|ALLOC_FAILED|paging file is too small|failed to map segment|can't start new thread"
    r"|could not create a primitive$|^Error -4 while (de)?compressing",
    re.IGNORECASE,
)
_WORDS_FOR_A_GPU = re.compile(r"\b(CUDA|CUBLAS|CUDNN|MPS|HIP)")
# Quoted text, paths, DICOM person names, and numbers as long as a date.
_MAY_IDENTIFY = re.compile(r"""(?<!\w)['"].*['"]|\S*[/\\].*|\S+\^.*|\d[\d.-]{6,}""")

Checked = TypeVar("Checked")


class InputError(Exception):
    """The request or its data can't be used. The message gives the cause and the next step."""


class InputWarning(UserWarning):
    """The data was used, on an assumption that its owner should check."""


class NoMemoryError(MemoryError):
    """Some library ran out of memory. The message gives the next step."""


def how_to_install(extra: str) -> str:
    """Say what to type to install one of the package's extras."""
    return f'In the folder of PrepAblation, run: pip install ".[{extra}]"'


def require_research(purpose: str, *modules: str) -> None:
    """Refuse work that needs modules of the extra `research` if any is not installed, and say what to type."""
    if missing := [name for name in modules if find_spec(name) is None]:
        raise InputError(
            f"{purpose} needs {' and '.join(missing)}, which the light installation lacks. {how_to_install('research')}"
        )


def is_accepted(check: Callable[[Checked], object], value: Checked) -> bool:
    """Tell whether `check` takes `value` without raising an `InputError`."""
    try:
        check(value)
    except InputError:
        return False
    return True


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Put `subject` (a case, a sequence, a file) in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise_shortage(error)
        raise InputError(f"{subject}: {error}") from error


def shortage_behind(error: BaseException) -> NoMemoryError | OSError | None:
    """Return the lack of memory or of disk space that caused an error, or `None` if neither did."""
    for link in _causes(error):
        if isinstance(link, NoMemoryError) or (isinstance(link, OSError) and link.errno in _NO_SPACE):
            return link
        words = "" if isinstance(link, InputError) else getattr(link, "strerror", None) or str(link)
        if isinstance(link, MemoryError) or _WORDS_FOR_NO_MEMORY.search(words):
            if _WORDS_FOR_A_GPU.search(words):
                return NoMemoryError("there is not enough memory on the GPU. Use --device cpu.")
            return NoMemoryError("there is not enough memory. Close other programs, or crop the scans to the head.")
        if _WORDS_FOR_NO_SPACE.search(words):
            return full_disk()
    return None


def full_disk() -> OSError:
    """Make the error that stands for a full disk."""
    return OSError(errno.ENOSPC, "The disk is full")


def raise_shortage(error: BaseException) -> None:
    """Raise any lack of memory or of disk space behind an error. Call this before blaming an error on the data."""
    if shortage := shortage_behind(error):
        raise shortage


def cause_of(error: Exception) -> str:
    """Log the error that failed one case and word it for the user. An error that would fail every case is raised."""
    shortage = shortage_behind(error)
    if isinstance(shortage, OSError):
        raise shortage
    if isinstance(error, ModuleNotFoundError) or (isinstance(error, OSError) and error.errno == errno.EIO):
        raise error
    is_expected = bool(shortage) or isinstance(error, InputError | PermissionError)
    log_error(error, is_expected=is_expected)
    if isinstance(error, PermissionError) and not shortage:
        return "one of its files is open in another program, or you may not use it. Close it, and run again."
    if is_expected:
        return str(shortage or error)
    what = f"{type(error).__name__} ({_redacted_message(error)})"
    return f"it met an unexpected {what}. Please report this, with the run's log."


def log_error(error: BaseException, *, is_expected: bool) -> None:
    """Log a traceback without its messages and folders, as either may hold a patient's name."""
    lines = []
    for link in reversed(list(_causes(error))):
        lines.append("Traceback (most recent call last):")
        for frame, number in traceback.walk_tb(link.__traceback__):
            lines.append(f"  Module {frame.f_globals.get('__name__')}, line {number}, in {frame.f_code.co_name}")
            lines.append(f"    {linecache.getline(frame.f_code.co_filename, number).strip()}")
        code = errno.errorcode.get(link.errno or 0, "") if isinstance(link, OSError) else ""
        lines.append(f"{type(link).__name__} {code}".strip())
    LOG.log(logging.INFO if is_expected else logging.ERROR, "\n".join(lines))
    for link in _causes(error):
        if not isinstance(link, InputError):
            LOG.debug("%s: %s", type(link).__name__, _redacted_message(link))


def _redacted_message(error: BaseException) -> str:
    """An error's message without the quotations, paths and long numbers that may identify a patient."""
    if isinstance(error, AttributeError | NameError):  # They quote only code.
        return str(error)
    return " ".join(_MAY_IDENTIFY.sub("...", str(error)).split())


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an error, and then each error that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__

"""The worker: a child process of Slicer that runs one command line after another, and so starts up only once.

Each request is a line of JSON on the standard input, with the `arguments`, the working directory `cwd`, and the job's
own `folder`. In that folder the command's output goes to `out`, its events to `err` and its temporary files to `tmp`.
The file `status` appears last, with the exit status.
"""

import ctypes
import gc
import importlib
import json
import os
import queue
import shutil
import signal
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

# What segmenting and saving need. These are imported one by one while no request is waiting.
PRELOADED = (
    "cli.main",
    "cli.commands.scan",
    "cli.commands.segment",
    "networks.onnx_session",
    "cli.commands.correct",
    "cli.commands.report",
    "io.mask_formats.dicom_seg",
)
PRELOAD_PAUSE_SECONDS = 0.02
# Memory is given back only after a pause, so that it doesn't slow a quick series of requests.
RELEASE_AFTER_SECONDS = 2


def serve() -> None:
    """Answer requests until Slicer ends this process."""
    requests = read_requests()
    to_preload, holds_memory = list(PRELOADED), False
    while True:
        timeout = PRELOAD_PAUSE_SECONDS if to_preload else RELEASE_AFTER_SECONDS if holds_memory else None
        try:
            request = requests.get(timeout=timeout)
        except queue.Empty:
            if to_preload:
                with suppress(ImportError):  # The job that needs the module will report it.
                    importlib.import_module(f"SlicerPrepAblation.{to_preload.pop(0)}")
            else:
                release_memory()
                holds_memory = False
        else:
            run(request["arguments"], request["cwd"], Path(request["folder"]))
            holds_memory = True


def read_requests() -> queue.SimpleQueue[dict]:
    """Read the standard input in a thread. It closes however Slicer ends, and this process then ends too."""
    # On Windows, a read that waits on the standard input itself would block the loading of libraries.
    pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    requests: queue.SimpleQueue[dict] = queue.SimpleQueue()

    def read() -> None:
        request = None
        try:
            for line in pipe:
                requests.put(request := json.loads(line))
            if request:
                shutil.rmtree(request["folder"], ignore_errors=True)
        finally:
            if sys.platform == "win32":
                os._exit(1)
            os.killpg(0, signal.SIGKILL)

    threading.Thread(target=read, daemon=True).start()
    return requests


def run(arguments: list[str], cwd: str, folder: Path) -> None:
    """Run one command line. An exception ends the worker, and leaves its traceback in the job's `err`."""
    redirect(folder / "out", folder / "err")
    os.chdir(cwd)
    tempfile.tempdir = str(folder / "tmp")
    importlib.invalidate_caches()
    from SlicerPrepAblation.cli.main import main  # noqa: PLC0415 (a failure must reach the job)

    try:
        status = main(arguments, json_progress=True)
    except SystemExit as end:  # From argparse.
        status = int(end.code or 0)
    redirect(Path(os.devnull), Path(os.devnull))
    os.chdir(folder.parent)  # Windows can't remove a folder that is a process's working directory.
    tempfile.tempdir = None
    (folder / "status.part").write_text(str(status))
    (folder / "status.part").rename(folder / "status")


def redirect(out: Path, err: Path) -> None:
    """Send the standard output and error to these files, including what compiled libraries write."""
    for stream, path in ((sys.stdout, out), (sys.stderr, err)):
        stream.flush()
        with path.open("ab") as file:
            os.dup2(file.fileno(), stream.fileno())


def release_memory() -> None:
    """Return to the system what the finished jobs have left with the networks, Python, the C library and the GPU."""
    if onnx := sys.modules.get("SlicerPrepAblation.networks.onnx_session"):
        onnx.open_session.cache_clear()  # A session keeps the memory of its largest run.
    gc.unfreeze()
    gc.collect()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
    if sys.platform == "linux":
        with suppress(AttributeError):  # Only glibc has it.
            ctypes.CDLL(None).malloc_trim(0)


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[3]))
    serve()

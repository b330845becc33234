"""The loop over cases, with work that needs no images."""

import errno
import os
import threading
import warnings
from pathlib import Path

import pytest

from SlicerPrepAblation.core.errors import InputError, InputWarning
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.workflows.pools import open_pool, report_stage
from SlicerPrepAblation.workflows.runner import Failed, Runner

CASES = [Case(name, {}) for name in ("a", "bad", "c")]


def shout(case):
    report_stage("Shouting", 0.5)
    if case.name == "bad":
        raise InputError("it is bad.")
    return case.name.upper()


def raising(error):
    def work(_):
        raise error

    return work


def a_bug(_):
    return {}["missing"]


def process_of(_):
    warnings.warn("An assumption was made.", InputWarning, stacklevel=1)
    return os.getpid(), Path.cwd()


@pytest.mark.parametrize("threads", [1, 2])
def test_a_failed_case_stops_no_other_and_progress_comes_in_the_callers_thread(threads):
    seen = []
    runner = Runner(lambda progress: seen.append((threading.get_ident(), progress))).here(threads)

    assert list(runner.each("Work", shout, CASES).items()) == [("a", "A"), ("bad", Failed("it is bad.")), ("c", "C")]

    assert {thread for thread, _ in seen} == {threading.get_ident()}
    counts = [progress.done for _, progress in seen]
    assert (counts, counts[-1]) == (sorted(counts), 3)
    assert "a: Shouting" in [progress.doing for _, progress in seen]


def test_every_case_is_checked_before_any_is_worked_on():
    order = []
    Runner().each(
        "Work", lambda c: order.append(f"work {c.name}"), CASES, check=shout, on_done=lambda name, _: order.append(name)
    )
    assert order == ["bad", "work a", "a", "work c", "c"]


def test_work_that_needs_every_case_stops_at_the_first_failure():
    assert Runner().all("Work", shout, CASES[::2]) == {"a": "A", "c": "C"}
    with pytest.raises(InputError, match=r"^bad: it is bad"):
        Runner().all("Work", shout, CASES)


def test_a_full_disk_stops_every_run_and_lack_of_memory_only_one_that_pools_its_cases():
    with pytest.raises(OSError, match="full"):
        Runner().here(2).each("Work", raising(OSError(errno.ENOSPC, "full")), CASES)
    assert "not enough memory" in Runner().each("Work", raising(MemoryError()), CASES)["a"].cause
    with pytest.raises(MemoryError):
        Runner(stops_on_shortage=True).each("Work", raising(MemoryError()), CASES)


def test_an_interruption_ends_the_threads_at_their_next_stage():
    def endless(_):
        while True:
            report_stage("Working")

    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        Runner(raising(KeyboardInterrupt())).here(2).each("Work", endless, CASES)
    assert threading.active_count() == threads


def test_other_processes_work_in_this_folder_and_their_warnings_and_tracebacks_arrive(tmp_path, monkeypatch, caplog):
    with open_pool(workers=2) as pool:
        assert "unexpected KeyError" in Runner(pool=pool).each("Work", a_bug, CASES[:1])["a"].cause
        assert "in a_bug" in caplog.text
        monkeypatch.chdir(tmp_path)
        with pytest.warns(InputWarning, match="assumption"):
            process, folder = Runner(pool=pool).each("Work", process_of, CASES[:1])["a"]
    assert (process != os.getpid(), folder) == (True, tmp_path)

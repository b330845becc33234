"""Runs the command line from a Slicer without a window, with a log, and optionally on studies in the DICOM database."""

import argparse
import datetime
import sys
import tempfile
import time
from pathlib import Path
from typing import NoReturn, TextIO

from SlicerPrepAblation.bridge import database, exporting, installation, preferences
from SlicerPrepAblation.bridge.jobs import INTERRUPTED, REFUSED, SOME_FAILED, Job
from SlicerPrepAblation.core.errors import InputError

POLL_SECONDS = 0.05


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def run_batch(arguments: list[str]) -> int:
    """Run the command, and return its exit status. No dialog is shown."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("--database", action="store_true")
    parser.add_argument("--patient-id", action="append", default=[])
    parser.add_argument("--study-uid", action="append", default=[])
    parser.add_argument("--to-database", action="store_true")
    parser.add_argument("--install", action="store_true")
    parser.add_argument("--log", type=Path)
    try:
        options, command = parser.parse_known_args(arguments)
        path = options.log or preferences.results_folder() / f"headless-{datetime.datetime.now():%Y%m%d-%H%M%S}.log"
        if path.suffix != ".log":
            raise InputError("give --log a name that ends in .log, so that no other file can be written to.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as log:
            print(f"The log is {path}", file=sys.stderr)
            status = _run_logged(options, command, log)
            _tell(log, f"Exit status {status}")
            return status
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return REFUSED


def _run_logged(options: argparse.Namespace, command: list[str], log: TextIO) -> int:
    try:
        packages = installation.packages_for(command)
        if options.install:
            installation.install_missing(packages, ask=False)
        if missing := installation.missing_packages(packages):
            raise InputError(f"These Python packages are missing: {', '.join(missing)}. Add --install to install them.")
        is_export = command[:1] == ["export"]
        if options.to_database:
            if not is_export:
                raise InputError("--to-database applies only to 'export'. Leave it out.")
            database.check_open()
            command = [*command, "--json"]
        with tempfile.TemporaryDirectory() as folder:
            if options.database or options.patient_id or options.study_uid:
                files = [file for uid in _study_uids(options) for file in database.files_of(uid)]
                listed = database.write_file_list(files, Path(folder))
                command = [*command[:1], f"--series={listed}" if is_export else str(listed), *command[1:]]
            status = _follow(job := Job(command), log)
        for outcome in job.rows() if options.to_database and status in (0, SOME_FAILED) else ():
            exporting.add_to_database(outcome)
        return status
    except InputError as error:
        _tell(log, f"Error: {error}")
        return REFUSED
    except KeyboardInterrupt:
        _tell(log, "Stopped. Finished work is kept, and the same command goes on from there.")
        return INTERRUPTED


def _study_uids(options: argparse.Namespace) -> list[str]:
    """The studies that the options select, or all if they select none. A value that matches nothing is an error."""
    patient_ids = {study.uid: p.patient_id for p in database.patients() for study in database.studies_of(p.row)}
    for option, wanted, known in (
        ("--patient-id", options.patient_id, set(patient_ids.values())),
        ("--study-uid", options.study_uid, set(patient_ids)),
    ):
        if unknown := [number for number, entry in enumerate(wanted, 1) if entry not in known]:
            raise InputError(
                f"{option} number {unknown[0]} is not in the DICOM database. Check it in the DICOM module."
            )
    if not patient_ids:
        raise InputError("The DICOM database is empty. Import the studies in the DICOM module.")
    everything = not (options.patient_id or options.study_uid)
    return [
        uid
        for uid, owner in patient_ids.items()
        if everything or uid in options.study_uid or owner in options.patient_id
    ]


def _follow(job: Job, log: TextIO) -> int:
    doing = None
    try:
        while job.status is None:
            time.sleep(POLL_SECONDS)
            for line in job.poll():
                _tell(log, line)
            if (now := job.progress) and doing != (doing := (now.task, now.stage, now.stage and now.detail)):
                _tell(log, f"{now.task} {now.done}/{now.total} {now.doing}")
    finally:
        job.cancel()
    log.write(job.output)
    sys.stdout.write(job.output)
    return job.status if job.status >= 0 else 128 - job.status


def _tell(log: TextIO, line: str) -> None:
    print(f"{datetime.datetime.now():%H:%M:%S} {line}", file=log, flush=True)
    print(line, file=sys.stderr)

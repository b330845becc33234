"""Reads and adds to Slicer's DICOM database."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import ctk
import slicer
from slicer.i18n import tr as _

from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence, listed
from SlicerPrepAblation.storage.file_names import FILE_LIST_SUFFIX

# The attribute by which Slicer ties a volume to its DICOM files.
INSTANCES = "DICOM.instanceUIDs"


class Patient(NamedTuple):
    """A patient, whose `row` is the database's own key. The name is for the screen, never for a file or a log."""

    row: str
    patient_id: str
    name: str

    @property
    def title(self) -> str:
        return f"{self.name} ({self.patient_id})"


class DicomStudy(NamedTuple):
    """A study in the database, with its date as it is shown."""

    uid: str
    date: str
    description: str

    @property
    def title(self) -> str:
        return f"{self.date} {self.description}".strip()


def is_open() -> bool:
    """Whether Slicer has a usable database. A new profile has none."""
    database = getattr(slicer, "dicomDatabase", None)
    return bool(database and database.isOpen)


def check_open() -> None:
    """Raise `InputError` unless Slicer has a usable database."""
    if not is_open():
        raise InputError(_("There is no DICOM database yet, or it needs an update. Open Slicer's DICOM module."))


def _database() -> "ctk.ctkDICOMDatabase":
    check_open()
    return slicer.dicomDatabase


def patients() -> list[Patient]:
    """All patients, sorted by name."""
    return sorted(map(_patient, _database().patients()), key=lambda patient: patient.name.casefold())


def patient_of(study_uid: str) -> Patient:
    """The patient whom a study belongs to."""
    return _patient(_database().patientForStudy(study_uid))


def _patient(row: str) -> Patient:
    database = _database()
    name = database.displayedNameForPatient(row) or database.nameForPatient(row)
    return Patient(row, database.fieldForPatient("PatientID", row), name.strip())


def studies_of(patient_row: str) -> list[DicomStudy]:
    """A patient's studies, the latest first."""
    return sorted(map(study, _database().studiesForPatient(patient_row)), key=lambda one: one.date, reverse=True)


def study(uid: str) -> DicomStudy:
    """The study with this UID."""
    database = _database()
    return DicomStudy(uid, shown_date(database.fieldForStudy("StudyDate", uid)), database.descriptionForStudy(uid))


def shown_date(text: str) -> str:
    """A DICOM date as Slicer's browser shows it."""
    return re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)


def has_study(uid: str) -> bool:
    """Whether the database is open and holds this study."""
    return bool(uid and is_open() and _database().patientForStudy(uid))


def instances_of(series_uid: str) -> list[str]:
    """The SOP instance UIDs of a series; none if the database is closed."""
    return list(_database().instancesForSeries(series_uid)) if is_open() else []


def files_of(study_uid: str) -> list[str]:
    """The paths of all of a study's files."""
    database = _database()
    return [file for series in database.seriesForStudy(study_uid) for file in database.filesForSeries(series)]


def has_mr(study_uid: str) -> bool:
    """Whether any series of a study is an MR scan."""
    database = _database()
    firsts = (database.filesForSeries(series)[:1] for series in database.seriesForStudy(study_uid))
    return any(database.fileValue(file, "0008,0060") == "MR" for first in firsts for file in first)


def tag_of(study_uid: str, tag: str) -> str:
    """A value from one of a study's files, by a tag such as `0010,0040`."""
    return _database().fileValue(files_of(study_uid)[0], tag)


def files_behind(volume: Node) -> list[str]:
    """The files that a volume was loaded from; none unless the database still has them all."""
    uids = (volume.GetAttribute(INSTANCES) or "").split()
    files = [_database().fileForInstance(uid) for uid in dict.fromkeys(uids)] if is_open() else []
    return files if all(files) else []


def check_one_visit(volumes: Mapping[Sequence, Node]) -> None:
    """Refuse loaded volumes that the database knows to be of different patients or days."""
    visits = {}
    for sequence, volume in volumes.items():
        if files := files_behind(volume):
            uid = _database().studyForSeries(_database().seriesForFile(files[0]))
            visits[sequence] = (patient_of(uid).row, study(uid).date)
    if len(set(visits.values())) > 1:
        raise InputError(
            _("{visits} are not all from one patient and day. Choose the volumes of one visit.").format(
                visits=listed(visits)
            )
        )


def write_file_list(files: Iterable[str], folder: Path) -> Path:
    """Write the paths of DICOM files into a list, which the command line takes as its input, and return its path."""
    path = folder / f"dicom{FILE_LIST_SUFFIX}"
    path.write_text("".join(f"{file}\n" for file in files), encoding="utf-8")
    return path


def add_file(path: Path) -> None:
    """Copy a DICOM file into the database."""
    database, indexer = _database(), ctk.ctkDICOMIndexer()
    indexer.addFile(database, str(path), True)
    indexer.waitForImportFinished()
    if not database.fileForInstance(database.fileValue(str(path), "0008,0018")):
        raise InputError(
            _("The DICOM database did not take {name}. Check that it may be written to.").format(name=path.name)
        )

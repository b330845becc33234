"""Stand-ins for CTK's DICOM database and indexer."""

import shutil
from pathlib import Path

import pydicom

from slicer_host.strict import refuse


class ctkDICOMDatabase:
    """ctkDICOMDatabase.h. Lists come back as tuples, every value is a string, and files are in no useful order."""

    EXPOSED = (
        "descriptionForStudy displayedNameForPatient fieldForPatient fieldForStudy fileForInstance fileValue "
        "filesForSeries instancesForSeries isOpen nameForPatient patientForStudy patients seriesForFile "
        "seriesForStudy studiesForPatient studyForSeries"
    )

    def __init__(self, folder):
        self.folder, self.isOpen = folder, True
        self._rows, self._patients = [], {}

    def index(self, path):
        header = pydicom.dcmread(path, stop_before_pixels=True)
        keywords = (
            "PatientID",
            "PatientName",
            "StudyInstanceUID",
            "StudyDate",
            "StudyDescription",
            "SeriesInstanceUID",
        )
        row = {keyword: str(header.get(keyword, "")) for keyword in (*keywords, "SOPInstanceUID", "Modality")}
        patient = self._patients.setdefault((row["PatientID"], row["PatientName"]), str(len(self._patients) + 1))
        self._rows = [other for other in self._rows if other["SOPInstanceUID"] != row["SOPInstanceUID"]]
        self._rows.insert(0, row | {"patient": patient, "file": str(path)})

    def select(self, column, **where):
        return tuple(dict.fromkeys(row[column] for row in self._rows if where.items() <= row.items()))

    def _one(self, column, **where):
        return (*self.select(column, **where), "")[0]

    def patients(self):
        return self.select("patient")

    def studiesForPatient(self, patient):
        return self.select("StudyInstanceUID", patient=patient)

    def seriesForStudy(self, study):
        return self.select("SeriesInstanceUID", StudyInstanceUID=study)

    def filesForSeries(self, series):
        return self.select("file", SeriesInstanceUID=series)

    def fileForInstance(self, instance):
        return self._one("file", SOPInstanceUID=instance)

    def seriesForFile(self, file):
        return self._one("SeriesInstanceUID", file=file)

    def studyForSeries(self, series):
        return self._one("StudyInstanceUID", SeriesInstanceUID=series)

    def patientForStudy(self, study):
        return self._one("patient", StudyInstanceUID=study)

    def nameForPatient(self, patient):
        return self._one("PatientName", patient=patient)

    def displayedNameForPatient(self, patient):
        return self.nameForPatient(patient).replace("^", ", ", 1).replace("^", " ")

    def instancesForSeries(self, series):
        return self.select("SOPInstanceUID", SeriesInstanceUID=series)

    def descriptionForStudy(self, study):
        return self._one("StudyDescription", StudyInstanceUID=study)

    def fieldForPatient(self, field, patient):
        if field != "PatientID":
            refuse(KeyError(f"check that the Patients table has the column {field}"))
        return self._one(field, patient=patient)

    def fieldForStudy(self, field, study):
        if field != "StudyDate":
            refuse(KeyError(f"check that the Studies table has the column {field}"))
        return self._one(field, StudyInstanceUID=study)

    def fileValue(self, file, tag):
        element = pydicom.dcmread(file, stop_before_pixels=True).get(tuple(int(half, 16) for half in tag.split(",")))
        return str(element.value) if element else ""


class ctkDICOMIndexer:
    """ctkDICOMIndexer.h."""

    EXPOSED = "addFile waitForImportFinished"

    def __init__(self):
        self._waiting = []

    def addFile(self, database, path, copy_file):
        self._waiting.append((database, Path(path), copy_file))

    def waitForImportFinished(self):
        for database, path, copy_file in self._waiting:
            stored = database.folder / pydicom.dcmread(path).SOPInstanceUID
            database.index(shutil.copyfile(path, stored) if copy_file else path)

"""Following a cohort: each patient's visits are put in order, segmented, and compared."""

import hashlib
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_schemes import GLIOMA
from SlicerPrepAblation.core.progress import OnProgress, Progress, ignore
from SlicerPrepAblation.core.sequences import Sequence, sequences_to_use
from SlicerPrepAblation.core.threads import map_in_threads
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.dates import with_date
from SlicerPrepAblation.datasets.visits import DatedCase, by_patient, check_one_identity, in_order_of_time
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.models.locations import DEFAULT_MODEL
from SlicerPrepAblation.preprocessing.visit_pair import VisitScans
from SlicerPrepAblation.results.files import now, read_result
from SlicerPrepAblation.results.follow_up import FollowUp, read_follow_up
from SlicerPrepAblation.storage import file_names
from SlicerPrepAblation.storage.digests import digest
from SlicerPrepAblation.storage.output_folder import check_folder, write_files
from SlicerPrepAblation.storage.versions import ALL_CODE, code_digest
from SlicerPrepAblation.workflows.follow.history import History
from SlicerPrepAblation.workflows.follow.masks import Corrections, Visit, corrections_in, folder_in_use
from SlicerPrepAblation.workflows.follow.review import (
    PICTURES,
    PICTURES_FILE,
    VisitOutcome,
    is_intact,
    patient_lock,
    publish,
)
from SlicerPrepAblation.workflows.pools import THIS_PROCESS, Pool
from SlicerPrepAblation.workflows.runner import Failed, Runner, attempt
from SlicerPrepAblation.workflows.segment import CaseOutcome, segment
from SlicerPrepAblation.workflows.segment.case import Request

_OWN_NAMES = (file_names.DECISIONS, file_names.FOLLOW_UP, file_names.REPORT)


def follow(
    cases: list[Case],
    output: Path,
    *,
    model: str | Path = DEFAULT_MODEL,
    card: Path | None = None,
    sequences: Collection[Sequence] = (),
    device: str = "auto",
    results: Collection[Path] = (),
    same_patient: bool = False,
    save_aligned: bool = False,
    pool: Pool = THIS_PROCESS,
    on_progress: OnProgress = ignore,
    on_notice: Callable[[str], None] = ignore,
) -> list[VisitOutcome]:
    """Compare each patient's visits in a folder of `output`. Returns an outcome for each later visit and each failure.

    A visit that fails is left out, and a patient who fails stops no other. `results` are folders of `segment` whose
    corrections are to be used. With `same_patient` the user vouches that DICOM headers which differ are one person's.
    """
    check_folder(output)
    if missing := [folder for folder in results if not folder.is_dir()]:
        raise InputError(f"There is no folder {missing[0]}. Give folders that 'segment' wrote as --results.")
    opened = open_model(model, card)
    request = Request(opened, sequences_to_use(sequences, opened.card.sequences), device, True, True)
    segmenting = partial(segment, model=model, card=card, sequences=sequences, device=device, mask_only=True, pool=pool)
    run = _Run(
        cohort=cases,
        refusals=Runner(on_progress).refusals(cases, request.check),
        segment=partial(segmenting, on_progress=on_progress, on_notice=on_notice),
        corrections=corrections_in(results) | corrections_in([output], ["*/"]),
        same_patient=same_patient,
        save_aligned=save_aligned,
        on_progress=on_progress,
        on_notice=on_notice,
    )
    outcomes: list[VisitOutcome] = []
    for patient, own in by_patient(cases, same_patient=same_patient).items():
        left_out: dict[str, str] = {}
        found = attempt(partial(run.patient, patient, own, output, left_out))
        outcomes += [VisitOutcome(patient, case, None, "failed", cause) for case, cause in left_out.items()]
        if isinstance(found, Failed):
            has_report = attempt(partial(_has_report, output, patient)) is True
            cause = found.cause + " The report in its folder is that of an earlier run." * has_report
            found = [VisitOutcome(patient, "", None, "failed", cause)]
        outcomes += found
    return outcomes


@dataclass(frozen=True)
class _Run:
    """One call of `follow`. `refusals` are the cases whose headers show that they can't be segmented."""

    cohort: list[Case]
    refusals: dict[str, Failed]
    segment: Callable[[list[Case], Path], list[CaseOutcome]]
    corrections: Corrections
    same_patient: bool
    save_aligned: bool
    on_progress: OnProgress
    on_notice: Callable[[str], None]

    def patient(self, name: str, cases: list[Case], output: Path, left_out: dict[str, str]) -> list[VisitOutcome]:
        """Follow one patient. Each visit that can't be used is put into `left_out`, with the cause."""
        folder = output / file_names.folder_name(name)
        if (folder / file_names.RESULT).exists():
            raise InputError(f"its folder, {folder}, holds the result of a case. Choose another --output.")
        if taken := [case.name for case in cases if case.name.casefold() in _OWN_NAMES]:
            raise InputError(f"a visit can't be called '{taken[0]}', as its folder needs that name. Rename it.")
        if not self.same_patient:
            check_one_identity(cases)
        left_out |= {case.name: self.refusals[case.name].cause for case in cases if case.name in self.refusals}
        _check_enough(usable := [case for case in cases if case.name not in left_out], left_out)
        visits, warnings = in_order_of_time(usable, self.cohort)
        for outcome in self.segment([self._as_recorded(visit, folder) for visit in visits], folder):
            if outcome.status == "failed":
                left_out[outcome.case] = outcome.message
            elif outcome.message:
                self.on_notice(f"{outcome.case}: {outcome.message}")
        visits = [visit for visit in visits if visit.case.name not in left_out]
        _check_enough([visit.case for visit in visits], left_out)
        warnings = [*(f"{case} is left out: {cause}" for case, cause in left_out.items()), *warnings]
        with patient_lock(folder):
            outcomes = publish(folder, self._record(name, visits, folder, warnings), self.on_notice)
        for warning in read_follow_up(folder).all_warnings:
            if not warning.startswith(tuple(f"{case} is left out" for case in left_out)):
                self.on_notice(f"{name}: {warning}")
        return outcomes

    def _as_recorded(self, visit: DatedCase, folder: Path) -> Case:
        """Give a case the date for its result to record. A corrected result can't be remade, so it keeps its own."""
        case, date = visit.case, visit.date
        if corrections_in([own := folder / file_names.folder_name(case.name)], [""]):
            recorded = read_result(own).visit
            if (date := recorded.date if recorded else None) != visit.date:
                self.on_notice(f"{case.name} has corrections, so its own result keeps the date {date or 'unknown'}.")
        return replace(case, columns=with_date(case.columns, date))

    def _record(self, name: str, visits: list[DatedCase], folder: Path, warnings: list[str]) -> FollowUp:
        """Compare the visits, unless the patient's folder has a comparison of these very masks."""
        names = {visit.case.name for visit in visits}
        cases = [folder / file_names.folder_name(visit.case.name) for visit in visits]
        used = [
            folder_in_use(c, self.corrections, names - {v.case.name}, self.on_notice)
            for c, v in zip(cases, visits, strict=True)
        ]
        results = list(map(read_result, used))
        masks = [[result.key, result.files[file_names.MASK], result.created, result.warnings] for result in results]
        key = digest([masks, [str(visit.date) for visit in visits], warnings, self.save_aligned, code_digest(ALL_CODE)])
        with suppress(InputError, FileNotFoundError):
            if (earlier := read_follow_up(folder)).key == key and is_intact(folder, earlier):
                return earlier

        def read(at: int) -> tuple[Visit, VisitScans]:
            return (visit := Visit.read(cases[at], used[at])), visit.scans()

        history, ahead = History(self.save_aligned), map_in_threads(read, (0, 1))
        for at, visit in enumerate(visits):
            if at:
                self.on_progress(Progress("Comparing", at - 1, len(visits) - 1, visit.case.name, "Finding changes"))
            history.add(*(ahead.pop(at, None) or read(at)), visit.date)
        files = history.files | {PICTURES_FILE: PICTURES.dump_json(history.pictures)}
        for path in write_files(folder, "follow", files.items()):
            self.on_notice(f"A file that had been edited was kept as {path}.")
        return FollowUp(
            patient=name,
            model=results[-1].model.name,
            regions={key: title for result in results for key, title in result.scheme.region_names.items()},
            is_glioma=results[-1].scheme.includes(GLIOMA),
            repeatability_percent=history.repeatability_percent,
            visits=tuple(history.visits),
            warnings=(*warnings, *history.warnings),
            created=now(),
            key=key,
            files={path: hashlib.sha256(content).hexdigest() for path, content in files.items()},
        )


def _has_report(output: Path, patient: str) -> bool:
    return (output / file_names.folder_name(patient) / file_names.FOLLOW_UP).is_file()


def _check_enough(usable: list[Case], left_out: Collection[str]) -> None:
    """Refuse a patient who has nothing to compare."""
    if len(usable) < 2 and left_out:
        raise InputError("fewer than two of its visits can be used. Mend the causes that are given for the others.")
    if len(usable) < 2:
        raise InputError(
            f"it has only one visit, {usable[0].name}, so there is nothing to compare. Visits of different people are "
            "not joined: they need one DICOM patient (ID, name and birth date), one BIDS subject, or one name in a "
            "table's column 'patient'. For a single visit, use 'segment'."
        )

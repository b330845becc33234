"""Running an ablation experiment, from its design to its scores, masks and report."""

import itertools
import shutil
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from SlicerPrepAblation.core.choices import WAIT_FOR_WORKERS_SECONDS
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.progress import OnProgress, Progress, ignore
from SlicerPrepAblation.core.threads import CORES
from SlicerPrepAblation.datasets.addresses import AddressResolver
from SlicerPrepAblation.datasets.cases import Case, unused_sequences
from SlicerPrepAblation.evaluation.statistics.analysis import analyse
from SlicerPrepAblation.evaluation.statistics.comparison import Comparison
from SlicerPrepAblation.evaluation.statistics.score_table import scores_in_rows
from SlicerPrepAblation.io.tables import table_bytes
from SlicerPrepAblation.models.building import choose_device
from SlicerPrepAblation.preprocessing.recipe import has_step
from SlicerPrepAblation.preprocessing.steps.align import Align
from SlicerPrepAblation.reports.comparison_report import Background, report_files
from SlicerPrepAblation.research.ablation import tabulation, tasks
from SlicerPrepAblation.research.ablation.cohort import Cohort, read_cohort
from SlicerPrepAblation.research.ablation.design import Design
from SlicerPrepAblation.research.ablation.engine import Engine, Failure, Outcome
from SlicerPrepAblation.research.ablation.estimate import Estimate, estimate
from SlicerPrepAblation.research.ablation.headers import check_headers, check_most_are_left, check_trainable
from SlicerPrepAblation.research.ablation.record import CaseRecord, ExperimentRecord
from SlicerPrepAblation.research.ablation.report_text import describe_experiment
from SlicerPrepAblation.research.ablation.runs import Run, list_runs, sequences_needed
from SlicerPrepAblation.research.audit.cohort import Audited
from SlicerPrepAblation.storage.file_names import SCORES, STUDY, folder_name
from SlicerPrepAblation.storage.output_folder import check_folder, workspace, write_files
from SlicerPrepAblation.storage.schema import read_stored
from SlicerPrepAblation.training.labelled_cases import LabelledCase, check_masks, segment_notices
from SlicerPrepAblation.workflows.pools import MAX_DEFAULT_WORKERS, open_pool
from SlicerPrepAblation.workflows.runner import Failed, Runner
from SlicerPrepAblation.workflows.training_stages import Stages, single_threaded


@dataclass(frozen=True)
class ExperimentResult:
    """What an experiment found.

    `failures` are each a case, its arms and the cause. `set_aside` are files in the output that had been edited, under
    their new names. `scores` are the rows of `scores.csv`.
    """

    record: ExperimentRecord
    comparisons: list[Comparison]
    failures: list[tuple[str, str, str]]
    set_aside: list[Path]
    scores: list[dict]

    def rows(self) -> list[dict[str, object]]:
        """Return the comparisons as a table, with a row for each region and arm."""
        return [asdict(row) | {"verdict": str(row.verdict)} for row in self.comparisons]

    def __iter__(self) -> Iterator[dict[str, object]]:
        return iter(self.rows())


def run_experiment(
    design: Design,
    output: Path,
    *,
    work: Path | None = None,
    workers: int | None = None,
    scheduler: str = "",
    device: str = "auto",
    estimate_only: bool = False,
    wait_seconds: float = WAIT_FOR_WORKERS_SECONDS,
    on_warning: Callable[[str], None] = ignore,
    on_estimate: Callable[[Estimate], None] = ignore,
    on_progress: OnProgress = ignore,
) -> ExperimentResult | None:
    """Do whatever of the experiment is not yet in `work` (by default `output/work`), and write its results.

    Tasks run in `workers` local processes, or on the Dask cluster at `scheduler`, which may be without a worker for
    `wait_seconds`. Cases that are bound to fail are told to `on_warning` before anything is trained.
    """
    check_folder(output)
    local_device = choose_device("auto" if scheduler else device).type
    cohort = read_cohort(design, on_progress)
    foreseen = check_headers(design, cohort)
    for (name, cause), arms in foreseen.items():
        on_warning(
            f"{name} will be left out of {'every arm' if len(arms) == len(design.arms) else ', '.join(arms)}: {cause}"
        )
    count = workers or (1 if local_device == "cuda" else min(CORES, MAX_DEFAULT_WORKERS))
    with workspace((work or output / "work").absolute()) as root:
        with open_pool(workers=count, cluster=scheduler, wait_seconds=wait_seconds) as pool:
            stages = Stages(root, Runner(on_progress, pool, (root,), stops_on_shortage=True), is_experiment=True)
            runs, unreadable, doubts = _plan(design, cohort, stages)
            check_trainable(runs, foreseen)
            for name, cause in dict.fromkeys((one.case.name, one.cause) for one in unreadable):
                if (name, cause) not in foreseen:
                    on_warning(f"{name} will be left out of every arm: {cause}")
            for doubt in doubts:
                on_warning(doubt)
            on_progress(Progress("Estimating", 0, 1))
            expected = single_threaded(estimate, runs, root, local_device, pool.count)
            on_estimate(expected)
            if estimate_only:
                return None
            if expected.bytes > (free := shutil.disk_usage(root).free):
                raise InputError(f"The disk has only {free / 1e9:.1f} GB free. Make room, or name another with --work.")
            audited = _audit(runs, stages)
            outcomes = Engine(stages, device).complete(runs) + unreadable
        _check_baseline([one for one in outcomes if one.run.arm == design.baseline_arm.name])
        on_progress(Progress("Writing the report", 0, 1))
        return _write(design, cohort, outcomes, describe_experiment(design, cohort, outcomes, audited, doubts), output)


def _plan(design: Design, cohort: Cohort, stages: Stages) -> tuple[list[Run], list[Failure], list[str]]:
    """Read the cases, and return the runs, each arm's failures on unreadable cases, and warnings about masks."""
    read = partial(tasks.read, sequences_needed(design, cohort))
    own, source = (stages.each("Reading", read, cases) for cases in (cohort.cases, cohort.source))
    for case, one in zip(cohort.source, source, strict=True):
        if isinstance(one, Failed):
            raise InputError(f"{case.name}, in the source: {one.cause}")
    failed = [(case, one.cause) for case, one in zip(cohort.cases, own, strict=True) if isinstance(one, Failed)]
    check_most_are_left({case.name: cause for case, cause in failed}, len(own))
    cases, source_cases = ([one for one in side if isinstance(one, LabelledCase)] for side in (own, source))
    runs = list_runs(design, cohort, cases, source_cases)
    doubts = check_masks(cases) + check_masks(source_cases)
    advice = "To use it, list it with the other inputs under 'sequences'."
    doubts += unused_sequences(cohort.cases, sequences_needed(design, cohort), advice)
    for scheme in dict.fromkeys(run.card.scheme for run in runs if run.optimisation):
        doubts += segment_notices(cases, scheme)
    one_per_seed = {(run.arm, run.seed): run for run in runs}.values()
    return runs, [Failure(run, case, cause) for run in one_per_seed for case, cause in failed], doubts


def _audit(runs: list[Run], stages: Stages) -> list[Audited]:
    """Audit the scans of every case that is scored or pretrained on. A case that fails is passed over."""
    cases = {one.name: one for run in runs for one in (*run.scored, *(run.source.training if run.source else ()))}
    done = stages.do("Auditing", {name: partial(tasks.audit, stages.root, one) for name, one in cases.items()})
    return [volume for volumes in done.values() if not isinstance(volumes, Failed) for volume in volumes]


def _check_baseline(outcomes: list[Outcome | Failure]) -> None:
    failures = {one.case.name: one.cause for one in outcomes if isinstance(one, Failure)}
    if all(one.case.name in failures for one in outcomes):
        raise InputError("The baseline failed on every case. {}: {}".format(*min(failures.items())))


def _extends(record: ExperimentRecord, output: Path) -> bool:
    """Whether the experiment has all the arms and cases of the one whose results are in `output`."""
    if not (output / STUDY).is_file():
        return True
    earlier = read_stored(ExperimentRecord, output / STUDY)
    # A record without methods describes its arms in other words, so only their settings can be compared.
    before, now = (one.arms if earlier.methods else _settings_by_arm(one) for one in (earlier, record))
    return before.items() <= now.items() and earlier.cases.keys() <= record.cases.keys()


def _settings_by_arm(record: ExperimentRecord) -> dict:
    return {arm["name"]: arm | {"against": "", "seeds": 1} for arm in record.stored_arms}


def _write(
    design: Design, cohort: Cohort, outcomes: list[Outcome | Failure], background: Background, output: Path
) -> ExperimentResult:
    baseline, by_case = design.baseline_arm.name, tabulation.first_seeds(outcomes)
    rows = tabulation.score_rows(outcomes, cohort, [arm.name for arm in design.arms], baseline)
    table = scores_in_rows(rows, tabulation.COLUMNS)
    analysis = analyse(table, baseline, design.margin, {arm.name: arm.against for arm in design.arms if arm.against})
    record = ExperimentRecord(
        title=design.title,
        cohort=AddressResolver(output).path_text(design.cohort),
        baseline=baseline,
        aligns=any(has_step(one.run.card.recipe, Align) for one in outcomes),
        margin=design.margin,
        recommendation=analysis.advice.headline,
        notices=tuple(background.notices),
        arms=background.arms,
        design=design.model_dump(mode="json", exclude={"cohort"}),
        cases={case.name: _case_record(case, cohort, by_case.get(case.name, {})) for case in cohort.cases},
        versions=background.versions,
        methods=background.methods,
        divergences=background.divergences,
        label_scheme=next(filter(None, (one.run.card.label_scheme for one in outcomes)), None),
    )
    files = {SCORES: table_bytes(tabulation.COLUMNS, rows), STUDY: record.model_dump_json(indent=2).encode()}
    contents = itertools.chain(_masks(record, by_case), files.items(), report_files(analysis, background).items())
    set_aside = write_files(output, "study", contents, keep_earlier=not _extends(record, output))
    return ExperimentResult(record, analysis.rows, background.failures, set_aside, rows)


def _case_record(case: Case, cohort: Cohort, outcomes: dict[str, Outcome]) -> CaseRecord:
    folder = f"masks/{folder_name(case.name)}"
    labelled = next((outcome.labelled for outcome in outcomes.values()), None)
    scan = labelled.drawn_on if labelled else None
    return CaseRecord(
        patient=case.patient,
        group=cohort.groups[case.name],
        fold=cohort.folds[case.name],
        reference=f"{folder}/reference.nii.gz" if outcomes else None,
        masks={arm: f"{folder}/arm-{folder_name(arm)}.nii.gz" for arm in outcomes},
        scan=scan,
        fingerprint=labelled.scans[scan] if labelled and scan else None,
        not_assessable={arm: one.not_assessable for arm, one in outcomes.items() if one.not_assessable},
    )


def _masks(record: ExperimentRecord, by_case: dict[str, dict[str, Outcome]]) -> Iterator[tuple[str, bytes]]:
    for name, outcomes in by_case.items():
        case = record.cases[name]
        yield str(case.reference), (next(iter(outcomes.values())).example.folder / tasks.REFERENCE).read_bytes()
        yield from ((case.masks[arm], outcome.mask.read_bytes()) for arm, outcome in outcomes.items())

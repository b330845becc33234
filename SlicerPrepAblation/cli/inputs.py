"""The cases, model and workers that a command line names, as workflows take them."""

from argparse import Namespace
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.inputs import find_cases, name_case
from SlicerPrepAblation.models.locations import CARD, bundled_models
from SlicerPrepAblation.storage.atomic import check_absent
from SlicerPrepAblation.workflows.pools import Pool, open_pool
from SlicerPrepAblation.workflows.scan import with_contrast_decided


def cases_from(options: Namespace, console: Console, scheme: LabelScheme | None = None) -> list[Case]:
    """Find the cases that the options of `shared_options.add_input` name. Their masks may be in a custom `scheme`."""
    return with_contrast_decided(_cases_given(options, console, scheme), console.progress)


def pool_from(options: Namespace, default_workers: int = 1) -> AbstractContextManager[Pool]:
    """Open the pool that the options of `shared_options.add_pool` ask for."""
    return open_pool(workers=options.workers or default_workers, cluster=options.cluster, wait_seconds=options.wait)


def _cases_given(options: Namespace, console: Console, scheme: LabelScheme | None) -> list[Case]:
    named = {sequence: address for sequence in Sequence if (address := getattr(options, sequence))}
    for sequence, address in options.image or ():
        if named.setdefault(sequence, address) != address:
            raise InputError(f"Two images are given as the {sequence.name}. Give one.")
    if getattr(options, "demo", False):
        if named or options.input:
            raise InputError("--demo takes the place of an input. Give only one of them.")
        from SlicerPrepAblation.workflows.demo import write_demo_case  # noqa: PLC0415 (slow, and seldom needed)

        return [write_demo_case(options.output)]
    if options.input is None:
        if not named:
            raise InputError("Give an INPUT, or one case's images with --t1, --t1ce, --t2 and --flair.")
        return [replace(name_case(named, options.case), brain=options.brain_mask)]
    cases = find_cases(options.input, getattr(options, "labels", ""), console.progress, scheme)
    if options.only:
        if unknown := [name for name in options.only if name not in {case.name for case in cases}]:
            raise InputError(f"The input has no case '{unknown[0]}'. 'prepablation scan INPUT' lists them.")
        cases = [case for case in cases if case.name in options.only]
    if not (named or options.case or options.brain_mask):
        return cases
    if len(cases) > 1:
        raise InputError(
            f"The input holds {len(cases)} cases, but options such as --case and --t1 are for one. "
            "Save a table with 'prepablation scan INPUT --output cohort.csv', edit it and give that."
        )
    case = name_case(named, options.case, within=cases[0])
    for sequence in named:  # A slip in an option says nothing against the case's earlier result.
        if not case.scans[sequence].address()[0].exists():
            raise InputError(f"{sequence.how_to_name}: there is no such file or folder. Check the path.")
    return [replace(case, brain=options.brain_mask or case.brain)]


def given(options: Namespace, *names: str) -> dict[str, object]:
    """Pick those of the named options that the user gave, so that the others keep the defaults of their settings."""
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def model_named(name_or_path: str) -> str:
    """Return the value of --model, unless it could mean both a bundled model and a folder."""
    if name_or_path in bundled_models() and (Path(name_or_path) / CARD).is_file():
        raise InputError(
            f"'{name_or_path}' is both a bundled model and a model folder here. "
            f"Write ./{name_or_path} for the folder, or run from elsewhere for the bundled one."
        )
    return name_or_path


def check_new_table(path: Path | None) -> None:
    """Refuse, before any work, an --output that can't become a new CSV file."""
    if path:
        check_absent(path)
        if path.suffix.lower() != ".csv":
            raise InputError("The table is written as CSV. Give an --output that ends in .csv.")

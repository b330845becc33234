"""The `review` command."""

import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import asdict
from functools import partial
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.inputs import given, model_named
from SlicerPrepAblation.cli.shared_options import add_action, add_device, add_json, add_labels, add_segments
from SlicerPrepAblation.cli.summary import show_comparisons, show_report
from SlicerPrepAblation.core.choices import DEFAULT_AGREEMENT
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.research.reader_study.builder import ReviewRequest
from SlicerPrepAblation.research.reader_study.cohort import accepted_masks, write_cohort
from SlicerPrepAblation.research.reader_study.create import create_queue, create_study
from SlicerPrepAblation.research.reader_study.key import Responses
from SlicerPrepAblation.research.reader_study.packet import QUEUE_SHARE
from SlicerPrepAblation.research.reader_study.sources import Source, custom_scheme_of
from SlicerPrepAblation.storage.schema import validated
from SlicerPrepAblation.workflows.mask_folders import scheme_in


def add_arguments(parser: ArgumentParser) -> None:
    action = partial(add_action, parser.add_subparsers(dest="action", required=True, metavar="ACTION"))

    create = action("create", "Create a blinded reading study from any mix of automatic and manual masks.")
    _add_masks(create)
    create.add_argument("--share", type=Path, required=True, metavar="DIR", help="the raters' folder to create")
    create.add_argument(
        "--rater", action="append", required=True, metavar="NAME", help="who will rate; repeat it for each"
    )

    queue = action("queue", "Queue the cases on which two sources' masks disagree, the worst first.")
    _add_masks(queue)
    queue.add_argument("--share", type=Path, metavar="DIR", help="the raters' folder (default: 'raters' in --output)")
    queue.add_argument(
        "--rater", action="append", metavar="NAME", help="who will review; repeat it for each (default: reviewer)"
    )
    queue.add_argument(
        "--region", help="the region to compare them in, such as WT (default: TC for gliomas, else the first)"
    )
    queue.add_argument(
        "--below", type=float, default=DEFAULT_AGREEMENT, metavar="DICE", help="queue under this (default: %(default)s)"
    )

    _add_responses(action("summary", "Unblind the ratings or count the causes, and write a report."))

    cohort = action("cohort", "Write the accepted and corrected masks as a cohort.")
    _add_responses(cohort)
    cohort.add_argument("--output", type=Path, required=True, metavar="DIR", help="the folder to create")

    retrain = action("retrain", "Fine-tune a model on them, and compare before and after. Run it again to resume.")
    _add_responses(retrain)
    retrain.add_argument("--from", dest="start", required=True, metavar="MODEL", help="fine-tune this model")
    retrain.add_argument("--layers", choices=["all", "last"], default="all", help="what may change (default: all)")
    retrain.add_argument("--steps", type=int, help="the budget in optimisation steps (default: as for 'train --from')")
    retrain.add_argument("--seed", type=int, default=0, help="the random seed of the training")
    retrain.add_argument(
        "--hold-out",
        action="append",
        default=[],
        metavar="PATIENT",
        help="judge on this patient; may be repeated (default: a third of them, by lot)",
    )
    add_device(retrain)


def _add_masks(parser: ArgumentParser) -> None:
    parser.add_argument("cohort", type=Path, metavar="COHORT", help="the cases; any reference masks give the Dice")
    for kind, what in (
        ("automatic", "a model, the output of 'segment', STUDY_FOLDER#ARM, or masks as for --manual"),
        ("manual", "a cohort with masks, such as COHORT, or a folder of masks that are named after the cases"),
    ):
        parser.add_argument(
            f"--{kind}",
            dest="sources",
            action="append",
            default=[],
            type=partial(_source, kind),
            metavar="NAME=MASKS",
            help=f"a source of {kind} masks: {what}; may be repeated",
        )
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="the key's folder to create")
    parser.add_argument("--no-align", action="store_true", help="leave the sequences where their headers put them")
    add_labels(parser)
    add_segments(parser)
    add_device(parser)
    add_json(parser)


def _add_responses(parser: ArgumentParser) -> None:
    parser.add_argument("key", type=Path, metavar="DIR", help="the key's folder: the --output of 'create' or 'queue'")
    parser.add_argument(
        "--share",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="the raters' folder, if it was moved; repeat it for each copy that came back",
    )
    add_json(parser)


def _source(kind: str, text: str) -> tuple[str, str, str]:
    name, _, address = text.partition("=")
    if not (name.strip() and address):
        raise ArgumentTypeError("give a name, '=' and where the masks are, such as ours=results")
    return name.strip(), kind, address


def run(options: Namespace, console: Console) -> tuple[int, int]:
    if options.action in ("create", "queue"):
        return _create(options, console)
    action = {"summary": _summarise, "cohort": _collect, "retrain": _retrain}[options.action]
    action(Responses.read(options.key, options.share), options, console)
    return 1, 0


def _create(options: Namespace, console: Console) -> tuple[int, int]:
    sources = [Source(name, kind, model_named(address)) for name, kind, address in options.sources]
    scheme = scheme_in(options.segments) if options.segments else custom_scheme_of(sources)
    request = ReviewRequest(
        find_cases(options.cohort, options.labels, console.progress, scheme),
        sources,
        [name.strip() for name in options.rater or ["reviewer"]],
        options.output,
        options.share or options.output / QUEUE_SHARE,
        labels=options.labels,
        align=not options.no_align,
        device=options.device,
        on_progress=console.progress,
    )
    if options.action == "create":
        created = create_study(request)
    else:
        created = create_queue(request, options.region, options.below)
    key = created.key
    for notice in key.notices[: len(key.notices) - len(created.failures)]:
        console.warn(notice)
    for failure in created.failures:
        console.error(failure)
    if options.json:
        counts = {"cases": len(key.cases), "items": len(key.items), "notices": key.notices}
        console.json([{"folder": request.output, "share": request.share} | counts])
    if key.queue:
        if not options.json:
            rows = [[case, f"{key.queue.agreement[case]:.3f}"] for case in key.items.values()]
            console.table(["case", f"{key.queue.region} Dice between the masks"], rows)
        console.tell(f"Queued {len(key.items)} of {len(key.queue.agreement)} cases.")
    else:
        console.tell(f"{len(key.items)} masks of {len(key.cases)} cases. Keep {request.output} from the raters.")
    if key.items:
        console.tell(f"Raters open {request.share} in Slicer's module PrepAblation Review.")
    return 1, len(created.failures)


def _summarise(responses: Responses, options: Namespace, console: Console) -> None:
    from SlicerPrepAblation.research.reader_study.summary import summarise_review  # noqa: PLC0415 (needs matplotlib)

    summary = summarise_review(responses)
    for notice in summary.notices:
        console.warn(notice)
    if options.json:
        console.json(
            [{"folder": summary.folder, "headlines": summary.headlines, "notices": summary.notices} | summary.tables]
        )
    else:
        console.lines(summary.headlines)
    show_report(summary.folder, summary.set_aside, console)


def _collect(responses: Responses, options: Namespace, console: Console) -> None:
    chosen = accepted_masks(responses)
    table = write_cohort(responses, chosen, options.output, on_progress=console.progress)
    rows = [{"case": case, "mask_origin": one.origin, "mask_source": one.source} for case, one in chosen.items()]
    if options.json:
        console.json(rows)
    else:
        console.table(["case", "mask", "source"], (row.values() for row in rows))
    console.tell(f"Saved {table}, with {len(chosen)} of the {len(responses.key.cases)} cases.")


def _retrain(responses: Responses, options: Namespace, console: Console) -> None:
    from SlicerPrepAblation.research.reader_study.retrain import retrain  # noqa: PLC0415 (needs torch)
    from SlicerPrepAblation.training.settings import Settings  # noqa: PLC0415

    content = {
        "start": {"model": model_named(options.start), "layers": options.layers},
        "optimisation": given(options, "seed", "steps"),
    }
    done = retrain(
        responses,
        validated(Settings, content, "An option"),
        held_out=options.hold_out,
        device=options.device,
        command=shlex.join(["prepablation", "review", "retrain", "--from", Path(options.start).name]),
        on_notice=console.warn,
        on_progress=console.progress,
    )
    if options.json:
        console.json([{name: value for name, value in asdict(done).items() if name != "set_aside"}])
    else:
        show_comparisons(done.comparisons, False, console)
    for notice in done.notices:
        console.note(notice)
    console.tell(done.headline)
    show_report(done.folder, done.set_aside, console)
    console.tell(f"To adopt it: prepablation segment INPUT --model {shlex.quote(str(done.model.resolve()))}")

import shlex
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.options import model_named
from SlicerPrepAblation.cli.summary import show_comparisons, show_report
from SlicerPrepAblation.core.schema import validated
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.research.reader_study.cohort import accepted_masks, write_cohort
from SlicerPrepAblation.research.reader_study.create import create_study
from SlicerPrepAblation.research.reader_study.gathering import Request
from SlicerPrepAblation.research.reader_study.packet import QUEUE_SHARE
from SlicerPrepAblation.research.reader_study.queue import create_queue
from SlicerPrepAblation.research.reader_study.returns import Returns
from SlicerPrepAblation.research.reader_study.sources import Source


def run(options: Namespace, console: Console) -> tuple[int, int]:
    if options.action in ("create", "queue"):
        return _create(options, console)
    action = {"summary": _summarise, "cohort": _collect, "retrain": _retrain}[options.action]
    action(Returns.read(options.key, options.share), options, console)
    return 1, 0


def _create(options: Namespace, console: Console) -> tuple[int, int]:
    request = Request(
        find_cases(options.cohort, options.labels, console.progress),
        [Source(name, kind, model_named(address)) for name, kind, address in options.sources],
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
        console.tell(f"Error: {failure}")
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


def _summarise(returns: Returns, options: Namespace, console: Console) -> None:
    from SlicerPrepAblation.research.reader_study.summary import summarise_review  # noqa: PLC0415 (needs matplotlib)

    summary = summarise_review(returns)
    for notice in summary.notices:
        console.warn(notice)
    if options.json:
        console.json(
            [{"folder": summary.folder, "headlines": summary.headlines, "notices": summary.notices} | summary.tables]
        )
    else:
        console.lines(summary.headlines)
    show_report(summary.folder, summary.set_aside, console)


def _collect(returns: Returns, options: Namespace, console: Console) -> None:
    chosen = accepted_masks(returns)
    table = write_cohort(returns, chosen, options.output, on_progress=console.progress)
    rows = [{"case": case, "mask_origin": one.origin, "mask_source": one.source} for case, one in chosen.items()]
    if options.json:
        console.json(rows)
    else:
        console.table(["case", "mask", "source"], (row.values() for row in rows))
    console.tell(f"Saved {table}, with {len(chosen)} of the {len(returns.key.cases)} cases.")


def _retrain(returns: Returns, options: Namespace, console: Console) -> None:
    from SlicerPrepAblation.research.reader_study.retrain import retrain  # noqa: PLC0415 (needs torch)
    from SlicerPrepAblation.training.settings import Settings  # noqa: PLC0415

    content = {
        "start": {"model": model_named(options.start), "layers": options.layers},
        "optimisation": {"seed": options.seed} | ({} if options.steps is None else {"steps": options.steps}),
    }
    done = retrain(
        returns,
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
    for line in (*(f"Note: {notice}" for notice in done.notices), done.headline):
        console.tell(line)
    show_report(done.folder, done.set_aside, console)
    console.tell(f"To adopt it: prepablation segment INPUT --model {shlex.quote(str(done.model.resolve()))}")

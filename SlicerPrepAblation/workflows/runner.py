"""The one loop over cases, which every command that works case by case runs through.

A command gives the runner a function of one case. The runner checks all headers first, reports progress, keeps a
failed case from stopping the others, and runs the function in this process or on a pool of workers:

    products = Runner(on_progress).each("Measuring", measure_case, cases, check=check_headers)

A function that keeps its products in a `storage.case_folders.CaseFolders` also resumes where a run was stopped.
"""

import gc
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, Protocol, TypeVar

from SlicerPrepAblation.core.errors import InputError, cause_of, raise_shortage
from SlicerPrepAblation.core.progress import OnProgress, Progress, ignore
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.workflows.pools import THIS_PROCESS, Key, Pool, Product, Products, Tasks

# Images that a finished case leaves in a reference cycle, as an error does, are few objects and much memory. Python
# counts only objects, so the runner collects garbage between tasks, for up to this share of the time.
COLLECTING_TIME_SHARE = 0.02


class Named(Protocol):
    """A case, or anything else that users know by a name of its own."""

    @property
    def name(self) -> str: ...


Item = TypeVar("Item", bound=Named)


@dataclass(frozen=True)
class Failed:
    """Takes the place of the product of a task that failed. `cause` is written for the user."""

    cause: str


@dataclass(frozen=True)
class Outcome:
    """What became of a case in a command that writes a folder for each.

    The status `kept` means that an earlier run's folder stands. `message` is the cause of failure, or warnings.
    """

    case: str
    status: Literal["done", "kept", "failed"]
    message: str = ""
    folder: Path | None = None


def attempt(task: Callable[[], Product], *, stops_on_shortage: bool = False) -> Product | Failed:
    """Run a task, and return its failure instead of raising it. What would fail every task is still raised."""
    try:
        return task()
    except Exception as error:
        if stops_on_shortage:
            if isinstance(error, OSError):
                raise
            raise_shortage(error)
        return Failed(cause_of(error))


@dataclass(frozen=True)
class Runner:
    """Runs tasks on a pool, and reports their progress.

    Attributes:
        shared: Folders that workers in other processes must see, such as the output.
        stops_on_shortage: Lack of memory and errors of the system stop the run instead of failing one case. This is
            for results that are pooled over cases, which must not depend on the machine.
    """

    on_progress: OnProgress = ignore
    pool: Pool = THIS_PROCESS
    shared: tuple[Path, ...] = ()
    stops_on_shortage: bool = False

    def each(
        self,
        title: str,
        work: Callable[[Item], Product],
        cases: Iterable[Item],
        *,
        check: Callable[[Item], object] | None = None,
        on_done: Callable[[str, Product | Failed], None] = lambda _name, _product: None,
    ) -> dict[str, Product | Failed]:
        """Do `work` for every case, and return the products by name, in the order of `cases`.

        Before any work, `check` sees every case in this process, and a case for which it raises fails at once.
        `on_done` is told of each case as it ends.
        """
        named = {case.name: case for case in cases}
        products: dict[str, Product | Failed] = {}
        for name, refusal in self.refusals(named.values(), check).items() if check else ():
            products[name] = refusal
            on_done(name, refusal)
        tasks = {name: self._guarded(partial(work, case), case) for name, case in named.items() if name not in products}
        with closing(self._done(title, tasks, str)) as done:
            for name, product in done:
                products[name] = product
                on_done(name, product)
        return {name: products[name] for name in named}

    def refusals(self, cases: Iterable[Item], check: Callable[[Item], object]) -> dict[str, Failed]:
        """Run a quick check of every case in this process, and return the failures by name."""
        checked = self.here().each("Checking", check, cases)
        return {name: one for name, one in checked.items() if isinstance(one, Failed)}

    def all(self, title: str, work: Callable[[Item], Product], cases: Iterable[Item]) -> dict[str, Product]:
        """As `each`, for work that needs every case: the first failure is raised, with its case's name."""

        def stop_if_failed(name: str, product: Product | Failed) -> None:
            if isinstance(product, Failed):
                raise InputError(f"{name}: {product.cause}")

        products = replace(self, stops_on_shortage=True).each(title, work, cases, on_done=stop_if_failed)
        return {name: product for name, product in products.items() if not isinstance(product, Failed)}

    def do(self, title: str, tasks: Tasks[Key, Product]) -> dict[Key, Product | Failed]:
        """Run tasks that are not one for each case, such as trainings, and return their products in order."""
        products = dict(self._done(title, {key: self._guarded(task) for key, task in tasks.items()}, lambda _: ""))
        return {key: products[key] for key in tasks}

    def here(self, threads: int = 1) -> "Runner":
        """Return a runner that works in this process, on up to `threads` tasks at once."""
        return replace(self, pool=Pool(threads))

    def _guarded(self, task: Callable[[], Product], case: object = None) -> Callable[[], Product | Failed]:
        """Wrap a task so that it returns its failure, and so that a worker first checks that it sees the files."""
        isolated: Callable[[], Product | Failed] = partial(attempt, task, stops_on_shortage=self.stops_on_shortage)
        if self.pool.executor is None:
            return isolated
        scans = [source.address()[0] for source in case.scans.values()] if isinstance(case, Case) else []
        return partial(_if_visible, [path for path in (*self.shared, *scans) if path.exists()], isolated)

    def _done(self, title: str, tasks: Tasks[Key, Product], name: Callable[[Key], str]) -> Products[Key, Product]:
        """Yield products as they come. Progress follows the oldest task that is still running."""
        running: dict[Key, tuple[str, str, float]] = {}
        done, collection_due = 0, time.monotonic() + 1

        def on_stage(key: Key, stage: str, share_done: float) -> None:
            running[key] = (name(key), stage, share_done)
            if key == next(iter(running)):
                self.on_progress(Progress(title, done, len(tasks), *running[key]))

        if tasks and self.pool.executor:
            self.on_progress(Progress(title, 0, len(tasks)))
        with closing(self.pool.results(tasks, on_stage)) as results:
            for key, product in results:
                done += 1
                running.pop(key, None)
                yield key, product
                if done < len(tasks) and (started := time.monotonic()) > collection_due:
                    gc.collect()
                    collection_due = started + (time.monotonic() - started) / COLLECTING_TIME_SHARE
                if running or self.pool.executor or done == len(tasks):
                    self.on_progress(Progress(title, done, len(tasks), *next(iter(running.values()), ())))


def _if_visible(paths: Collection[Path], task: Callable[[], Product]) -> Product:
    """Stop the run if a worker lacks a file that this machine has, which is no fault of the case."""
    if not all(path.exists() for path in paths):
        raise InputError(
            "A worker doesn't see the scans or the output. All workers need both under the same paths as here, "
            "and any zip or tar file has to be unpacked first."
        )
    return task()

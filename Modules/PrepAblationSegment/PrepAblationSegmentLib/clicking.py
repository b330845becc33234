"""Having the worker answer clicks on a mask in the scene. No widgets, so scripts can use it too."""

import json
import tempfile
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from slicer.i18n import tr as _

from PrepAblationSegmentLib import saving
from PrepAblationSegmentLib.click_history import ClickHistory, clicks_of, unpainted_labels
from PrepAblationSegmentLib.scene_result import STATE, SceneResult, check_folder, results_of
from SlicerPrepAblation.bridge import installation, nodes, scene, scene_studies, schemes, segments, tasks
from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.bridge.tasks import Task
from SlicerPrepAblation.core.clicks import BACKGROUND, MAX_CLICKS, Click, clicks_along
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.io.click_exchange import Question, read_answer, write_question
from SlicerPrepAblation.models.click_files import has_click_network
from SlicerPrepAblation.storage import file_names

# Each is told a text for the user, which may be empty, and whether that is a problem.
listeners: list[Callable[[str, bool], None]] = []
_targets: dict[Node, "Target"] = {}
_queue: deque[Task[str]] = deque()
_running: list[tasks.RunningTask] = []


class Target:
    """A segmentation that takes clicks, with the result whose aligned scans the click network sees."""

    def __init__(self, node: Node, result: SceneResult) -> None:
        self.node, self.result = node, result
        self.history = ClickHistory(node, self.mask)
        if node is not result.node and not clicks_of(node):  # From now on, its edits by hand can be told.
            self.history.record(mask := self.mask(), [], mask.labels)

    def mask(self) -> Mask:
        """The node's mask on the result's grid."""
        return segments.mask_of(self.node, self.result.reference, schemes.editable(self.result.scheme))

    def key_of(self, segment_id: str) -> str:
        """The key of the scheme's segment that one of the node's counts as."""
        if segment := segments.segments_by_id(self.node, schemes.editable(self.result.scheme)).get(segment_id):
            return segment.key
        names = " or ".join(segment.key for segment in self.result.scheme.segments)
        raise InputError(_("Choose a segment that is named {names}, or rename this one.").format(names=names))

    def prepare(self) -> Task[str]:
        """Have the worker read the scans, so that the first click is as quick as the others."""
        with tempfile.TemporaryDirectory(prefix="prepablation-") as folder:
            return (yield from self._ask(Path(folder)))

    def correct(self, stroke: Sequence[Sequence[float]], key: str, before_change: Callable[[], None]) -> Task[str]:
        """Redo the mask around a stroke of one or more points (RAS, as shown) that says the segment `key` is there.

        `before_change` is called just before the node changes, to save the state for Undo.
        """
        self.result.restore_reference()
        grid, mask = self.result.patient_grid, self.mask()
        if key not in (BACKGROUND, *(segment.key for segment in mask.scheme.segments)):
            raise InputError(_("'{key}' is not a segment of this mask.").format(key=key))
        positions = grid.positions_mm([nodes.index_at(self.result.reference, point) for point in stroke])
        if not (new := clicks_along(positions, key, Mask(mask.labels, grid, mask.scheme))):
            raise InputError(_("That point lies outside the scan. Click inside it."))
        while True:
            self.history.follow(mask)
            earlier, unpainted = clicks_of(self.node), self._unpainted(mask)
            if len(clicks := [*earlier, *new]) > MAX_CLICKS:
                raise InputError(_("A mask takes at most {count} clicks. Go on by hand.").format(count=MAX_CLICKS))
            question = Question(Mask(mask.labels, grid, mask.scheme), clicks, len(earlier), mask.labels != unpainted)
            edits = self.history.edits
            with tempfile.TemporaryDirectory(prefix="prepablation-") as folder:
                write_question(question, Path(folder))
                notice = yield from self._ask(Path(folder))
                labels = read_answer(Path(folder))
            if not scene.is_present(self.node):
                return ""
            if edits == self.history.edits:
                break
            mask = self.mask()  # It was edited meanwhile, so the answer is for a mask that is gone.

        changed = labels != mask.labels
        if not changed.any():
            return notice or _("Nothing changed: the mask there is as you said already.")
        before_change()
        segments.relabel(self.node, self.result.reference, mask, labels)
        np.copyto(unpainted, labels, where=changed)
        is_on_own_grid = self.node is self.result.node
        self.history.record(Mask(labels, grid, mask.scheme) if is_on_own_grid else self.mask(), clicks, unpainted)
        return notice

    def take_saved_clicks(self) -> None:
        """Go back to the clicks of the latest saved mask, which the node has just been given."""
        if not self.history.follow(mask := self.mask()):
            correction = json.loads((self.result.saved_folder / file_names.RESULT).read_bytes()).get("correction") or {}
            self.history.record(mask, [Click(**click) for click in correction.get("clicks", ())], None)

    def _unpainted(self, mask: Mask) -> np.ndarray:
        """The labels without the edits by hand. Whoever has erased the whole mask starts afresh."""
        if not mask.labels.any():
            return mask.labels.copy()
        if (stored := unpainted_labels(self.node, mask.labels.shape)) is not None:
            return stored
        return self.result.labels_in(file_names.MASK) if self.node is self.result.node else mask.labels.copy()

    def _ask(self, exchange: Path) -> Task[str]:
        folder = check_folder(self.result.folder)
        installation.install_for("correct")
        yield from saving.documents_written()  # That leaves the warm worker free.
        # A model may have gained its click network since the result was made.
        models = [one for one in self.result.origin.command if one.startswith("--model=")]
        own = [one for one in models if has_click_network(Path(one.partition("=")[2]))]
        job = yield from tasks.command(["correct", str(folder), f"--exchange={exchange}", *own])
        job.rows()
        return " ".join(job.texts("warning"))


def target_of(node: Node) -> Target:
    """The target for a segmentation: a result's own mask, or any other mask of a study that has a result."""
    if node is None:
        raise InputError(_("Choose a segmentation to correct."))
    for gone in [one for one, target in _targets.items() if not all(map(scene.is_present, (one, target.result.node)))]:
        _targets.pop(gone).history.release()
    results = [SceneResult(node)] if node.GetAttribute(STATE) else results_of(scene_studies.study_of(node).item)
    if not results:
        raise InputError(
            _(
                "Clicks need this study's aligned scans. Segment it once in PrepAblation Segment, and then choose this"
                " mask again."
            )
        )
    result = max(results, key=lambda one: sum(map(bool, segments.segments_by_id(node, one.scheme).values())))
    if node not in _targets:
        _targets[node] = Target(node, result)
    _targets[node].result = result
    return _targets[node]


def start(task: Task[str]) -> None:
    """Run a task of a `Target` in the background, after those that were started before it."""
    _queue.append(task)
    if not _running:
        _running.append(tasks.RunningTask(_work_off(), lambda _lines: None))
        _running[0].step()


def cancel() -> None:
    """Drop the clicks that have not been answered."""
    _queue.clear()
    for running in list(_running):
        running.cancel()


def tell(text: str, *, is_problem: bool = False) -> None:
    """Show a text wherever clicks are controlled."""
    for listener in list(listeners):
        listener(text, is_problem)


def _work_off() -> Task[None]:
    try:
        while _queue:
            try:
                tell((yield from _queue.popleft()))
            except (InputError, OSError) as error:
                _queue.clear()
                tell(str(error), is_problem=True)
    finally:
        _queue.clear()
        _running.clear()

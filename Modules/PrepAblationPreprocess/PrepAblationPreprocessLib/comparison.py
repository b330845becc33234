"""A preprocessed case in the views: before and after, with its bias field, brain mask and histograms."""

from pathlib import Path

import numpy as np
import slicer
from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import charts, controls, hierarchy, nodes, views
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.bridge.scene import Node, is_present
from SlicerPrepAblation.storage import file_names

_KINDS = {"After": file_names.processed, "Before": file_names.before, "Bias field": file_names.bias_field}
HISTOGRAM_EDGES = np.linspace(-4, 6, 101)


class Comparison:
    """The controls that flip through a preprocessed case. Each volume is loaded when it is asked for."""

    def __init__(self, runner: JobRunner) -> None:
        self._sequence = controls.combo_box("shown_sequence", _("The sequence in the views"))
        self._kind = controls.combo_box(
            "shown_kind", _("Before is the scan in the same place, with its own intensities")
        )
        self._outline = controls.check_box(
            _("Brain mask"), "show_brain", _("Show the brain mask's outline"), checked=True
        )
        self._summary = controls.text_label("summary")
        histograms = runner.button(_("Histograms"), "histograms", _("Plot this sequence before and after"), self._plot)
        for signal in (self._sequence.activated, self._kind.activated, self._outline.clicked):
            runner.on(signal, self._show)
        self.widget, layout = controls.form()
        layout.addRow(_("Show:"), controls.row(self._sequence, self._kind))
        layout.addRow(controls.row(self._outline, histograms))
        layout.addRow(self._summary)
        self._folder, self._case, self._parent = Path(), "", 0
        self._loaded: dict[str, Node] = {}

    def present(self, outcome: dict, study: int) -> None:
        """Show the outcome of `preprocess`, with its nodes under the item `study`."""
        self._folder, self._case, self._parent, self._loaded = (
            Path(outcome["folder"]),
            hierarchy.node_prefix(study),
            study,
            {},
        )
        controls.fill(self._sequence, [(name.upper(), name) for name in outcome["channels"]], outcome["reference"])
        kinds = [kind for kind, name in _KINDS.items() if (self._folder / name(outcome["reference"])).exists()]
        controls.fill(self._kind, [(kind, kind) for kind in kinds])
        self._outline.setVisible((self._folder / file_names.BRAIN_MASK).exists())
        times = ", ".join(f"{step['step']} {step['seconds']:.1f} s" for step in outcome["steps"])
        self._summary.setText(_("{times}.\nThe files are in {folder}").format(times=times, folder=self._folder))
        self._show(reset=True)

    def _node(self, file: str, name: str, reference: Node = None) -> Node:
        if not is_present(self._loaded.get(file)):
            path, name = self._folder / file, f"{self._case} {name}"
            self._loaded[file] = (
                nodes.load_outline(path, name, reference, nodes.BRAIN_COLOUR)
                if reference
                else nodes.load_volume(path, name)
            )
            hierarchy.file_under(self._parent, [self._loaded[file]])
        return self._loaded[file]

    def _volume(self, kind: str) -> Node:
        sequence = controls.chosen_key(self._sequence)
        return self._node(_KINDS[kind](sequence), f"{sequence.upper()} {kind.lower()}")

    def _show(self, *, reset: bool = False) -> None:
        kind = controls.chosen_key(self._kind)
        volume = self._volume(kind)
        if kind == "Bias field":
            volume.GetDisplayNode().SetAndObserveColorNodeID("vtkMRMLColorTableNodeRainbow")
            nodes.set_window(volume, 0.7, 1.3)
        has_outline = self._outline.isChecked() and (self._folder / file_names.BRAIN_MASK).exists()
        views.show(volume, [self._node(file_names.BRAIN_MASK, "brain", volume)] if has_outline else [], reset=reset)

    def _plot(self) -> None:
        """Plot histograms of before and after, both in standard deviations so that their shapes can be compared."""
        before, after = (slicer.util.arrayFromVolume(self._volume(kind)) for kind in ("Before", "After"))
        inside, series = (before != 0) & (after != 0), {}
        for name, values in (("Before", before[inside]), ("After", after[inside])):
            density, _edges = np.histogram((values - values.mean()) / values.std(), HISTOGRAM_EDGES, density=True)
            series[name] = {"x": ((HISTOGRAM_EDGES[1:] + HISTOGRAM_EDGES[:-1]) / 2).tolist(), "y": density.tolist()}
        title = f"{self._case} {controls.chosen_key(self._sequence).upper()}"
        charts.show_chart(
            charts.new_chart(title, _("Standard deviations from the mean"), _("Density"), series, lines=True)
        )

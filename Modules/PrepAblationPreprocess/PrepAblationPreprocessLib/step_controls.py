"""A check box for each step, with its parameters, in an order that every recipe allows."""

from collections.abc import Callable
from typing import NamedTuple

from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import controls
from SlicerPrepAblation.bridge.controls import Widget
from SlicerPrepAblation.bridge.file_chooser import FileChooser, fitting_cohort_chooser
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.core.choices import DEFAULT_RECIPE, RECIPES


class Number(NamedTuple):
    """A step's numeric parameter. It is a whole number if its default is one, and several if that is a tuple."""

    parameter: str
    tool_tip: str
    default: float | tuple[int, ...]
    limits: tuple[float, float]
    unit: str = ""


class Option(NamedTuple):
    """A step's parameter that takes one of a few values."""

    parameter: str
    tool_tip: str
    values: tuple[str, ...]


_SIZE = _("Voxels from right to left, from front to back, and upwards")
STEPS: dict[str, tuple[str, str, list[Number | Option]]] = {
    "unpad": (_("Remove zero-padding"), _("Give each scan its true voxel size, by cropping its empty k-space"), []),
    "align": (_("Align"), _("Register each sequence rigidly to the T1CE, else the FLAIR"), []),
    "atlas": (
        _("Register to an atlas"),
        _("Give every patient the same pose, size or shape"),
        [
            Option(
                "transform",
                _("What may change: the pose, the size too, or the shape too"),
                ("rigid", "affine", "deformable"),
            )
        ],
    ),
    "resample": (
        _("Resample"),
        _("One voxel size for all"),
        [Number("spacing_mm", _("The voxel size"), 1.0, (0.25, 8), " mm")],
    ),
    "resize": (_("Resize"), _("One image size for all"), [Number("size", _SIZE, (240, 240, 155), (16, 768))]),
    "n4": (
        _("Remove the bias field"),
        "N4 correction of slow changes in brightness",
        [
            Number("levels", _("Each level doubles the field's detail"), 4, (1, 5), " levels"),
            Option("within", _("Fit it in all that is not blank, or within Otsu's threshold"), ("tissue", "otsu")),
        ],
    ),
    "susan": (
        _("Reduce noise"),
        "SUSAN smoothing, which keeps edges",
        [
            Number("threshold", _("Larger differences, in the scan's own units, are kept as edges"), 80.0, (0.01, 1e5)),
            Number("sigma", _("How far it smooths"), 0.5, (0.2, 5), " voxels"),
        ],
    ),
    "strip": (_("Strip the skull"), _("Blank all but the brain, and crop to it"), []),
    "crop": (
        _("Crop"),
        _("A fixed number of voxels around the brain"),
        [Number("size", _SIZE, (128, 128, 128), (16, 768))],
    ),
    "histogram": (_("Match histograms"), _("Nyul's landmarks, fitted on a cohort's training patients"), []),
    "coarsen": (
        _("Coarsen"),
        _("Fewer and larger voxels, each the mean of a block"),
        [Number("block", _SIZE, (2, 2, 2), (1, 8))],
    ),
    "zscore": ("Z-score", _("Mean 0 and standard deviation 1 for each sequence"), []),
}
_ATLAS_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".mha")


class StepControls:
    """The steps and their parameters, under a list of named recipes that tick them."""

    def __init__(self, runner: JobRunner, kept: Parameters, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._preset = controls.combo_box("recipe", _("Start from one of the eight recipes"))
        self.atlas = FileChooser(
            runner, "atlas_file", _("Another atlas, such as SRI24"), "ICBM152…", _ATLAS_SUFFIXES, on_change
        )
        self.cohort = fitting_cohort_chooser(runner, on_change)
        self.widget, layout = controls.form()
        layout.addRow(_("Recipe:"), self._preset)
        self._boxes: dict[str, Widget] = {}
        self._rows: dict[str, Widget] = {}
        self._editors: dict[tuple[str, str], list[Widget]] = {}
        for step, (text, tool_tip, parameters) in STEPS.items():
            self._boxes[step] = controls.check_box(text, f"step_{step}", tool_tip)
            runner.on(self._boxes[step].clicked, on_change)
            kept.keep_check(self._boxes[step])
            self._editors |= {(step, one.parameter): _editors(step, one, kept) for one in parameters}
            chooser = {"atlas": [self.atlas.widget], "histogram": [self.cohort.widget]}.get(step, [])
            self._rows[step] = controls.row(
                *(w for one in parameters for w in self._editors[step, one.parameter]), *chooser
            )
            layout.addRow(self._boxes[step], self._rows[step])
        runner.on(self._preset.activated, self._on_preset_chosen)
        self._preset.activated.connect(kept.store)
        self._tick(DEFAULT_RECIPE)

    @property
    def steps(self) -> list[str]:
        return [step for step, box in self._boxes.items() if box.isChecked()]

    def recipe(self) -> list[dict]:
        """The ticked steps with their parameters, as a recipe file has them."""
        recipe = [
            {"step": step} | {one.parameter: self._value(step, one) for one in STEPS[step][2]} for step in self.steps
        ]
        own_atlas = {"file": str(self.atlas.path)} if self.atlas.path else {}
        return [step | own_atlas if step["step"] == "atlas" else step for step in recipe]

    def _value(self, step: str, parameter: Number | Option) -> object:
        editors = self._editors[step, parameter.parameter]
        if isinstance(parameter, Option):
            return controls.chosen_key(editors[0])
        if isinstance(parameter.default, tuple):
            return [round(editor.property("value")) for editor in editors]
        return type(parameter.default)(editors[0].property("value"))

    def _tick(self, recipe: str) -> None:
        for step, box in self._boxes.items():
            box.setChecked(step in ("align", *RECIPES[recipe], "zscore"))
        self.show_state()

    def show_state(self) -> None:
        """Name the recipe that the ticked steps make, and enable only their parameters."""
        named = next((name for name, steps in RECIPES.items() if self.steps == ["align", *steps, "zscore"]), "")
        own = [] if named else [(_("Your own"), "")]
        controls.fill(self._preset, [*own, *((name, name) for name in RECIPES)], named)
        for step, row in self._rows.items():
            row.setEnabled(step in self.steps)

    def _on_preset_chosen(self) -> None:
        if recipe := controls.chosen_key(self._preset):
            self._tick(recipe)
            self._on_change()


def _editors(step: str, parameter: Number | Option, kept: Parameters) -> list[Widget]:
    name = f"{step}_{parameter.parameter}"
    if isinstance(parameter, Option):
        box = controls.combo_box(name, parameter.tool_tip)
        controls.fill(box, [(value, value) for value in parameter.values])
        kept.keep_combo(box)
        return [box]
    boxes: list[Widget] = []
    for value in parameter.default if isinstance(parameter.default, tuple) else [parameter.default]:
        own_name, decimals = f"{name}_{len(boxes)}" if boxes else name, 2 * isinstance(value, float)
        boxes.append(controls.number_box(own_name, parameter.tool_tip, value, parameter.limits, decimals))
        boxes[-1].setSuffix(parameter.unit)
        kept.keep_number(boxes[-1])
    return boxes

"""Any model as a TorchScript file, with the card that lets `segment` run it."""

import warnings
from pathlib import Path

import torch

from SlicerPrepAblation.data.files import replacing
from SlicerPrepAblation.data.grades import Grade
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.models.card import GradeAsInput
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.models.grading import grade_sign, with_grade
from SlicerPrepAblation.models.locations import TORCHSCRIPT_SUFFIXES
from SlicerPrepAblation.models.network_specs import OUR_AXES, TorchScriptSpec
from SlicerPrepAblation.models.weights import load_networks
from SlicerPrepAblation.networks.slicewise import Slicewise
from SlicerPrepAblation.preprocessing.recipe import atlas_files
from SlicerPrepAblation.schema import write_stored

MAX_DIFFERENCE = 1e-3


class _AtGrade(torch.nn.Module):
    def __init__(self, network: torch.nn.Module, sign: int) -> None:
        super().__init__()
        self.network, self.sign = network, sign

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.network(with_grade(images, self.sign))


def export_torchscript(model: Model, output: Path, grade: Grade | None = None) -> float:
    """Write `output` and its card, for one grade or for all. Returns how far its probabilities are off, at most."""
    card, windows = model.card, model.card.network.windows
    _check_request(model, output, grade)
    networks = load_networks(model, torch.device("cpu"))
    network: torch.nn.Module = networks.get(grade, networks[None])
    takes_grade = isinstance(card.grading, GradeAsInput)
    # A network that takes any size is traced at one and checked at another.
    shapes = (
        [windows.size] * 2
        if windows.multiple is None
        else [[windows.multiple * n for n in (2, 2, 2)], [windows.multiple * n for n in (3, 2, 4)]]
    )
    generator = torch.Generator().manual_seed(0)
    example, probe = (torch.randn(1, card.channels - takes_grade, *shape, generator=generator) for shape in shapes)

    def at_grade(inner: torch.nn.Module) -> torch.nn.Module:
        return _AtGrade(inner, grade_sign(grade)).eval() if takes_grade else inner

    with torch.no_grad(), warnings.catch_warnings(action="ignore"):  # Of tracing; the probe shows what matters.
        expected = at_grade(network)(probe).sigmoid()
        script = torch.jit.trace(at_grade(_with_loops_kept(network, card.channels)), example, check_trace=False)
        difference = float((script(probe).sigmoid() - expected).abs().max())
        if not difference < MAX_DIFFERENCE:
            raise InputError("TorchScript doesn't give this network's output, so nothing was written. Use the folder.")
        output.parent.mkdir(parents=True, exist_ok=True)
        with replacing(output) as draft, draft.open("wb") as file:
            torch.jit.save(script, file)

    spec = TorchScriptSpec.model_validate(
        {"axes": OUR_AXES, "outputs": card.regions, "window": windows.size, "side_multiple": windows.multiple}
    )
    changes: dict[str, object] = {"network": spec, "grading": None}
    if card.grading:  # The scores were those of the model as a whole.
        only = f" For {grade} only." if grade else ""
        changes |= {
            "validation": None,
            "about": card.about.model_copy(update={"description": card.about.description + only}),
        }
    for file_name in atlas_files(card.recipe):
        with replacing(output.with_name(file_name.name)) as draft:
            draft.write_bytes(file_name.read_bytes())
    with replacing(output.with_suffix(".json")) as draft:
        write_stored(card.model_copy(update=changes), draft)
    return difference


def _check_request(model: Model, output: Path, grade: Grade | None) -> None:
    if isinstance(model.card.network, TorchScriptSpec):
        raise InputError("This model is TorchScript already. Copy it with its card.")
    if output.suffix.lower() not in TORCHSCRIPT_SUFFIXES:
        raise InputError("Give an --output that ends in .ts.")
    if grade and not model.card.grading:
        raise InputError("This model doesn't use the grade. Leave --grade out.")
    for path in (
        output,
        output.with_suffix(".json"),
        *(output.with_name(f.name) for f in atlas_files(model.card.recipe)),
    ):
        if path.exists():
            raise InputError(f"{path} already exists, and is never overwritten. Choose another --output.")


def _with_loops_kept(network: torch.nn.Module, channels: int) -> torch.nn.Module:
    """Tracing would fix the number of slices, so the loop over them is compiled instead."""
    if not isinstance(network, Slicewise):
        return network
    slab = torch.zeros(2, channels, 2 * network.neighbours + 1, 32, 32)
    planar = torch.jit.trace(network.planar, slab, check_trace=False)
    return torch.nn.Sequential(torch.jit.script(Slicewise(planar, network.neighbours, network.planes)))

"""Any model as a TorchScript file, with the card that lets `segment` run it."""

import warnings
from pathlib import Path

import torch

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.core.schema import write_stored
from SlicerPrepAblation.models.card import Card, ForOneGrade, GradeAsInput
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.models.grading import grade_sign, with_grade
from SlicerPrepAblation.models.locations import TORCHSCRIPT_SUFFIXES
from SlicerPrepAblation.models.network_specs import OUR_AXES, TorchScriptSpec
from SlicerPrepAblation.models.weights import load_networks
from SlicerPrepAblation.networks.slicewise import Slicewise
from SlicerPrepAblation.preprocessing.named_recipes import atlas_copies
from SlicerPrepAblation.storage.files import replacing

MAX_DIFFERENCE = 1e-3


class _AtGrade(torch.nn.Module):
    def __init__(self, network: torch.nn.Module, sign: int) -> None:
        super().__init__()
        self.network, self.sign = network, sign

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.network(with_grade(images, self.sign))


def export_torchscript(model: Model, output: Path, grade: Grade | None = None) -> float:
    """Write `output` and its card, for one grade or for all. Returns how far its probabilities are off, at most."""
    _check_request(model, output, grade)
    script, difference = _traced(model, grade)
    if not difference < MAX_DIFFERENCE:
        raise InputError("TorchScript doesn't give this network's output, so nothing was written. Use the folder.")
    output.parent.mkdir(parents=True, exist_ok=True)
    for name, content in atlas_copies(model.card.recipe).items():
        with replacing(output.with_name(name)) as draft:
            draft.write_bytes(content)
    with replacing(output.with_suffix(".json")) as card_draft, replacing(output) as draft, draft.open("wb") as file:
        write_stored(_card_for_script(model.card.shareable(), grade), card_draft)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            torch.jit.save(script, file)
    return difference


def _traced(model: Model, grade: Grade | None) -> tuple[torch.jit.ScriptModule, float]:
    """A network that takes any size is traced at one size and checked at another."""
    card, (size, multiple) = model.card, model.card.network.windows
    networks = load_networks(model, torch.device("cpu"))
    network, takes_grade = networks.get(grade, networks[None]), isinstance(card.grading, GradeAsInput)
    shapes = [[multiple * n for n in counts] for counts in ((2, 2, 2), (3, 2, 4))] if multiple else [list(size)] * 2
    generator = torch.Generator().manual_seed(0)
    example, probe = (torch.randn(1, card.channels - takes_grade, *shape, generator=generator) for shape in shapes)

    def at_grade(inner: torch.nn.Module) -> torch.nn.Module:
        return _AtGrade(inner, grade_sign(grade)).eval() if takes_grade else inner

    with torch.no_grad(), warnings.catch_warnings(action="ignore"):  # Of tracing; the probe shows what matters.
        script = torch.jit.trace(at_grade(_with_loops_kept(network, card.channels)), example, check_trace=False)
        return script, float((script(probe).sigmoid() - at_grade(network)(probe).sigmoid()).abs().max())


def _card_for_script(card: Card, grade: Grade | None) -> Card:
    size, multiple = card.network.windows
    spec = TorchScriptSpec.model_validate(
        {"axes": OUR_AXES, "outputs": card.regions, "inner_wins": False, "window": size, "side_multiple": multiple}
    )
    if not card.grading:
        return card.model_copy(update={"network": spec})
    # The scores were those of the model as a whole.
    about = card.about.model_copy(update={"description": card.about.description + f" For {grade} only." * bool(grade)})
    return card.model_copy(
        update={"network": spec, "about": about, "grading": grade and ForOneGrade(grade=grade), "validation": None}
    )


def _check_request(model: Model, output: Path, grade: Grade | None) -> None:
    if isinstance(model.card.network, TorchScriptSpec):
        raise InputError("This model is TorchScript already. Copy it with its card.")
    if output.suffix.lower() not in TORCHSCRIPT_SUFFIXES:
        raise InputError("Give an --output that ends in .ts.")
    if grade and not model.card.grading:
        raise InputError("This model doesn't use the grade. Leave --grade out.")
    atlases = {output.with_name(name): content for name, content in atlas_copies(model.card.recipe).items()}
    for path in (output, output.with_suffix(".json"), *atlases):
        if path.exists() and not (path in atlases and path.read_bytes() == atlases[path]):
            raise InputError(f"{path} already exists, and is never overwritten. Choose another --output.")


def _with_loops_kept(network: torch.nn.Module, channels: int) -> torch.nn.Module:
    """Tracing would fix the number of slices, so the loop over them is compiled instead."""
    if not isinstance(network, Slicewise):
        return network
    slab = torch.zeros(2, channels, 2 * network.neighbours + 1, 32, 32)
    planar = torch.jit.trace(network.planar, slab, check_trace=False)
    return torch.nn.Sequential(torch.jit.script(Slicewise(planar, network.neighbours, network.planes)))

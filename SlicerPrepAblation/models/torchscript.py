"""Exporting any model as a TorchScript file, with the card that lets `segment` run it."""

import warnings
from pathlib import Path

import torch

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.models.building import trial_images
from SlicerPrepAblation.models.card import Card, ForOneGrade, GradeAsInput
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.models.grading import grade_sign, with_grade
from SlicerPrepAblation.models.locations import TORCHSCRIPT_SUFFIXES
from SlicerPrepAblation.models.network_specs import OUR_AXES, NnUNetV2Spec, TorchScriptSpec
from SlicerPrepAblation.models.weights import load_networks
from SlicerPrepAblation.preprocessing.named_recipes import atlas_copies
from SlicerPrepAblation.storage.atomic import check_absent, replacing
from SlicerPrepAblation.storage.schema import write_stored

MAX_DIFFERENCE = 1e-3


class _AtGrade(torch.nn.Module):
    """Gives a network that takes the grade as an input the same grade every time."""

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
    """Trace a model's network, and measure how far the trace's probabilities are off on another input."""
    card = model.card
    networks = load_networks(model, torch.device("cpu"))
    network, takes_grade = networks.get(grade, networks[None]), isinstance(card.grading, GradeAsInput)
    example, probe = trial_images(card, card.channels - takes_grade)

    def at_grade(inner: torch.nn.Module) -> torch.nn.Module:
        return _AtGrade(inner, grade_sign(grade)).eval() if takes_grade else inner

    with torch.no_grad(), warnings.catch_warnings(action="ignore"):  # The probe tests what the tracer warns of.
        # A compiled module is traced only from inside another.
        script = torch.jit.trace(
            at_grade(torch.nn.Sequential(network.for_export(card.channels))), example, check_trace=False
        )
        return script, float((script(probe).sigmoid() - at_grade(network)(probe).sigmoid()).abs().max())


def _card_for_script(card: Card, grade: Grade | None) -> Card:
    """Rewrite a card so that it describes the TorchScript export, for one grade or for all."""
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
    """Refuse an export that makes no sense or would overwrite a file."""
    if isinstance(model.card.network, TorchScriptSpec):
        raise InputError("This model is TorchScript already. Copy it with its card.")
    if isinstance(model.card.network, NnUNetV2Spec):
        raise InputError("An imported nnU-Net needs the preprocessing of its plans. Share its folder instead.")
    if output.suffix.lower() not in TORCHSCRIPT_SUFFIXES:
        raise InputError("Give an --output that ends in .ts.")
    if grade and not model.card.grading:
        raise InputError("This model doesn't use the grade. Leave --grade out.")
    atlases = {output.with_name(name): content for name, content in atlas_copies(model.card.recipe).items()}
    for path in (output, output.with_suffix(".json"), *atlases):
        if not (path in atlases and path.exists() and path.read_bytes() == atlases[path]):
            check_absent(path)

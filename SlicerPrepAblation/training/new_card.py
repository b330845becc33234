"""Working out, from the settings and the cohort, the card of the model that training will give."""

from SlicerPrepAblation.core.choices import DEFAULT_RECIPE
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.core.label_schemes import GLIOMA, WT, if_custom
from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.core.sequences import Sequence, in_order, listed, others_among, standard_among
from SlicerPrepAblation.datasets.cases import Case, unused_sequences
from SlicerPrepAblation.datasets.references import read_reference
from SlicerPrepAblation.models.card import Card, GradeAsInput, ModelPerGrade, Prediction, Provenance, Training
from SlicerPrepAblation.models.folder import Model, open_model
from SlicerPrepAblation.models.grading import enhancing_share, fit_grade_rule
from SlicerPrepAblation.models.network_specs import ExternalSpec, NnUNetV2Spec, TorchScriptSpec
from SlicerPrepAblation.models.pseudonyms import command_without_names, is_listed, pseudonyms, without_visits
from SlicerPrepAblation.preprocessing.named_recipes import find_recipe
from SlicerPrepAblation.preprocessing.recipe import has_step, with_step
from SlicerPrepAblation.preprocessing.steps.fusion import Fuse
from SlicerPrepAblation.storage.schema import validated
from SlicerPrepAblation.storage.versions import versions
from SlicerPrepAblation.training.labelled_cases import LabelledCase
from SlicerPrepAblation.training.settings import Optimisation, Settings

MIN_PATIENTS_PER_GRADE = 2


def starting_model(settings: Settings) -> Model | None:
    """Open the model to fine-tune, if there is one, and refuse a network that can't be trained as asked."""
    if settings.start is None:
        if isinstance(settings.network, ExternalSpec | NnUNetV2Spec):
            raise InputError("A network from elsewhere can't be trained from scratch. Name its model with --from.")
        return None
    model = open_model(settings.start.model)
    if isinstance(model.card.network, TorchScriptSpec):
        raise InputError("TorchScript can only be run. Fine-tune the model that it was exported from.")
    if isinstance(model.card.network, NnUNetV2Spec):
        raise InputError("An imported nnU-Net can only be run. Fine-tune it with nnU-Net, and import it again.")
    return model


def sequences_of(settings: Settings, start: Model | None, present: set[Sequence]) -> tuple[Sequence, ...]:
    """Return the network's inputs, for a cohort in which the sequences `present` occur.

    Unless they are named, they are a starting model's if it can run on the cohort, and else the standard ones there.
    """
    usual, known = tuple(standard_among(present)), {*present, *(start.card.sequences if start else ())}
    if absent := others_among(set(settings.sequences) - known):
        raise InputError(
            f"No case has {listed(absent)}. The cohort has {listed(in_order(present))}: name some of those."
        )
    if start is None:
        if others_among(present) and not (settings.sequences or usual):
            raise InputError(f"The cohort has only {listed(others_among(present))}. Name the inputs with --sequences.")
        return settings.sequences or usual
    card, taken = start.card, start.card.sequences
    can_change = card.network.CAN_CHANGE_SEQUENCES and card.channels == len(taken)
    can_run = not present.isdisjoint(card.needs_one_of) if card.needs_one_of else present >= set(taken)
    wanted = settings.sequences or (usual if usual and can_change and not can_run else taken)
    if set(wanted) != set(taken) and not can_change:
        raise InputError(f"The starting model takes {listed(taken)}, which can't change. Leave the sequences out.")
    added = [sequence for sequence in wanted if sequence not in taken]
    if added and settings.start and settings.start.layers == "last":
        raise InputError(f"The last layers alone can't learn to use {listed(added)}. Fine-tune all layers.")
    return (*(sequence for sequence in taken if sequence in wanted), *added)


def sequence_notices(cases: list[Case], start: Model | None, sequences: tuple[Sequence, ...]) -> list[str]:
    """Say which of a cohort's other sequences a model won't take, and how its inputs differ from its start's."""
    notices = unused_sequences(cases, sequences, "To use it, list all of the model's inputs after --sequences.")
    if start and sequences != start.card.sequences:
        added = listed(sequence for sequence in sequences if sequence not in start.card.sequences)
        change = f"The starting model takes {listed(start.card.sequences)}, and this one {listed(sequences)}."
        notices.append(change + f" What {added} shows has yet to be learnt." * bool(added))
    return notices


def needs_of(settings: Settings, start: Model | None, sequences: tuple[Sequence, ...]) -> tuple[Sequence, ...]:
    """Return the sequences of which a case must have one; none if it must have them all."""
    if start is None or "needs_one_of" in settings.model_fields_set:
        return settings.needs_one_of
    return tuple(sequence for sequence in start.card.needs_one_of if sequence in sequences)


def scheme_of(settings: Settings, start: Model | None) -> LabelScheme | None:
    """Return the scheme in which to read the masks: that of `[segments]`, or else a starting model's custom one."""
    return settings.scheme or (start.card.label_scheme if start else None)


def card_for(settings: Settings, start: Model | None, sequences: tuple[Sequence, ...], scheme: LabelScheme) -> Card:
    """Return the new model's card, without what has to be learnt: its recipe isn't fitted, nor any rule for grades."""
    given = settings.model_fields_set
    if start and "spacing_mm" in given and settings.recipe is None:
        raise InputError("A fine-tuned model keeps its voxel size, unless you name a recipe too. Leave it out.")
    recipe = settings.recipe or (start.card.recipe if start else find_recipe(DEFAULT_RECIPE, settings.spacing_mm))
    if settings.fusion:
        recipe = with_step(recipe, settings.fusion)
    for step in recipe:
        if isinstance(step, Fuse) and not set(step.sequences) <= set(sequences):
            raise InputError(f"Fusion needs {listed(step.sequences)} among the model's sequences. Add them.")
    takes_grade = settings.grade == "input" or (start and isinstance(start.card.grading, GradeAsInput))
    if takes_grade and settings.grade == "separate":
        raise InputError("The starting model takes the grade as an input, and so will this one. Leave the grade out.")
    content = {
        "about": provenance(settings.about, start),
        "sequences": sequences,
        "needs_one_of": needs_of(settings, start, sequences),
        "regions": scheme.region_keys,
        "label_scheme": if_custom(scheme),
        "recipe": recipe,
        "network": start.card.network if start and "network" not in given else settings.network,
        "prediction": _prediction(settings.prediction, start, scheme),
        "grading": GradeAsInput() if takes_grade else None,
    }
    if settings.grade != "none" and not scheme.includes(GLIOMA):
        raise InputError("Grades are for glioma masks, and these are not. Leave the grade setting out.")
    if settings.grade == "separate" and settings.binary_masks == WT:
        raise InputError("A network per grade needs every tumour's parts. Leave the grade or 'binary_masks' out.")
    card = validated(Card, content, "The model that these settings describe")
    if start and _inputs_and_network(card) != _inputs_and_network(start.card):
        raise InputError(
            "Fine-tuning keeps the starting model's network and inputs. Leave the network, fusion and grade out."
        )
    return card


def _prediction(own: Prediction, start: Model | None, scheme: LabelScheme) -> Prediction:
    """Inherit the starting model's settings for prediction, but not its confidence limits if the main region differs.

    A limit that was set for one large tumour would erase the lesions of another disease.
    """
    if start is None:
        return own
    names = ("min_confidence", "spared_from_ml", "speck_ml", "review_below")
    reset = {name: getattr(Prediction(), name) for name in names}
    if scheme.regions[0] == start.card.scheme.regions[0]:
        limits = start.card.prediction.review_below
        if isinstance(limits, dict):
            limits = {region: limit for region, limit in limits.items() if region in scheme.region_keys}
        reset = {"review_below": limits}
    return start.card.prediction.model_copy(update=reset | own.model_dump(exclude_unset=True))


def _inputs_and_network(card: Card) -> tuple:
    """What fine-tuning can't change: the architecture, and the inputs that it has beside the sequences."""
    return (
        card.network.model_dump(exclude={"dropout"}),
        has_step(card.recipe, Fuse),
        card.channels - len(card.sequences),
    )


def provenance(own: Provenance, start: Model | None) -> Provenance:
    """Add the credit and terms of a starting model's data, which still apply."""
    if start is None:
        return own
    inherited = {}
    for part in ("credit", "terms"):
        added, before = getattr(own, part) if part in own.model_fields_set else "", getattr(start.card.about, part)
        inherited[part] = before if added in before else f"{added} {before}".strip()
    return own.model_copy(update=inherited)


def training_record(cases: list[LabelledCase], settings: Optimisation, start: Model | None, command: str) -> Training:
    """Return the part of the card that says how the model was trained, and on whom."""
    before = (start and start.card.training) or Training(command="", optimisation={}, patients=(), versions={})
    patients = {
        one.case.patient_key: one.case.patient for one in cases if not is_listed(one.case.patient, before.patients)
    }
    scans = sorted({scan for one in cases for scan in one.identifiers.voxels}.union(before.scans))
    sketches = {sketch for one in cases for sketch in one.identifiers.sketches}.union(before.sketches)
    return Training(
        command=command_without_names(command, {name for one in cases for name in (one.case.name, one.case.patient)}),
        optimisation=settings.model_dump(mode="json"),
        patients=pseudonyms([*patients.values(), *without_visits(before.patients)], scans),
        scans=tuple(scans),
        sketches=tuple(sorted(sketches)),
        started_from=start.card.about.name if start else None,
        versions=versions(),
    )


def check_grades(cases: list[LabelledCase]) -> dict[Grade, int]:
    """Return the number of patients of each grade, and refuse a cohort with too few of either."""
    counts = {grade: len({one.case.patient_key for one in cases if one.grade == grade}) for grade in Grade}
    if (count := min(counts.values())) < MIN_PATIENTS_PER_GRADE:
        raise InputError(
            f"Using the grade needs at least {MIN_PATIENTS_PER_GRADE} training patients of each, and the table's "
            f"'grade' column has {count} with {min(counts, key=counts.__getitem__)}. Add some, or leave the grade out."
        )
    return counts


def grade_rule(cases: list[LabelledCase]) -> ModelPerGrade:
    """Fit the rule by which a model per grade chooses a network when no grade is stated."""
    counts = check_grades(cases)
    shares = {g: [enhancing_share(read_reference(one.case)) for one in cases if one.grade == g] for g in Grade}
    return fit_grade_rule(shares, counts)

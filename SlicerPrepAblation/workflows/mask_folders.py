"""Finding the masks that `evaluate` compares, where they are plain files or their labels are a user's own."""

import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError, InputWarning, about
from SlicerPrepAblation.core.label_conventions import HOW_TO_STATE, own_convention, parse_convention
from SlicerPrepAblation.core.label_schemes import CAVITY, GLIOMA, if_custom
from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.core.progress import OnProgress, ignore
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.layouts.decathlon import DESCRIPTION
from SlicerPrepAblation.datasets.layouts.nnunet_labels import nnunet_labels
from SlicerPrepAblation.io.volumes import image_stem
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.results.folder import scheme_of_results
from SlicerPrepAblation.storage.file_names import MASK
from SlicerPrepAblation.storage.listing import printable, visible
from SlicerPrepAblation.storage.schema import settings_in, validated
from SlicerPrepAblation.training.label_settings import LabelSettings


def scheme_in(source: str | Path) -> LabelScheme:
    """Read the label scheme of a file with `[segments]`, of an nnU-Net's `dataset.json`, or of a model."""
    path = Path(source)
    if not path.is_file() or path.suffix.lower() not in (".toml", ".json"):
        return open_model(source).card.scheme
    content = settings_in(path)
    if isinstance(content.get("labels"), dict):
        with about(path.name):
            return nnunet_labels(content).scheme
    tables = {name: table for name, table in content.items() if name in LabelSettings.model_fields}
    if scheme := validated(LabelSettings, tables, path.name).scheme:
        return scheme
    raise InputError(f"{path.name} has no [segments]. Add that table, or give a model's folder.")


def plain_masks(folder: Path) -> dict[str, Path]:
    """List a folder's own image files, such as `<case>.nii.gz`, by their case's name in lower case."""
    masks: dict[str, Path] = {}
    for path in visible(folder.iterdir()) if folder.is_dir() else ():
        if path.is_file() and (stem := image_stem(path)) and masks.setdefault(stem.casefold(), path) != path:
            raise InputError(
                f"{printable(path.name)} and {printable(masks[stem.casefold()].name)} are one case's. Keep one."
            )
    return masks


def described_scheme(folder: Path) -> LabelScheme | None:
    """The scheme of a folder of masks that nnU-Net has described, in a `dataset.json` in it or above it.

    That file lies among predictions, beside a data set's `labelsTr`, and two levels above a fold's `validation`.
    """
    folder = folder.resolve()
    levels = 1 if folder.name.startswith("labels") else 2 if folder.name == "validation" else 0
    for path in (one / DESCRIPTION for one in (folder, *folder.parents[:levels])):
        # The Decathlon's own file has the values as keys, and its cases get their convention when they are found.
        if path.is_file() and "channel_names" in (description := settings_in(path)):
            with about(f"The folder {printable(folder.name)}"):
                return nnunet_labels(description).scheme
    return None


def find_references(
    results: Path,
    reference: Path,
    labels: str = "",
    scheme: LabelScheme | None = None,
    on_progress: OnProgress = ignore,
) -> list[Case]:
    """Find the cases to score `results` on: those of a cohort, or of a plain folder of masks with the same names.

    Their masks are read in `scheme`, or else in that of the results.
    """
    borrowed = None if scheme else scheme_of_results(results) or described_scheme(results)
    cases = _references(results, reference, labels, scheme or borrowed, on_progress)
    # The names in a segmentation file speak for themselves.
    label_maps = (case for case in cases if case.seg and not case.seg.name.lower().endswith((".seg.nrrd", ".dcm")))
    if (custom := if_custom(borrowed)) and len(custom.segments) > 1 and not all(case.labels for case in label_maps):
        values = own_convention(custom).name
        if {segment.key for segment in custom.segments} - {CAVITY.key} == {segment.key for segment in GLIOMA.segments}:
            raise InputError(
                f"The masks to score have the values {values}, and data sets differ in how they number a glioma's "
                f"parts. The references state no convention. {HOW_TO_STATE}"
            )
        warnings.warn(
            f"The references are taken to have the values of the masks to score: {values}. If not, give --labels.",
            InputWarning,
            stacklevel=2,
        )
    return cases


def _references(
    results: Path, reference: Path, labels: str, scheme: LabelScheme | None, on_progress: OnProgress
) -> list[Case]:
    named = {*plain_masks(results), *(path.parent.name.casefold() for path in results.glob(f"*/{MASK}"))}
    masks: dict[str, Path] = {}
    with suppress(InputError):  # A folder of cases may hold a scan in two formats.
        masks = plain_masks(reference)
    if named.isdisjoint(masks):
        if not (scheme or labels) and plain_masks(results):  # The reference may be the root of an nnU-Net data set.
            scheme = described_scheme(reference)
        return find_cases(reference, labels, on_progress, scheme)
    if reference.resolve() == results.resolve():
        raise InputError(
            "The masks to score and the reference are the same folder. Give the true masks as --reference."
        )
    own = described_scheme(reference)
    scheme = scheme or own
    if labels:
        parse_convention(labels, scheme)
    blank = Case("", {}, labels=labels or (own_convention(own).name if own else ""), scheme=if_custom(scheme))
    return [replace(blank, name=printable(image_stem(path) or ""), seg=path) for path in masks.values()]

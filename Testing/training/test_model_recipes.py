"""The recipes of the bundled models."""

import numpy as np
import pytest
from support.small_model import write_cohort

from model_recipes.glioma.slice_cohort import HALF_HEIGHT_MM, revolved
from model_recipes.stages import ModelRecipe
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.models.folder import Model, open_model
from SlicerPrepAblation.training import new_card


def test_the_glioma_stages_lead_to_the_bundled_models_card(tmp_path):
    recipe, bundled, model = ModelRecipe("glioma"), open_model("glioma"), None
    for stage in recipe.stages:
        settings = recipe.settings(stage, model and tmp_path)
        model = Model(new_card.card_for(settings, model, bundled.card.sequences, bundled.card.scheme), None, "")

    assert model.card == bundled.card.model_copy(update={"training": None, "validation": None})
    last = settings.optimisation.completed(model.card.network, "all")
    assert last.model_dump(mode="json") == bundled.card.training.optimisation


@pytest.mark.parametrize("seed", range(3))
def test_a_revolved_slice_keeps_its_middle_and_its_labels_follow_its_images(seed):
    radius = np.hypot(*(np.indices((90, 100)) - np.reshape((40, 55), (2, 1, 1))))
    labels = np.select([radius < 8, radius < 12, radius < 18], [1, 3, 2])
    image = np.choose(labels, [50, 20, 100, 200]) * (radius < 36)

    (volume,), mask = revolved(image[None], labels, np.random.default_rng(seed))

    assert np.array_equal(mask[HALF_HEIGHT_MM], labels)
    assert np.allclose(volume[HALF_HEIGHT_MM], image, atol=0.01)
    assert [round(np.median(volume[mask == value])) for value in (1, 2, 3)] == [20, 100, 200]
    assert not mask[[0, -1]].any()
    assert 0.8 < np.count_nonzero(mask) / (4 / 3 * np.pi * 18**3) < 1.9


def test_a_finished_stage_is_reused_only_if_it_has_the_same_settings_and_patients(tmp_path, small_model):
    cases = find_cases(write_cohort(tmp_path, "xyz", first=7))
    folder = ModelRecipe("ms", 1).trained("real", cases[:2], tmp_path / "stage", small_model)

    assert ModelRecipe("ms", 1).trained("real", cases[:2], folder, small_model) == folder
    for steps, patients in ((2, cases[:2]), (1, cases)):
        with pytest.raises(InputError, match="other settings or patients"):
            ModelRecipe("ms", steps).trained("real", patients, folder, small_model)

"""What becomes of stored results when our own code or bundled models change."""

import shutil
from pathlib import Path

import grimp
import pandas
import pytest
from support.small_model import write_cohort

from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.models import folder, locations
from SlicerPrepAblation.storage import versions


@pytest.fixture
def edit_code(tmp_path, monkeypatch):
    """Adds a line to a file, in a copy of the source that is digested in its place."""
    copy = tmp_path / "source"
    shutil.copytree(Path(versions.__file__).parents[1], copy, ignore=shutil.ignore_patterns("bundled", "__pycache__"))
    monkeypatch.setattr(versions, "_PACKAGE", copy)

    def edit(name):
        (copy / name).write_bytes((copy / name).read_bytes() + b"BETTER = True\n")
        versions.code_digest.cache_clear()

    yield edit
    versions.code_digest.cache_clear()


@pytest.fixture
def statuses(tmp_path, prepablation):
    cohort = write_cohort(tmp_path, "abc")

    def run(command, *options):
        rows = prepablation(command, cohort, "--output", tmp_path / "out", "--json", *options).rows
        run.messages = [row["message"] for row in rows]
        return [row["status"] for row in rows]

    return run


def test_new_code_renews_a_result_but_spares_one_with_a_persons_work(
    tmp_path, statuses, prepablation, small_model, edit_code
):
    out, command = tmp_path / "out", ("segment", "--model", small_model)
    statuses(*command)
    assert prepablation("correct", out / "b", out / "b" / "mask.nii.gz", "--mask-only").status == 0
    shutil.copy(tmp_path / "2" / "seg.nii", out / "c" / "my mask.nii")
    edit_code("research/reader_study/ratings.py")
    assert statuses(*command) == ["kept"] * 3
    assert not any("another version" in message for message in statuses.messages)

    edit_code("preprocessing/steps/zscore.py")
    assert statuses(*command) == ["done", "kept", "kept"]
    table = pandas.read_csv(out / "results.csv", keep_default_na=False)
    for messages in (statuses.messages, table.message):
        assert ["another version" in message for message in messages] == [False, True, True]
    assert set(table.status) == {"done"}

    assert statuses(*command, "--save-aligned") == ["done", "failed", "failed"]
    shutil.copytree(tmp_path / "0", tmp_path / "1", dirs_exist_ok=True)
    assert statuses(*command) == ["done", "failed", "kept"]


@pytest.mark.parametrize(("first", "spared"), [("bundled", "kept"), ("own", "failed")])
def test_new_bundled_weights_count_as_our_change(tmp_path, statuses, small_model, monkeypatch, first, spared):
    for module in (folder, locations):
        monkeypatch.setattr(module, "BUNDLED", tmp_path / "bundled")
    for place in ("bundled", "own"):
        shutil.copytree(small_model, tmp_path / place / "small")
    statuses("segment", "--model", tmp_path / first / "small")
    (tmp_path / "out" / "b" / "notes.txt").write_text("mine")
    card = tmp_path / "bundled" / "small" / "card.json"
    card.write_text(card.read_text().replace('"mirror": false', '"mirror": true'))

    assert statuses("segment", "--model", "small") == ["done", spared, "done"]


def test_new_code_renews_a_preprocessed_case_unless_it_was_edited(tmp_path, statuses, edit_code):
    out, command = tmp_path / "out", ("preprocess", "--recipe", tmp_path / "recipe.toml")
    command[-1].write_text('recipe = [{step = "zscore"}]')
    statuses(*command)
    shutil.copy2(out / "a" / "seg.nii.gz", out / "b" / "seg.nii.gz")
    (out / "c" / ".DS_Store").touch()
    edit_code("inference/predictor.py")
    assert statuses(*command) == ["kept"] * 3

    edit_code("core/grid.py")
    assert statuses(*command) == ["done", "kept", "done"]
    assert "holds your edits" in statuses.messages[1]
    assert len(list(out.glob(".prepablation/replaced/*/flair.nii.gz"))) == 2
    assert [case.name for case in find_cases(out)] == ["a", "b", "c"]
    (out / "a" / "flair.nii.gz").unlink()
    assert statuses(*command) == ["done", "kept", "kept"]


@pytest.mark.parametrize("parts", [versions.PROCESSING_CODE, versions.SEGMENTING_CODE])
def test_the_digested_packages_import_no_others(parts):
    graph = grimp.build_graph("SlicerPrepAblation", cache_dir=None)
    packages = {part for part in parts if "/" not in part}
    modules = [module for module in graph.modules if f"{module}.".split(".")[1] in packages]
    used = {
        other.split(".")[1]
        for one in modules
        for other in graph.find_modules_directly_imported_by(one) - {"SlicerPrepAblation"}
    }
    assert used - packages <= {"storage"}

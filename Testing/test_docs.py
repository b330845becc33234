"""The docs' commands and examples run as they are written, on three patients at 2 mm and with the least of training."""

import argparse
import re
import runpy
import shlex
import shutil
from importlib import import_module

import numpy as np
import pytest
import SimpleITK as sitk
from support.dicom_files import PROTOCOLS, make_series, save_series
from support.real_data import DATA, OTHER_SMALL_CASE, REPOSITORY, SEQUENCES, SMALL_CASE, files_of, needs_data
from support.reviews import items_by_name, rate

from SlicerPrepAblation.cli.parser import COMMANDS, build_parser
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.datasets.references import read_mask
from SlicerPrepAblation.io.mask_formats.seg_nrrd import write_seg_nrrd
from SlicerPrepAblation.training import loop

DOCS = REPOSITORY / "docs"
PAGES = [REPOSITORY / "README.md", *sorted(DOCS.rglob("*.md")), REPOSITORY / "CHANGELOG.md"]
PAGES += REPOSITORY.glob("model_recipes/*/README.md")
STAND_INS = {
    "INPUT": "007",
    "INPUT...": str(DATA / "spectra" / "raw_kspace_t1.npy"),
    "/shared/reading": "reading",
    "ours=ms": "ours=ms-2mm",
    "nnUNet_results/Dataset001_Mets/nnUNetTrainer__nnUNetPlans__3d_fullres": "thick/model",
    "patients": "thick",
    "predictions": "thick/predicted",
    "Dataset001_Mets/labelsTs": "thick/labelsTs",
}
SMALLER = {
    "train": ["--steps", "1", "--recipe", "resampled", "--spacing", "4"],
    "train cohort.csv --network": ["--size", "small"],
    "review retrain": ["--steps", "1", "--from", "ms-2mm"],
    "study": ["--workers", "1"],
    "crimes": ["--methods", "cs", "--padding", "2", "--quality", "50", "--acceleration", "2", "--slices", "1"],
}


def blocks(language, pages=PAGES):
    pattern = rf"^```{language}\n(.*?)^```"
    return [block for page in pages for block in re.findall(pattern, page.read_text(encoding="utf-8"), re.S | re.M)]


def small_study(text):
    text = re.sub(r"spacing_mm = \S+", "spacing_mm = 6", re.sub(r"steps = \d+", "steps = 1", text))
    text = re.sub(r'\[\[arm]]\nname = "(resized|atlas|susan|histogram|stripped)"\n.*\n', "", text)
    return f"folds = 2\n{text}"


def coarsen(card):
    """Make a model work on the 2 mm voxels that the scans have, which are an eighth as many as its own."""
    text, count = re.subn(r'"spacing_mm": ?1\.0', '"spacing_mm": 2.0', card.read_text(encoding="utf-8"))
    assert count == 1
    card.write_text(text, encoding="utf-8")


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """A folder with the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(loop, "SETTLING_STEPS", (1, 1))
    rows = [["case", *SEQUENCES, "adc", "seg", "labels", "split"]]
    for name, folder in (
        ("007", SMALL_CASE),
        ("008", OTHER_SMALL_CASE),
        ("009", DATA / "glioma_2mm" / "Brats18_2013_3_1"),
    ):
        shutil.copytree(folder, name)
        seg = shutil.move(f"{name}/seg.nii.gz", f"{name}.nii.gz")
        rows.append([name, *(f"{name}/{kind}.nii.gz" for kind in (*SEQUENCES, "t2")), seg, "brats2023", "train"])
    (tmp_path / "cohort.csv").write_text("\n".join(map(",".join, rows)))
    shutil.copytree(REPOSITORY / "Resources", "Resources")
    for template in tmp_path.glob("Resources/Studies/*.toml"):
        template.write_text(small_study(template.read_text()))
    for number, (sequence, path) in enumerate(files_of(SMALL_CASE).items(), 1):
        image = sitk.ReadImage(shutil.copy(path, "."))
        voxels = sitk.GetArrayFromImage(image).T.astype(np.int16)
        save_series(
            tmp_path / "path/to/dicom", make_series(number, voxels, Grid.of(image).ijk_to_ras, **PROTOCOLS[sequence])
        )
    for name in ("glioma", "ms"):
        shutil.copytree(REPOSITORY / "SlicerPrepAblation" / "models" / "bundled" / name, f"{name}-2mm")
        coarsen(tmp_path / f"{name}-2mm" / "card.json")
    for name in ("edited", "corrected"):
        write_seg_nrrd(read_mask(SMALL_CASE / "seg.nii.gz", "brats2023"), tmp_path / f"{name}.seg.nrrd")
    reference = sitk.ReadImage(SMALL_CASE / "seg.nii.gz")
    sitk.WriteImage(sitk.ChangeLabel(reference, {3: 1}), tmp_path / "abscess.nii.gz")
    shutil.copy("t2.nii.gz", "adc.nii.gz")
    shutil.unpack_archive(REPOSITORY / "Testing" / "support" / "nnunet_answers.zip")
    return tmp_path


@needs_data
def test_every_command_in_the_docs_runs(desk, prepablation):
    lines = "\n".join(blocks("sh")).replace("\\\n", "").splitlines()
    commands = list(dict.fromkeys(line[13:] for line in lines if line.startswith("prepablation ")))
    assert len(commands) > 20
    for command in commands:
        words = [STAND_INS.get(word, word) for word in shlex.split(command)]
        if words[:2] == ["evaluate", "results"]:
            shutil.rmtree("results")
            prepablation("segment", "cohort.csv", "--model", "glioma-2mm", "--output", "results")
        if words[0] == "segment" and "network.ts" in words:
            coarsen(desk / "network.json")
        if words[0] == "compare":
            shutil.copy("study/scores.csv", ".")
        if words[:2] == ["review", "summary"]:
            rate(desk / "key", desk / "reading", "Rater A", dict.fromkeys(items_by_name(desk / "key"), 2))
        words += [word for start, extra in SMALLER.items() if command.startswith(start) for word in extra]
        run = prepablation(*words)
        assert run.status == 0, f"{command}\n{run.err}"


@needs_data
def test_the_python_example_runs_with_the_example_study_file(desk, capfd):
    (example,) = blocks("python", [DOCS / "developer" / "scripting.md"])
    study = blocks("toml", [DOCS / "researcher" / "experiments.md"])[0]
    (desk / "study.toml").write_text(
        small_study(study.replace("[defaults]", '[defaults]\nnetwork = "li"\nspacing_mm = 1'))
    )
    example = example.replace('"cohort.csv", "masks")', '"cohort.csv", "masks", model="glioma-2mm")')
    smaller = '{"steps": 1}, "recipe": "resampled", "spacing_mm": 4'
    (desk / "example.py").write_text(example.replace('{"steps": 1000}', smaller))

    runpy.run_path(str(desk / "example.py"), run_name="__main__")  # The workers import it too, as they do a script.

    assert "007 done" in capfd.readouterr().out
    assert all((desk / path).is_file() for path in ("adapted/card.json", "answers/report.html"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(REPOSITORY).as_posix())
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}, file


def test_the_contents_list_every_page():
    listed = re.findall(r"\]\((.*?)\)", (DOCS / "README.md").read_text(encoding="utf-8"))
    assert sorted(DOCS / file for file in listed) == sorted(DOCS.glob("*/*.md"))


def test_every_benchmark_and_model_recipe_in_the_docs_exists():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    benchmarks, recipes = (set(re.findall(rf"-m {name}\.(\w+)", text)) for name in ("benchmarks", "model_recipes"))
    assert benchmarks <= {path.stem for path in REPOSITORY.glob("Testing/benchmarks/*.py")}
    assert recipes == {path.parent.name for path in REPOSITORY.glob("model_recipes/*/__main__.py")}


def test_every_command_and_option_has_help():
    parsers = [build_parser(import_module(f"SlicerPrepAblation.cli.commands.{name}")) for name in COMMANDS]
    for parser in parsers:
        assert parser.description, parser.prog
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                parsers += action.choices.values()
            else:
                assert action.help, f"{parser.prog} {action.dest}"
    assert len(parsers) > 20

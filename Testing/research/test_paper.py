"""What a researcher takes into a paper: the tutorial, the LaTeX, and settings in words."""

import csv
import re
import runpy
import shutil
import subprocess
from functools import partial
from typing import get_args

import pandas
import pytest
from support.real_data import DATA, OTHER_SMALL_CASE, REPOSITORY, SMALL_CASE, needs_data

from SlicerPrepAblation import api
from SlicerPrepAblation.core.choices import NETWORKS
from SlicerPrepAblation.preprocessing.named_recipes import find_recipe
from SlicerPrepAblation.preprocessing.recipe import AnyStep
from SlicerPrepAblation.reports import latex
from SlicerPrepAblation.reports.citations import Citation, cited_in
from SlicerPrepAblation.research.ablation import words
from SlicerPrepAblation.training.settings import Settings

needs_tex = pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="it needs TeX")


def block(language):
    page = (REPOSITORY / "docs" / "researcher" / "tutorial.md").read_text(encoding="utf-8")
    return re.search(rf"^```{language}\n(.*?)^```", page, re.S | re.M)[1]


def typeset(source, folder):
    """Compile a document with its bibliography, and return its text and TeX's last log."""
    (folder / "paper.tex").write_text(source, encoding="utf-8")
    tex = ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper"]
    for command in (tex, ["bibtex", "paper"], tex, tex, ["pdftotext", "paper.pdf"]):
        run = subprocess.run(command, cwd=folder, capture_output=True, check=False, stdin=subprocess.DEVNULL)
        assert run.returncode == 0, run.stdout[-1500:]
    return " ".join((folder / "paper.txt").read_text(encoding="utf-8").split()), (folder / "paper.log").read_bytes()


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """The tutorial's folder after its script has run, on three patients at 6 mm, with the least of training."""
    folder = tmp_path_factory.mktemp("tutorial")
    for name, case in (
        ("007", SMALL_CASE),
        ("008", OTHER_SMALL_CASE),
        ("009", DATA / "glioma_2mm" / "Brats18_2013_3_1"),
    ):
        shutil.copytree(case, folder / name)
    (folder / "cohort.csv").write_text(block("csv") + block("csv").splitlines()[-1].replace("008", "009"))
    (folder / "n4.toml").write_text(block("toml").replace("steps = 600", "steps = 2").replace("_mm = 2", "_mm = 6"))
    (folder / "script.py").write_text(block("python"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("MPLBACKEND", "agg")
        patch.setattr(api, "study", partial(api.study, workers=1))
        return folder, runpy.run_path("script.py", run_name="__main__")["findings"]


@needs_data
def test_the_tutorial_ends_in_a_figure_and_in_the_tables_of_the_files(tutorial):
    folder, findings = tutorial
    assert (folder / "n4.pdf").read_bytes().startswith(b"%PDF")
    for rows, file in ((findings, "tables/comparison.csv"), (findings.scores, "scores.csv")):
        ours, saved = pandas.DataFrame(rows), pandas.read_csv(folder / "n4" / file)
        column = "dice" if "dice" in saved else "mean"
        assert (ours.arm.tolist(), ours[column].tolist()) == (saved.arm.tolist(), pytest.approx(saved[column].tolist()))
    assert not findings.failures


@needs_tex
@needs_data
def test_the_tutorials_paper_compiles_with_every_citation(tutorial):
    text, log = typeset(block("latex"), tutorial[0])
    assert b"undefined" not in log
    assert "N4ITK: Improved N3 bias correction" in text


@needs_tex
def test_any_name_of_an_arm_is_typeset_as_text(tmp_path):
    names = ["plain", r"\input{x} 50% & #1", "[3mm] a_b^c ~$", "*ü <|> ±"]
    with (tmp_path / "s.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [[f"p{n}", arm, "WT", 0.5 + n / 50 - k / 8] for k, arm in enumerate(names) for n in range(8)]
        csv.writer(file).writerows([["case", "arm", "region", "dice"], *rows])
    api.compare(tmp_path / "s.csv", baseline=names[1], output=tmp_path / "n4")
    (tmp_path / "n4" / "references.bib").write_text("".join(one.bibtex for one in Citation))

    text, _ = typeset(block("latex").replace(r"\bibliographystyle", r"\nocite{*}\bibliographystyle"), tmp_path)

    assert all(part in text for part in ("input{x} 50% & #1", "[3mm]", "+0.125", "0.570 (0.05)", "Udupa"))


def test_arms_that_both_miss_every_lesion_are_not_equivalent(tmp_path):
    rows = (f"p{n},{arm},ET,0\n" for arm in "ab" for n in range(9))
    (tmp_path / "s.csv").write_text("case,arm,region,dice\n" + "".join(rows))
    assert [row["verdict"] for row in api.compare(tmp_path / "s.csv", baseline="a")] == ["baseline", "undecided"]


def test_latex_gets_no_command_and_no_line_from_a_text():
    assert latex.escaped("a_b 5% {\\x}\n[c]") == r"a\_b 5\% \{\textbackslash{}x\} {[}c]"
    assert latex.paragraph(f"N4 {Citation.TUSTISON}.") == "N4~\\cite{tustison2010}.\n"
    assert cited_in("as in (Smith and Brady, 1997)") == [Citation.SMITH]


def test_one_more_step_is_told_alone_with_its_place():
    told = {name: words.recipe_beside(find_recipe(name), find_recipe("resampled")) for name in ("stripped", "resized")}
    assert told == {
        "stripped": "the scans were also skull-stripped by SlicerPrepAblation's own network and cropped to the brain, "
        "once resampled to 1 mm isotropic voxels",
        "resized": words.recipe_in_words(find_recipe("resized")),
    }


def one_number_changed(settings):
    """Yield copies of settings, each with another value for one number or switch."""
    for name, value in settings:
        if isinstance(value, bool | int | float):
            yield name, settings.model_copy(update={name: not value if isinstance(value, bool) else value + 1})


@pytest.mark.parametrize("kind", get_args(get_args(AnyStep)[0]), ids=lambda kind: kind.__name__)
def test_every_step_is_told_in_words_with_its_parameters(kind):
    told = words.recipe_in_words((kind(),))
    assert not re.search(r"None|_|True", told)
    untold = {name for name, step in one_number_changed(kind()) if words.recipe_in_words((step,)) == told}
    assert untold <= {"only_heads"}  # It is of imported models, and changes nothing for a whole head.


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_and_its_training_is_told_in_words_with_its_parameters(name):
    settings = Settings(network=name)
    network, optimisation = settings.network, settings.optimisation.completed(settings.network, None)

    def told(network=network, optimisation=optimisation):
        return " ".join([words.network_in_words(network), *words.training_in_words(optimisation, network)])

    changed = {key: told(network=one) for key, one in one_number_changed(network)}
    changed |= {key: told(optimisation=one) for key, one in one_number_changed(optimisation)}
    for key, one in one_number_changed(optimisation.augmentation):
        changed[key] = told(optimisation=optimisation.model_copy(update={"augmentation": one}))
    assert not re.search(r"None|_|True", told())
    assert {key for key, text in changed.items() if text == told()} <= {"seed", "subset_share", "neighbours"}

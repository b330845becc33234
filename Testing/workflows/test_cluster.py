"""Every command that works case by case gives on a Dask cluster what it gives in one process."""

import re
from pathlib import Path

import distributed
import pytest
from support.small_model import write_cohort

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.datasets.phantom import draw_phantom
from SlicerPrepAblation.io.volumes import write_image
from SlicerPrepAblation.workflows.pools import open_pool
from SlicerPrepAblation.workflows.runner import Runner


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as local:
        yield local.scheduler_address


@pytest.fixture
def same_on_both(tmp_path, monkeypatch, cluster, prepablation):
    """Runs a command here and on the cluster, with relative paths, and returns the status and the files' names."""
    monkeypatch.chdir(tmp_path)
    write_cohort(tmp_path, "abc")
    Path("1/flair.nii").write_bytes(Path("1/flair.nii").read_bytes()[:999])

    def outputs(command, folder, *options):
        run = prepablation(*command, "--output", folder, "--json", *options)
        timed = ("*.json", "report.html")
        files = {p.relative_to(folder): p for p in Path(folder).glob("[!.]*/*") if p.is_file()}
        contents = {name: None if any(map(name.match, timed)) else path.read_bytes() for name, path in files.items()}
        return run.status, re.sub(rf'{folder}|"seconds": [\d.]+', "", run.out), contents

    def run(*command):
        here, there = outputs(command, "out-here"), outputs(command, "out-there", "--cluster", cluster)
        assert here == there
        return here[0], {path.name for path in here[2]}

    return run


def test_segment_and_evaluate(same_on_both, small_model, cluster, prepablation):
    status, files = same_on_both("segment", "cohort.csv", "--model", small_model)
    assert (status, "mask.nii.gz" in files) == (1, True)
    assert Path("out-here/results.csv").read_text() == Path("out-there/results.csv").read_text()

    again = prepablation("segment", "cohort.csv", "--model", small_model, "--output", "out-there", "--json")
    assert [row["status"] for row in again.rows] == ["kept", "failed", "kept"]
    here, there = (
        prepablation("evaluate", "out-there", "--reference", "cohort.csv", "--json", *options)
        for options in ([], ["--cluster", cluster])
    )
    assert (there.status, [row["case"] for row in there.rows], there.rows) == (1, ["a", "c"], here.rows)


def test_preprocess(same_on_both):
    Path("recipe.toml").write_text('recipe = [{step = "histogram"}, {step = "zscore"}]')
    status, files = same_on_both("preprocess", "cohort.csv", "--recipe", "recipe.toml")
    assert (status, "flair.nii.gz" in files) == (1, True)


def test_fuse(same_on_both):
    for sequence, image in draw_phantom().scans.items():
        write_image(image, Path(f"{sequence}.nii"))
    status, files = same_on_both("fuse", "--t1ce", "t1ce.nii", "--flair", "flair.nii", "--case", "a")
    assert (status, "fusion.nii.gz" in files) == (0, True)


def test_audit(same_on_both):
    assert same_on_both("audit", "cohort.csv", "--only", "b") == (1, {"0001.png"})


def test_a_worker_that_lacks_a_folder_stops_the_run(tmp_path, cluster):
    (shared := tmp_path / "shared").mkdir()
    with open_pool(cluster=cluster) as pool, pytest.raises(InputError, match="A worker doesn't see"):
        Runner(lambda _: shared.rmdir(), pool, (shared,)).do("Work", {1: Path.cwd})

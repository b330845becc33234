import importlib.util
import sys

import pytest
from support.quick_glioma import save_tumour_scans
from support.real_data import REPOSITORY, SMALL_CASE, files_of

if importlib.util.find_spec("slicer") is None:
    collect_ignore_glob = ["test_*.py"]
else:
    import slicer
    from slicer_host import strict
    from slicer_host.application import Host
    from slicer_host.driver import Driver


class NeverRemembers(set):
    """Tests take packages away in the middle of a session."""

    def add(self, _packages):
        pass


@pytest.fixture(scope="session")
def booted_host(tmp_path_factory):
    yield Host(tmp_path_factory.mktemp("host"))
    importlib.import_module("SlicerPrepAblation.bridge.workers").end_idle()


@pytest.fixture
def workers(host):
    """The bridge's module of workers. As in Slicer, an idle one is left for the next job, and so for the next test."""
    return importlib.import_module("SlicerPrepAblation.bridge.workers")


@pytest.fixture
def host(booted_host, tmp_path, monkeypatch):
    """A new session. Qt and VTK only print an exception in a slot or an observer; here it fails the test."""
    booted_host.new_session(tmp_path)
    strict.violations.clear()
    monkeypatch.setattr("SlicerPrepAblation.bridge.installation._found_complete", NeverRemembers())
    monkeypatch.setattr(sys, "excepthook", lambda _, error, __: strict.violations.append(error))
    yield booted_host
    if strict.violations:
        raise strict.violations[0]


@pytest.fixture
def open_panel(host):
    opened = []

    def open_one(name):
        opened.append(Driver(REPOSITORY / "Modules" / f"PrepAblation{name}", f"PrepAblation{name}"))
        return opened[-1]

    yield open_one
    for driver in opened:
        driver.close()


@pytest.fixture
def panel(open_panel):
    return open_panel("Segment")


@pytest.fixture
def add_model(host, panel):
    """Adds a model's folder in the Segment panel, which also chooses it."""

    def add(folder):
        host.path_answers.append(folder)
        panel.open_sections()
        panel.click("add_model")

    return add


@pytest.fixture
def tumour(panel, tmp_path):
    """The part of the synthetic head around its tumour, loaded as volumes."""
    for path in save_tumour_scans(tmp_path / "tumour").iterdir():
        volume = slicer.modules.volumes.logic().AddArchetypeVolume(str(path), path.stem, 0)
    slicer.util.setSliceViewerLayers(background=volume)
    panel.wait()


@pytest.fixture
def volumes(host):
    """A small real case, loaded as volumes."""
    load = slicer.modules.volumes.logic().AddArchetypeVolume
    return {sequence: load(str(path), f"Quillfeather_{sequence}", 0) for sequence, path in files_of(SMALL_CASE).items()}

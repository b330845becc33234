import os

import pytest
from slicer_application.desktop import Desktop, missing_programs
from slicer_application.driver import VARIABLE, Application


@pytest.fixture(scope="session")
def desktop():
    if not os.environ.get(VARIABLE):
        pytest.skip(f"{VARIABLE} names no Slicer application to drive")
    assert not missing_programs(), "these programs are needed to drive Slicer"
    screen = Desktop()
    yield screen
    screen.close()


@pytest.fixture(scope="module")
def running(desktop, tmp_path_factory):
    """One Slicer for each file of tests, with a new profile."""
    application = Application(desktop, tmp_path_factory.mktemp("home"))
    yield application
    application.close()


@pytest.fixture
def app(running, tmp_path):
    """With an empty scene. An exception in a slot or an observer fails the test, which leaves a picture behind."""
    running.ask("errors.clear()")
    running.close_scene()
    yield running
    running.desktop.photograph(tmp_path / "last.png")
    running.press("Escape")
    assert running.ask("errors") == []

"""A running Slicer, used as a person uses it. The probe only looks, and loads data; all else is mouse and keys."""

import json
import os
import signal
import subprocess
import tempfile
import textwrap
import time
from contextlib import closing, contextmanager
from pathlib import Path

from support.real_data import REPOSITORY

from slicer_application.desktop import SIZE, Desktop

VARIABLE = "PREPABLATION_SLICER"
MODULES = sorted((REPOSITORY / "Modules").iterdir())
PATIENCE_SECONDS = 600
# Stands in for the desktop's program that opens files. It notes each file, and the library path that it was given.
_OPENER = '#!/bin/sh\necho "$1|$LD_LIBRARY_PATH" >> "$HOME/opened"\n'


def profile_environment(desktop, home):
    """With `home` as the user's folder, which makes a new profile if it is new."""
    (home / "bin").mkdir(parents=True, exist_ok=True)
    (home / "bin" / "xdg-open").write_text(_OPENER)
    (home / "bin" / "xdg-open").chmod(0o755)
    return desktop.environment | {"HOME": str(home), "PATH": f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}"}


def headless(desktop, home, *arguments):
    """Start the headless script, in a process group of its own as a terminal does."""
    script = REPOSITORY / "SlicerPrepAblation" / "bridge" / "scripts" / "headless.py"
    options = ["--no-splash", "--no-main-window", "--exit-after-startup", "--python-script", script, "--"]
    command = [os.environ[VARIABLE], *options, *arguments]
    return subprocess.Popen(command, env=profile_environment(desktop, home), start_new_session=True)


class Application:
    def __init__(self, desktop, home, modules=MODULES):
        self.desktop, self.home = desktop, home
        environment = profile_environment(desktop, home) | {"PREPABLATION_MAILBOX": str(home)}
        paths = ["--additional-module-paths", *modules] if modules else []
        command = [os.environ[VARIABLE], *paths, "--no-splash", "--python-script", Path(__file__).with_name("probe.py")]
        with (home / "slicer.log").open("ab") as log:
            self.process = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        self.ask("slicer.util.mainWindow().showNormal()")
        self.ask(f"slicer.util.mainWindow().setGeometry(0, 20, {SIZE[0]}, {SIZE[1] - 20})")
        self.settle()

    def close(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def ask(self, code):
        """Run lines of Python in Slicer, among the probe's functions, and return the value of the last."""
        (self.home / "question").write_text(textwrap.dedent(code).strip(), encoding="utf-8")
        (self.home / "question").replace(self.home / "request")
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (self.home / "reply").exists():
            assert self.process.poll() is None, (self.home / "slicer.log").read_text()[-3000:]
            assert time.monotonic() < deadline, code
            time.sleep(0.02)
        reply = json.loads((self.home / "reply").read_text())
        (self.home / "reply").unlink()
        assert "error" not in reply, reply["error"]
        return reply["value"]

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self.ask(f"bool({condition}) or errors"):
            assert time.monotonic() < deadline, (condition, self.text("status"), self.text("hint"))
            time.sleep(0.1)
        assert self.ask("errors") == []

    def settle(self):
        """Let Slicer take in the last events, and its timers fire."""
        for _ in range(4):
            time.sleep(0.08)
            self.ask("None")

    def wait(self):
        """Until the panel's task is over. An offer to install packages is accepted."""
        while True:
            self.settle()
            self.until("not widget('progress')")
            if "Install" not in self.dialog:
                break
            if self.ask("widget('OK') is not None"):
                self.click("OK", wait=False)
        self.settle()

    @property
    def dialog(self):
        return self.ask("getattr(qt.QApplication.activeModalWidget(), 'windowTitle', '')")

    def text(self, name):
        return self.ask(f"text({name!r})")

    def usable(self, name):
        return self.ask(f"bool(widget({name!r}) and widget({name!r}).enabled)")

    def click(self, name, *, wait=True):
        assert self.usable(name), (name, self.text("status"), self.text("hint"))
        self._scroll_to(name)
        self.desktop.click(self.ask(f"where({name!r})"))
        self.wait() if wait else self.settle()

    def _scroll_to(self, name):
        if not self.ask(f"is_in_view({name!r})"):
            self.ask(f"""
                area = widget({name!r})
                while area := area.parent():
                    if area.inherits('QScrollArea'):
                        area.ensureWidgetVisible(widget({name!r}))
                None
            """)
            self.settle()

    def pick(self, name, wanted, *, wait=True):
        """Choose the entry of a combo box that contains `wanted`."""
        self.click(name, wait=False)
        self.choose_entry(wanted)
        self.wait() if wait else self.settle()

    def choose_entry(self, wanted):
        self.until("qt.QApplication.activePopupWidget()")
        time.sleep(0.5)  # A list takes a click that comes sooner for the end of the one that opened it.
        self.desktop.click(self.ask(f"entry({wanted!r})"))
        self.settle()

    def click_row(self, name, wanted, button=1):
        self._scroll_to(name)
        self.desktop.click(self.ask(f"row(widget({name!r}), {wanted!r})"), button)
        self.settle()

    def press(self, *keys):
        for key in keys:
            self.desktop.do("key", key)
            self.settle()

    def type_into(self, name, text):
        self.click(name, wait=False)
        self.desktop.do("key", "ctrl+a", "type", text)
        self.settle()

    def give_path(self, path):
        """Answer the file dialog that is opening."""
        self.until("widget('fileNameEdit')")
        title = self.dialog
        self.type_into("fileNameEdit", path)
        for _ in range(3):  # The first may only close the list of completions, or enter the folder.
            if self.dialog == title:
                self.press("Return")

    def open_module(self, name):
        self.ask(f"slicer.util.selectModule({name!r})")
        self.settle()

    def close_scene(self):
        self.ask("slicer.mrmlScene.Clear(0)")
        self.settle()

    def import_dicom(self, folder):
        before = self.ask("slicer.util.selectedModule()")
        self.open_module("DICOM")
        if self.usable("Create new database"):
            self.click("Create new database")
        self.ask(f"from DICOMLib import DICOMUtils\nDICOMUtils.importDicom({str(folder)!r})")
        self.open_module(before)

    def load_series(self, uid):
        self.ask(f"from DICOMLib import DICOMUtils\nDICOMUtils.loadSeriesByUID([{uid!r}])")
        self.settle()

    def opened_files(self):
        self.until(f"Path({str(self.home / 'opened')!r}).exists()")
        return [line.split("|") for line in (self.home / "opened").read_text().splitlines()]


@contextmanager
def started():
    """A Slicer with a new profile, on a screen of its own."""
    with (
        tempfile.TemporaryDirectory() as home,
        closing(Desktop()) as desktop,
        closing(Application(desktop, Path(home))) as application,
    ):
        yield application

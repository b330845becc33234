"""A virtual screen with a window manager, a mouse and a keyboard."""

import os
import shutil
import subprocess
import time

SIZE = (1600, 1000)
PROGRAMS = ("Xvfb", "openbox", "xdotool", "import")


def missing_programs():
    return [name for name in PROGRAMS if shutil.which(name) is None]


class Desktop:
    def __init__(self):
        screen = ["-screen", "0", f"{SIZE[0]}x{SIZE[1]}x24", "-nolisten", "tcp", "-displayfd", "1"]
        self._server = subprocess.Popen(["Xvfb", *screen], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        self.environment = os.environ | {"DISPLAY": f":{self._server.stdout.readline().strip()}"}
        for name in ("QT_QPA_PLATFORM", "PYTHONPATH", "VIRTUAL_ENV", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
            self.environment.pop(name, None)
        self._manager = subprocess.Popen(["openbox"], env=self.environment, stderr=subprocess.DEVNULL)

    def close(self):
        for process in (self._manager, self._server):
            process.terminate()
            process.communicate()

    def do(self, *arguments):
        subprocess.run(["xdotool", *map(str, arguments)], env=self.environment, check=True)

    def click(self, point, button=1):
        self.do("mousemove", *point, "sleep", 0.05, "click", button)

    def drag(self, start, end, steps=8):
        self.do("mousemove", *start, "sleep", 0.2, "mousedown", 1)
        for step in range(1, steps + 1):
            self.do("mousemove", *(a + (b - a) * step // steps for a, b in zip(start, end, strict=True)))
            time.sleep(0.1)
        self.do("mouseup", 1)

    def photograph(self, path):
        subprocess.run(["import", "-window", "root", f"PNG24:{path}"], env=self.environment, check=True)

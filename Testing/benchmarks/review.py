"""How long a rater waits for the next mask, in the test host: `python -m benchmarks.review`."""

import statistics
import tempfile
import time
from pathlib import Path

from slicer_host.application import Host
from slicer_host.driver import Driver
from support.real_data import DATA, REPOSITORY

from SlicerPrepAblation.cli.main import main

with tempfile.TemporaryDirectory() as scratch:
    host = Host(Path(scratch))
    panel = Driver(REPOSITORY / "Modules" / "PrepAblationReview", "PrepAblationReview")
    for name in ("ms", "glioma_1mm"):
        cohort, share = DATA / name / "cohort.csv", Path(scratch) / name
        options = [f"--manual={source}={cohort}" for source in "ab"] + [f"--output={share}-key", f"--share={share}"]
        main(["review", "create", str(cohort), *options, "--rater=script", "--no-align"])
        host.path_answers.append(share)
        panel.click("open")
        # Glioma masks lie on the T1CE, so there this makes two scans to load.
        panel.pick("shown_sequence", "FLAIR")
        seconds = []
        while "All are done" not in panel.text("place"):
            started = time.perf_counter()
            panel.press("2")
            panel.wait(until=lambda: panel.usable("choice_1"))
            seconds.append(time.perf_counter() - started)
        print(f"{name}: median {statistics.median(seconds[:-1]):.2f} s, longest {max(seconds):.2f} s")
    panel.close()

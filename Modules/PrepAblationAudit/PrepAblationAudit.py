"""The Audit module, which finds earlier processing in scans and shows what it does to results."""

import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# Installed, the package lies beside this file. In a checkout it lies in the root, which Slicer doesn't know.
if find_spec("SlicerPrepAblation") is None:
    sys.path.append(str(Path(__file__).resolve().parents[2]))

from SlicerPrepAblation.bridge import module
from SlicerPrepAblation.bridge.module import Module


class PrepAblationAudit(Module, ScriptedLoadableModule):
    TITLE = _("PrepAblation Audit")
    PURPOSE = _("Looks for zero-padding, lossy compression and other earlier processing in a volume or a cohort.")
    MANUAL_PAGE = "researcher/audit.md#in-slicer"
    CREDIT = _("The experiments are those of Shimron et al. (PNAS 2022).")
    ALSO_NEEDS = ("Plots",)


class PrepAblationAuditLogic(module.Logic):
    """The calls by which a script uses this module."""

    def audit(self, source: Path | str, output: Path | str) -> list[dict]:
        """Examine a file, a folder or a cohort table. Returns each volume's findings; `output` gets the report."""
        return self.run("audit", source, f"--output={output}")


class PrepAblationAuditWidget(module.PanelWidget):
    LOGIC = PrepAblationAuditLogic


class PrepAblationAuditTest(module.SelfTest):
    def test_demo_study_is_audited(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            rows = PrepAblationAuditLogic().audit("--demo", folder)
        self.assertEqual([row["skull_stripped"] for row in rows], [False] * 4)
        self.assertFalse(any(row["lossy_compression"] for row in rows))

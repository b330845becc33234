"""Hidden earlier processing, and what it does to results."""

import sys
import tempfile
from pathlib import Path

from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# Installed, the package lies beside this file. In a checkout it lies in the root, which Slicer doesn't know.
_HERE = Path(__file__).resolve().parent
if not (_HERE / "SlicerPrepAblation").is_dir() and str(_HERE.parents[1]) not in sys.path:
    sys.path.append(str(_HERE.parents[1]))

from SlicerPrepAblation.bridge import module
from SlicerPrepAblation.bridge.module import Module


class PrepAblationAudit(Module, ScriptedLoadableModule):
    def __init__(self, parent: object) -> None:
        super().__init__(parent)
        self.describe(
            _("PrepAblation Audit"),
            _("Looks for zero-padding, lossy compression and other earlier processing in a volume or a cohort."),
            section="audit",
            credit=_("The experiments are those of Shimron et al. (PNAS 2022)."),
            also_needs=["Plots"],
        )


class PrepAblationAuditLogic(module.Logic):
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

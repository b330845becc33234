"""The Segment module, which goes from a study to a mask, and from there to a corrected and exported one."""

import sys
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# Installed, the package lies beside this file. In a checkout it lies in the root, which Slicer doesn't know.
if find_spec("SlicerPrepAblation") is None:
    sys.path.append(str(Path(__file__).resolve().parents[2]))

from SlicerPrepAblation.bridge import hierarchy, installation, module, tasks
from SlicerPrepAblation.bridge.module import Module
from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.models.locations import DEFAULT_MODEL

if TYPE_CHECKING:
    from PrepAblationSegmentLib.scene_result import SceneResult


class PrepAblationSegment(Module, ScriptedLoadableModule):
    TITLE = _("PrepAblation Segment")
    PURPOSE = _("Segments a glioma or MS lesions in a brain MRI. Choose a patient, press Segment, and check the mask.")
    MANUAL_PAGE = "clinician/slicer.md#segmenting"
    CREDIT = _("Each model's card credits its training data.")
    ALSO_NEEDS = ("SampleData",)

    def setup(self) -> None:
        import qSlicerSegmentationsEditorEffectsPythonQt as effects
        import SampleData

        super().setup()
        here = Path(__file__).resolve().parent
        SampleData.SampleDataLogic.registerCustomSampleDataSource(
            category="PrepAblation",
            sampleName=_("Synthetic glioma"),
            uris=[],
            fileNames=[],
            thumbnailFileName=str(here / "Resources" / "Icons" / "PrepAblationSegment.png"),
            customDownloader=lambda _source: PrepAblationSegmentLogic().load_sample(),
        )
        plugin = here / "PrepAblationSegmentLib" / "PrepAblationSegmentSubjectHierarchyPlugin.py"
        slicer.qSlicerSubjectHierarchyScriptedPlugin(None).setPythonSource(plugin.as_posix())
        effect = effects.qSlicerSegmentEditorScriptedEffect(None)
        effect.setPythonSource((plugin.parent / "PrepAblationEffects" / "PrepAblationClickEffect.py").as_posix())
        effect.self().register()


class PrepAblationSegmentLogic(module.Logic):
    """The calls by which a script uses this module."""

    def load_sample(self) -> dict:
        """Load the synthetic study, and return its volumes by their sequence."""
        from SlicerPrepAblation.bridge.sample_data import load_synthetic_study

        return load_synthetic_study()

    def segment(
        self,
        scans: module.Scans,
        model: str = DEFAULT_MODEL,
        device: str = "auto",
        grade: str = "",
        folder: Path | None = None,
    ) -> "SceneResult":
        """Segment a case, and show the result. Its `node` is the segmentation, and its `folder` has the files."""
        from PrepAblationSegmentLib import runs, saving
        from SlicerPrepAblation.bridge import inputs, nesting, views

        installation.install_for("segment", f"--model={model}", f"--device={device}")
        result = tasks.wait_for(runs.segment(tasks.wait_for(inputs.choice_of(scans)), model, device, grade, folder))
        nesting.keep_nested()
        views.show(result.reference, [result.node], reset=True)
        result.node.CreateClosedSurfaceRepresentation()
        tasks.wait_for(saving.documents_written())
        return result

    def click(self, mask: "SceneResult | Node", points_ras: Sequence[Sequence[float]], segment: str) -> None:
        """Redo a result's mask, or another of its study, around one point or a stroke: `segment` is what is there."""
        from PrepAblationSegmentLib import clicking

        target = clicking.target_of(getattr(mask, "node", mask))
        tasks.wait_for(target.correct(points_ras, segment, lambda: None))

    def save(self, result: "SceneResult") -> dict | None:
        """Keep the mask as it now is, and return the correction's record; `None` if it is unchanged."""
        from PrepAblationSegmentLib import saving

        return tasks.wait_for(saving.save(result))

    def export(
        self,
        result: "SceneResult",
        destination: Path | str,
        *,
        to_database: bool = True,
        reader: str = "",
        comment: str = "",
    ) -> Path:
        """Save the mask, write its files, report and DICOM objects to a folder in `destination`, and return that."""
        from PrepAblationSegmentLib import saving
        from SlicerPrepAblation.bridge.exporting import Request

        return tasks.wait_for(saving.export(result, Request(Path(destination), to_database, reader, comment)))


class PrepAblationSegmentWidget(module.PanelWidget):
    LOGIC = PrepAblationSegmentLogic


class PrepAblationSegmentTest(module.SelfTest):
    def test_demo_study_is_segmented_corrected_and_exported(self) -> None:
        """Run the whole workflow, leaving the scene's other nodes alone and removing its own."""
        from SlicerPrepAblation.core.label_schemes import ENHANCING

        logic = PrepAblationSegmentLogic()
        with tempfile.TemporaryDirectory() as scratch:
            result = logic.segment(None, folder=Path(scratch) / "run")
            try:
                automatic = result.mask()
                enhancing = automatic.labels == ENHANCING.value
                self.assertAlmostEqual(enhancing.sum() * automatic.grid.voxel_ml, 16, delta=8, msg="enhancing, mL")

                result.erase(enhancing)
                self.assertEqual((logic.save(result) or {})["voxels_removed"]["ET"], enhancing.sum())
                self.assertTrue((logic.export(result, scratch) / "report.html").is_file())
            finally:
                hierarchy.remove_with_subject(result.all_nodes())

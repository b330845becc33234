"""Getting the modules into a new profile."""

from slicer_application.driver import MODULES, Application
from support.dicom_files import save_study
from support.real_data import REPOSITORY

# A file manager's part in dragging a folder.
SHOW_THE_CLONE = f"""
    files = qt.QListView()
    listing = qt.QFileSystemModel(files)
    files.setModel(listing)
    files.setRootIndex(listing.setRootPath({str(REPOSITORY)!r}))
    files.setDragEnabled(True)
    files.setWindowFlags(qt.Qt.WindowStaysOnTopHint)
    files.setGeometry(1300, 500, 250, 400)
    files.show()
"""


def test_the_dropped_folder_loads_every_module_and_segment_can_be_the_start_up_module(desktop, tmp_path):
    save_study(tmp_path / "pacs")
    app = Application(desktop, tmp_path, modules=())
    try:
        app.ask(SHOW_THE_CLONE)
        app.settle()
        desktop.drag(app.ask("row(files, 'Modules')"), (800, 300))
        app.ask("files.close()")
        app.until("qt.QApplication.activeModalWidget()")
        app.ask("qt.QApplication.activeModalWidget().findChild(qt.QComboBox).setObjectName('reader')")
        app.pick("reader", "Add Python scripted modules", wait=False)
        while not app.ask("hasattr(slicer.modules, 'prepablationsegment')"):
            app.until("qt.QApplication.activeModalWidget() or hasattr(slicer.modules, 'prepablationsegment')")
            if button := next((name for name in ("Yes", "OK") if app.usable(name)), None):
                app.click(button, wait=False)
        for module in MODULES:
            app.open_module(module.name)
            assert app.ask("widget('status') is not None and not errors")
            assert 'href="https://' in app.ask(f"slicer.util.getModule({module.name!r}).helpText")
        app.import_dicom(tmp_path / "pacs")
        app.ask("qt.QSettings().setValue('Modules/HomeModule', 'PrepAblationSegment')")
        app.ask("qt.QTimer.singleShot(200, slicer.util.quit)")
        app.process.wait()

        app = Application(desktop, tmp_path, modules=())
        assert app.text("hint").startswith("Choose a patient")
        assert app.ask("widget('patient').count") == 2
    finally:
        desktop.photograph(tmp_path / "last.png")
        app.close()

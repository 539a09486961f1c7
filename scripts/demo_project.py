"""Writes FOLDER/demo.qgz: the sample survey and dsm.tif as layers, with the dock filled in.

python -m scripts.demo_project FOLDER
"""

import sys
import tempfile
import time
from pathlib import Path

from .headless import Interface, QgsApplication, QgsProject, start_qgis


def write_project(folder: Path) -> None:
    from stereo_plugin import classFactory
    from stereo_plugin.dock.results import add_surface, use_as_terrain

    project = QgsProject.instance()
    project.setFileName(str(folder / "demo.qgz"))
    iface = Interface()
    iface.window.show()
    plugin = classFactory(iface)
    plugin.initGui()
    dock = plugin.show_dock()
    dock.images.use_sample(
        {
            "orthophotos": sorted(map(str, folder.glob("*_ortho.tif"))),
            "cameras": str(folder / "cameras.csv"),
            "dtm": str(folder / "dtm.tif"),
            "lidar": str(folder / "lidar.laz"),
        }
    )
    surface = add_surface(str(folder / "dsm.tif"))
    use_as_terrain(surface)
    dock.session.surface_made.emit(surface)
    dock.survey.stop()
    while QgsApplication.taskManager().countActiveTasks():  # QGIS is indexing the LiDAR
        QgsApplication.processEvents()
        time.sleep(0.05)
    if not project.write():
        sys.exit(project.error())
    plugin.unload()
    project.clear()
    iface.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as profile:
        application = start_qgis(Path(profile))
        write_project(Path(sys.argv[1]).resolve())
        application.exitQgis()

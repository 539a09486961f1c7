"""What QGIS needs of a conda environment that has not been activated, and a profile for it."""

import os
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PREFIX = Path(sys.prefix)
PLUGIN = "stereo_plugin"

_MODULES = [str(PREFIX / "share/qgis/python"), str(PREFIX / "share/qgis/python/plugins")]
VARIABLES = {
    "QGIS_PREFIX_PATH": str(PREFIX),
    "QT_PLUGIN_PATH": str(PREFIX / "plugins"),
    "PROJ_DATA": str(PREFIX / "share/proj"),
    "GDAL_DATA": str(PREFIX / "share/gdal"),
    "GDAL_DRIVER_PATH": str(PREFIX / "lib/gdalplugins"),
}


def make_importable() -> None:
    """Lets this process import `qgis`."""
    os.environ.update(VARIABLES)
    sys.path += _MODULES


def environment() -> dict[str, str]:
    """For the `qgis` and `qgis_process` programs."""
    path = os.pathsep.join([str(PREFIX / "bin"), os.environ["PATH"]])
    return os.environ | VARIABLES | {"PATH": path, "PYTHONPATH": os.pathsep.join(_MODULES)}


def make_profile(profiles: Path) -> None:
    """Links the checkout's plugin into the default profile under `profiles`, and enables it."""
    profile = profiles / "profiles/default"
    plugin = profile / "python/plugins" / PLUGIN
    shutil.rmtree(plugin, ignore_errors=True)
    plugin.mkdir(parents=True)
    for source in [*(ROOT / PLUGIN).iterdir(), ROOT / "metadata.txt", ROOT / "resources"]:
        (plugin / source.name).symlink_to(source)
    settings = profile / "QGIS/QGIS3.ini"
    if not settings.exists():
        settings.parent.mkdir(exist_ok=True)
        settings.write_text(
            f"[PythonPlugins]\n{PLUGIN}=true\n"
            "[migration]\nfileVersion=2\nsettings=true\n"
            # It stays off the network.
            "[plugin-manager]\nautomatically-check-for-updates=false\n"
            "[core]\nhttpsfeedqgisorg\\disabled=true\n"
        )


def qgis_command(profiles: Path, *arguments: str) -> list[str]:
    make_profile(profiles)
    program = str(PREFIX / "bin/qgis")
    return [program, "--nologo", "--noversioncheck", "--profiles-path", str(profiles), *arguments]


if __name__ == "__main__":
    demo = str(ROOT / "build/demo/demo.qgz")
    command = qgis_command(ROOT / "build/qgis", *(sys.argv[1:] or [demo]))
    os.execve(command[0], command, environment())

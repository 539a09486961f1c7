"""Builds the zip that QGIS installs: `python -m scripts.package [FOLDER]`."""

import configparser
import sys
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from .translations import compile_catalogues

ROOT = Path(__file__).resolve().parents[1]
PLUGIN = "stereo_plugin"
MAX_BYTES = 25_000_000  # the plugin repository's limit
PUBLISHER_FIELDS = ("author", "email", "repository", "tracker", "homepage")
_BESIDE = ("metadata.txt", "LICENSE", "README.md", "resources/**/*", "i18n/*.mo")


def package(folder: Path) -> Path:
    """One folder with the code, and what lies beside the code in a checkout."""
    compile_catalogues()
    files = {path: path.relative_to(ROOT) for path in (ROOT / PLUGIN).rglob("*.py")}
    for pattern in _BESIDE:
        files |= {path: PLUGIN / path.relative_to(ROOT) for path in ROOT.glob(pattern)}
    folder.mkdir(parents=True, exist_ok=True)
    target = folder / f"{PLUGIN}-{metadata()['version']}.zip"
    with ZipFile(target, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path, name in sorted(files.items()):
            if path.is_file() and not any(part.startswith(".") for part in name.parts):
                archive.write(path, name)
    if target.stat().st_size > MAX_BYTES:
        target.unlink()
        raise SystemExit(f"The zip exceeds the plugin repository's {MAX_BYTES // 10**6} MB.")
    return target


def metadata() -> configparser.SectionProxy:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read(ROOT / "metadata.txt", encoding="utf-8")
    return parser["general"]


if __name__ == "__main__":
    print("Wrote", package(Path(sys.argv[1] if len(sys.argv) > 1 else "dist")))
    if missing := [field for field in PUBLISHER_FIELDS if not metadata().get(field)]:
        print("Before uploading it to the plugin repository, add to metadata.txt:", *missing)

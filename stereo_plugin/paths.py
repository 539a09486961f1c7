"""Where the files that ship with the code are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent


def bundled(*parts: str) -> Path:
    """A shipped file: inside the package once packaged, beside it in a checkout."""
    root = PACKAGE if (PACKAGE / "resources").is_dir() else PACKAGE.parent
    return root.joinpath(*parts)

"""QGIS 3.40 for macOS has Python 3.9, so everything outside the engine must run on it."""

import ast
import re

import pytest
import vermin

from stereo_plugin.paths import PACKAGE

OLDEST = (3, 9)
MODULES = sorted(set(PACKAGE.rglob("*.py")) - set((PACKAGE / "engine").rglob("*.py")))
TYPE_NAME = re.compile(r"None|(str|int|float|list|tuple|dict|[A-Z]\w*[a-z]\w*)(\[.*)?")


def unions_at_run_time(node):
    """Annotations are left to ruff, which makes sure that they are never evaluated."""
    is_or = isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr)
    if is_or and TYPE_NAME.fullmatch(ast.unparse(node.right)):
        yield ast.unparse(node)
    annotations = getattr(node, "annotation", None), getattr(node, "returns", None)
    for child in ast.iter_child_nodes(node):
        if child not in annotations:
            yield from unions_at_run_time(child)


def too_new(source):
    """What Python 3.9 lacks of the source's syntax, library calls and operators."""
    needed = vermin.detect(source, vermin.Config())[-1]
    versions = [] if needed is not None and needed <= OLDEST else [f"Python {needed}"]
    return [*versions, *unions_at_run_time(ast.parse(source))]


@pytest.mark.parametrize(
    "source",
    [
        "match a:\n case 1: pass",
        "zip(a, b, strict=True)",
        "from dataclasses import dataclass\n@dataclass(kw_only=True)\nclass A: pass",
        "from itertools import pairwise",
        "from typing import TypeAlias",
        "isinstance(event, Result | Failure)",
        "Pick = QgsMapLayer | str",
    ],
)
def test_newer_python_is_recognised(source):
    assert too_new(source)


def test_the_qgis_side_runs_on_the_oldest_python():
    found = {str(path.relative_to(PACKAGE)): too_new(path.read_text("utf-8")) for path in MODULES}
    assert {name: faults for name, faults in found.items() if faults} == {}

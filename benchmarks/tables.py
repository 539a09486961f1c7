"""Writes a benchmark's table into docs/methods, between two markers that bear its name."""

import re
from pathlib import Path

_DOCS = Path(__file__).resolve().parents[1] / "docs" / "methods"


def publish(page: str, name: str, header: list[str], rows: list[list[str]]) -> None:
    table = "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])
    print(table)
    path = _DOCS / page
    old = re.search(f"<!-- {name} -->\n(.*?)<!-- end -->", text := path.read_text(), re.DOTALL)
    path.write_text(text[: old.start(1)] + table + text[old.end(1) :])

"""Keeps the catalogues in i18n/ in step with the source.

python -m scripts.translations LANGUAGE        prints the texts that it lacks, as JSON
python -m scripts.translations LANGUAGE FILE   adds that JSON, filled in, and drops unused texts
"""

import ast
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from string import Formatter

from stereo_plugin.paths import PACKAGE, bundled
from stereo_plugin.protocol.jobs import JOBS
from stereo_plugin.protocol.options import Kind

_TEMPLATE_ARGUMENT = {"tr": 0, "Message": 0, "UserError": 1}


def source_texts() -> list[str]:
    """Every text that an analyst can see and that has words of its own."""
    found = {*_declared_texts()}
    for path in PACKAGE.rglob("*.py"):
        found.update(template for _, template in templates_in(path) if template)
    return sorted(text for text in found if _has_words(text))


def templates_in(path: Path) -> Iterator[tuple[ast.expr, str | None]]:
    """Each template argument in a module, and its text if it is a literal."""
    for call in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name):
            place = _TEMPLATE_ARGUMENT.get(call.func.id, len(call.args))
            for argument in call.args[place : place + 1]:
                yield argument, argument.value if isinstance(argument, ast.Constant) else None


def placeholders(template: str) -> set[tuple[str, str]]:
    """Their names and number formats. Where a comma is the decimal mark, it must not group."""
    fields = Formatter().parse(template)
    return {(name, layout.replace(",", "")) for _, name, layout, _ in fields if name}


def _has_words(template: str) -> bool:
    return any(letter.isalpha() for words, *_ in Formatter().parse(template) for letter in words)


def _declared_texts() -> Iterator[str]:
    for job in JOBS.values():
        yield from (job.title, job.description)
        for _, declared, _ in job.options():
            yield from (declared.label, declared.help)
            if declared.kind in (Kind.CHOICE, Kind.MODEL):
                yield from declared.choices


def main(language: str, additions: str | None = None) -> None:
    path = bundled("i18n", f"{language}.json")
    catalogue = json.loads(path.read_bytes()) if path.exists() else {"note": "", "texts": {}}
    known, wanted = catalogue["texts"], source_texts()
    if additions:
        known |= json.loads(Path(additions).read_bytes())
        catalogue["texts"] = {text: known[text] for text in wanted if known.get(text)}
        path.write_text(_as_json(catalogue), "utf-8")
    print(_as_json({text: "" for text in wanted if not known.get(text)}), end="")


def _as_json(content: dict) -> str:
    return json.dumps(content, indent=1, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])

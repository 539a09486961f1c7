"""Keeps the gettext catalogues in i18n/ in step with the source.

python -m scripts.translations              compiles each LANGUAGE.po to the .mo that is loaded
python -m scripts.translations LANGUAGE     first updates that .po, and prints the texts it lacks
"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path
from string import Formatter

import polib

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


def update(path: Path) -> list[str]:
    """Adds the source's new texts to a .po file and drops unused ones. Returns the untranslated."""
    catalogue = polib.pofile(path, wrapwidth=0) if path.exists() else polib.POFile(wrapwidth=0)
    catalogue.metadata |= {
        "Project-Id-Version": "Stereo DSM",
        "Language": path.stem,
        "MIME-Version": "1.0",
        "Content-Type": "text/plain; charset=UTF-8",
        "Content-Transfer-Encoding": "8bit",
    }
    known = {entry.msgid: entry for entry in catalogue if not entry.obsolete}
    catalogue[:] = [known.get(text) or polib.POEntry(msgid=text) for text in source_texts()]
    catalogue.save(str(path), newline="\n")
    return [entry.msgid for entry in catalogue if not entry.translated()]


def compile_catalogues() -> None:
    for path in bundled("i18n").glob("*.po"):
        polib.pofile(path).save_as_mofile(str(path.with_suffix(".mo")))


if __name__ == "__main__":
    for language in sys.argv[1:]:
        for text in update(bundled("i18n", f"{language}.po")):
            print(text)
    compile_catalogues()

"""The analyst's language. Catalogues are `i18n/<language>.json`, keyed by the English text."""

import json
import re
from functools import cache
from typing import Any

from qgis.core import QgsApplication

from .paths import bundled
from .protocol.jobs import JOBS
from .protocol.messages import Message

_FLAG = re.compile(r"(?<!\S)--([a-z]+(?:-[a-z]+)*)")


def tr(template: str, /, **values: Any) -> str:
    """The plugin's own text. The template is a literal, so that it can be extracted."""
    return spoken(Message(template, **values))


def spoken(message: Message) -> str:
    return message.text(translate)


def translate(english: str) -> str:
    """A text that is declared elsewhere, such as an option's label."""
    return _FLAG.sub(_as_label, _catalogue().get(english) or english)


def _as_label(flag: re.Match[str]) -> str:
    """The engine's advice names command-line flags, which QGIS shows as labelled fields."""
    labels = {
        declared.label
        for job in JOBS.values()
        for name, declared, _ in job.options()
        if name == flag[1].replace("-", "_")
    }
    return f'"{translate(min(sorted(labels), key=len))}"' if labels else flag[0]


def language() -> str:
    """QGIS's language if there is a catalogue for it, else English."""
    return QgsApplication.locale()[:2] if _catalogue() else "en"


@cache
def _catalogue() -> dict[str, str]:
    path = bundled("i18n", f"{QgsApplication.locale()[:2]}.json")
    return json.loads(path.read_text("utf-8"))["texts"] if path.is_file() else {}

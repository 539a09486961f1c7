"""The analyst's language. Catalogues are `i18n/<language>.json`, keyed by the English text."""

import json
from functools import cache
from typing import Any

from qgis.core import QgsApplication

from .paths import bundled
from .protocol.messages import Message


def tr(template: str, /, **values: Any) -> str:
    """The plugin's own text. The template is a literal, so that it can be extracted."""
    return spoken(Message(template, **values))


def spoken(message: Message) -> str:
    return message.text(translate)


def translate(english: str) -> str:
    """A text that is declared elsewhere, such as an option's label."""
    return _catalogue().get(english) or english


def language() -> str:
    """QGIS's language if there is a catalogue for it, else English."""
    return QgsApplication.locale()[:2] if _catalogue() else "en"


@cache
def _catalogue() -> dict[str, str]:
    path = bundled("i18n", f"{QgsApplication.locale()[:2]}.json")
    return json.loads(path.read_text("utf-8"))["texts"] if path.is_file() else {}

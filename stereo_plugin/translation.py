"""The analyst's language, which is QGIS's."""

import re
from typing import Any

from qgis.core import QgsApplication

from .protocol.catalogues import catalogue
from .protocol.jobs import JOBS
from .protocol.messages import Message

_FLAG = re.compile(r"(?<!\S)--([a-z]+(?:-[a-z]+)*)")


def tr(template: str, /, **values: Any) -> str:
    """The plugin's own text. The template is a literal, so that it can be extracted."""
    return localised(Message(template, **values))


def localised(message: Message) -> str:
    return message.text(translate)


def translate(english: str) -> str:
    """A text that is declared elsewhere, such as an option's label."""
    # gettext answers an empty text with the catalogue's header.
    return english and _FLAG.sub(_as_label, catalogue(language()).gettext(english))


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
    code = QgsApplication.locale()[:2]
    return code if catalogue(code).info() else "en"

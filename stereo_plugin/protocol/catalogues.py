"""Translations, as gettext catalogues. `scripts.translations` compiles them from `i18n/*.po`."""

from __future__ import annotations

from functools import cache
from gettext import GNUTranslations, NullTranslations

from ..paths import bundled


@cache
def catalogue(language: str) -> NullTranslations:
    """A language's catalogue. Without one, every text stays English and `info()` is empty."""
    path = bundled("i18n", f"{language}.mo")
    if not path.is_file():
        return NullTranslations()
    with path.open("rb") as file:
        return GNUTranslations(file)

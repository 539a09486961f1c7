import ast

import polib
import pytest
from qgis.core import QgsApplication

from scripts.translations import (
    compile_catalogues,
    placeholders,
    source_texts,
    templates_in,
    update,
)
from stereo_plugin import translation
from stereo_plugin.engine.evaluation.report.page import Page
from stereo_plugin.paths import PACKAGE, bundled
from stereo_plugin.protocol.jobs.match import Match
from stereo_plugin.protocol.messages import Message, UserError


@pytest.fixture(params=sorted(bundled("i18n").glob("*.po")), ids=lambda path: path.stem)
def texts(request):
    return {each.msgid: each.msgstr for each in polib.pofile(request.param).translated_entries()}


def test_the_catalogue_is_up_to_date(texts):
    assert set(texts) == set(source_texts()), "see python -m scripts.translations"


def test_translations_keep_their_placeholders(texts):
    assert [text for text, own in texts.items() if placeholders(text) != placeholders(own)] == []


def test_an_update_keeps_translations_and_drops_unused_texts(tmp_path):
    path = tmp_path / "fr.po"
    path.write_text('msgid "Cancel"\nmsgstr "Annuler"\n\nmsgid "Unused"\nmsgstr "Inutile"\n')
    assert set(update(path)) == set(source_texts()) - {"Cancel"}
    assert [each.msgstr for each in polib.pofile(path).translated_entries()] == ["Annuler"]


def test_no_template_is_built_at_run_time():
    built = [
        f"{path.name}:{argument.lineno}"
        for path in PACKAGE.rglob("*.py")
        for argument, _ in templates_in(path)
        if isinstance(argument, ast.JoinedStr | ast.BinOp | ast.IfExp | ast.Call)
    ]
    assert built == []


def test_advice_names_fields_rather_than_flags():
    advice = Message("Give --ortho-dem, not {file}.", file="a --frames b")
    assert translation.localised(advice) == 'Give "Orthophotos\' DEM", not a --frames b.'


def test_an_engine_error_is_shown_in_qgis_language(monkeypatch):
    monkeypatch.setattr(QgsApplication, "locale", lambda: "de_AT")
    compile_catalogues()
    with pytest.raises(UserError) as caught:
        Match(left="a", right="b", output="c", device="abacus")
    assert translation.localised(caught.value.message).startswith("Gerät kann nicht „abacus“ sein")
    assert (translation.language(), translation.translate("")) == ("de", "")
    assert Page(Message("Cancel"), "de").text(Message("Cancel")) == "Abbrechen"

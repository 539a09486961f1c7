"""QGIS 4 runs on Qt 6, which drops some spellings that Qt 5 accepts."""

import ast

from qgis import core, gui
from qgis.PyQt import QtCore, QtGui, QtNetwork, QtWidgets

from stereo_plugin.paths import PACKAGE

MODULES = (core, gui, QtCore, QtGui, QtNetwork, QtWidgets)


def old_spellings(source):
    for node in ast.walk(ast.parse(source)):
        if not isinstance(node, ast.Attribute):
            continue
        name = getattr(node.value, "id", "")
        owner = next((getattr(each, name) for each in MODULES if hasattr(each, name)), None)
        is_enum_member = name.startswith("Q") and isinstance(getattr(owner, node.attr, None), int)
        if is_enum_member or node.attr == "exec_":
            yield ast.unparse(node)


def test_enums_are_scoped_and_exec_has_no_underscore():
    old = "Qt.Checked, Qt.CheckState.Checked, QgsTask.Silent, dialog.exec_()"
    assert list(old_spellings(old)) == ["Qt.Checked", "QgsTask.Silent", "dialog.exec_"]
    sources = (path.read_text("utf-8") for path in PACKAGE.rglob("*.py"))
    assert not [spelling for source in sources for spelling in old_spellings(source)]

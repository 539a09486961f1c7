"""A page built as a tree, so that no text, whoever wrote it, can become markup."""

from base64 import b64encode
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement  # nosec B405: writes only

from ....paths import bundled
from ....protocol.catalogues import catalogue
from ....protocol.messages import Message

Text = Message | str

_NAMES_LISTED = 50
_ROWS_KEPT_TOGETHER = 20  # a longer table would leave a printed page nearly empty


class Page:
    def __init__(self, title: Text, language: str) -> None:
        self._translate = catalogue(language).gettext
        self._root = Element("html", lang=language)
        head = SubElement(self._root, "head")
        SubElement(head, "meta", charset="utf-8")
        SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
        self.add(head, "title", title)
        self.add(head, "style", bundled("resources", "styles", "report.css").read_text("utf-8"))
        self.body = SubElement(self._root, "body")

    def text(self, text: Text) -> str:
        return text if isinstance(text, str) else text.text(self._translate)

    def add(self, parent: Element, tag: str, text: Text = "", kind: str = "") -> Element:
        element = SubElement(parent, tag, {"class": kind} if kind else {})
        element.text = self.text(text)
        return element

    def heading(self, title: Message, explanation: Message | None = None) -> None:
        self.add(self.body, "h2", title)
        if explanation:
            self.add(self.body, "p", explanation, "hint")

    def table(
        self,
        header: Sequence[Text],
        rows: Iterable[Sequence[Text]],
        kind: str,
        marked: Container[int] = (),
    ) -> None:
        rows = list(rows)
        frame = "scrolls" if len(rows) > _ROWS_KEPT_TOGETHER else "scrolls unbroken"
        table = self.add(self.add(self.body, "div", kind=frame), "table", kind=kind)
        if header:
            line = self.add(self.add(table, "thead"), "tr")
            for cell in header:
                self.add(line, "th", cell)
        body = self.add(table, "tbody")
        for index, (name, *cells) in enumerate(rows):
            line = self.add(body, "tr", kind="marked" if index in marked else "")
            self.add(line, "th", name)
            for cell in cells:
                self.add(line, "td", cell)

    def figure(self, parent: Element, png: bytes, caption: Text) -> None:
        figure = self.add(parent, "figure")
        source = "data:image/png;base64," + b64encode(png).decode()
        SubElement(figure, "img", src=source, alt=self.text(caption))
        self.add(figure, "figcaption", caption)

    def write(self, path: Path) -> None:
        with path.open("wb") as file:
            file.write(b"<!DOCTYPE html>\n")
            ElementTree(self._root).write(file, encoding="utf-8", method="html")


def number(value: float | None, digits: int, sign: str = "") -> str:
    # Adding zero takes the sign off a -0.
    return "\N{EN DASH}" if value is None else f"{round(value, digits) + 0.0:{sign}.{digits}f}"


def listing(names: list[str], separator: str) -> str:
    return separator.join(names[:_NAMES_LISTED] + ["…"] * (len(names) > _NAMES_LISTED))

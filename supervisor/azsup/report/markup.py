"""HTML in which plain strings are always text: only what is made here counts as markup.

A report is made to be shared, so secrets are masked in all of its text.
"""

import html
from collections.abc import Iterable, Sequence

from azsup.runs.secrets import mask_text
from azsup.runs.text import inert


class Html(str):
    __slots__ = ()


def tag(name: str, /, *children: str, **attributes: object) -> Html:
    """`class_="a"` is `class="a"`, and `text_anchor` is `text-anchor`."""
    pairs = "".join(
        f' {key.strip("_").replace("_", "-")}="{_text(str(value))}"'
        for key, value in attributes.items()
        if value not in (None, "")
    )
    inside = "".join(child if isinstance(child, Html) else _text(child) for child in children)
    return Html(f"<{name}{pairs}>{inside}</{name}>")


def table(
    header: Sequence[str], rows: Iterable[Sequence[str]], numeric: Sequence[int] = ()
) -> Html:
    def row(kind: str, cells: Sequence[str]) -> Html:
        made = (tag(kind, cell, class_="n" * (at in numeric)) for at, cell in enumerate(cells))
        return tag("tr", *made)

    head = [row("th", header)] if header else []
    return tag("div", tag("table", *head, *(row("td", cells) for cells in rows)), class_="wide")


def _text(text: str) -> str:
    return html.escape("\n".join(map(inert, mask_text(text).split("\n"))))

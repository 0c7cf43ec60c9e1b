"""Building HTML so that text is escaped unless it was made here."""

import html
from collections.abc import Iterable


class Markup(str):
    """Finished HTML. Any other string is text."""


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """An element. In an attribute's name, `_` stands for `-`, and a trailing one is dropped."""
    opening = name + "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
        for key, value in attributes.items()
    )
    return Markup(f"<{opening}>{join(children)}</{name}>")


def join(children: Iterable[object]) -> Markup:
    return Markup(
        "".join(
            child if isinstance(child, Markup) else html.escape(str(child)) for child in children
        )
    )

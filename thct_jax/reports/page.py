"""What every report is made of: one HTML file, which loads nothing and runs no script."""

import math
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from thct_jax.files import atomic_write
from thct_jax.reports.charts import line_chart
from thct_jax.reports.markup import Markup, join, tag

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"""
_KICKER = tag("p", "THCT-Net evaluation", class_="kicker")
_STREAM_NAMES = {"cnn": "CNN", "transformer": "Transformer"}


def is_report(path: Path) -> bool:
    page = path.read_text(encoding="utf-8")
    return page.startswith(_HEAD) and f"<main>{_KICKER}" in page


def write_page(path: Path, title: str, caveats: Sequence[str], *parts: Markup) -> None:
    notes = tag("ul", *(tag("li", text) for text in caveats), class_="caveats") if caveats else ""
    body = tag("main", _KICKER, tag("h1", title), notes, *parts)
    style = resources.files(__package__).joinpath("report.css").read_text(encoding="utf-8")
    page = _HEAD + join([tag("title", title), tag("style", Markup(style)), body]) + "\n</html>\n"
    with atomic_write(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


def headline(*figures: tuple[str, str, str]) -> Markup:
    """A tile for each name, value and note."""
    tiles = [
        tag("div", tag("h3", name), tag("strong", value), tag("p", note))
        for name, value, note in figures
    ]
    return tag("div", *tiles, class_="headline")


def curves(history: list[dict[str, Any]]) -> Markup:
    keys = dict.fromkeys(key for row in history for key in row)
    charts = []
    for title, quantity, scale, unit in [
        ("Top-1", "top1", 100, "%"),
        ("Loss", "loss", 1, ""),
        ("Learning rate", "learning_rate", 1, ""),
    ]:
        curves: dict[str, list[tuple[float, float]]] = {}
        for key in sorted(keys, key=lambda key: not key.startswith("train/")):
            split, _, name = key.rpartition("/")
            for row in history:
                if name == quantity and math.isfinite(row.get(key, math.nan)):
                    curves.setdefault(split or "last", []).append((row["epoch"], scale * row[key]))
        if curves:
            charts.append(line_chart(title, curves, unit))
    if not charts:
        return section("curves", "Learning curves", "These weights have no training history.")
    note = "Training figures come from augmented clips and the smoothed loss that is optimised."
    return section("curves", "Learning curves", note, tag("div", *charts, class_="charts"))


def section(name: str, heading: str, note: str, *content: Markup) -> Markup:
    return tag("section", tag("h2", heading), tag("p", note), *content, id=name)


def table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> Markup:
    head = tag("thead", tag("tr", *(tag("th", cell) for cell in header)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body, class_="list"), class_="sheet", tabindex=0)


def words(text: str) -> Markup:
    """A cell that holds words, among cells that hold numbers."""
    return tag("span", text, class_="words")


def bar(share: float) -> Markup:
    return tag("span", f"{share:.1%}", class_="bar", style=f"--share:{share:.3f}")


def stream_name(name: str) -> str:
    return _STREAM_NAMES.get(name, name)

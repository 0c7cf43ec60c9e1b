"""What every report is: one HTML file, which loads nothing and runs no script."""

import functools
from pathlib import Path
from typing import Any

import jinja2

from thct_jax.files import atomic_write
from thct_jax.reports.charts import PLOT

_POLICY = """<meta http-equiv="Content-Security-Policy" content="default-src 'none';"""
_KICKER = '<main><p class="kicker">THCT-Net evaluation</p>'
_STREAM_NAMES = {"cnn": "CNN", "transformer": "Transformer"}


def is_report(path: Path) -> bool:
    page = path.read_text(encoding="utf-8")
    return page.startswith("<!doctype html>\n") and _POLICY in page and _KICKER in page


def write_page(path: Path, template: str, **values: Any) -> None:
    page = _templates().get_template(template).render(values)
    with atomic_write(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,  # The names of classes and clips are the user's text.
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["plot"] = PLOT
    templates.filters |= {
        "percent": "{:.1%}".format,
        "thousands": "{:,.0f}".format,
        "stream_name": lambda name: _STREAM_NAMES.get(name, name),
    }
    return templates

"""The report on a per-frame run: its figures, and true and found timelines one above the other."""

from pathlib import Path
from typing import Any

import numpy as np

from thct_jax.reports import page
from thct_jax.reports.markup import Markup, tag
from thct_jax.timeline.matching import Timeline, count_matches

MAX_RECORDINGS = 40
_WIDTH = 1000


def write_timeline_report(
    path: Path,
    *,
    title: str,
    timelines: dict[str, Timeline],
    classes: list[str],
    metrics: dict[str, Any],
    history: list[dict[str, Any]],
    fps: float | None,
) -> None:
    counts = f"{metrics['num_found']:,} found, {metrics['num_segments']:,} annotated"
    headline = page.headline(
        ("F1 at IoU 0.5", f"{metrics['f1_50']:.3f}", counts),
        ("F1 at IoU 0.25", f"{metrics['f1_25']:.3f}", "with looser boundaries"),
        ("Frame accuracy", f"{metrics['frame_accuracy']:.1%}", "background included"),
        ("Recordings", f"{metrics['num_recordings']:,}", f"in the {metrics['split']} split"),
    )
    sections = _timelines(timelines, classes, fps), _classes(metrics), _streams(metrics)
    page.write_page(path, title, metrics["caveats"], headline, *sections, page.curves(history))


def _timelines(timelines: dict[str, Timeline], classes: list[str], fps: float | None) -> Markup:
    def errors(name: str) -> int:
        _, true, found = timelines[name]
        return len(true) + len(found) - 2 * count_matches(true, found, 0.5).total()

    def time(frame: int) -> str:
        return f"{frame / fps:,.1f} s" if fps else f"frame {frame:,}"

    def strip(name: str, rows: np.ndarray, length: int) -> Markup:
        bars = [
            tag(
                "rect",
                tag("title", f"{classes[label]}: {time(start)} to {time(end)}"),
                x=f"{_WIDTH * start / length:.2f}",
                width=f"{max(_WIDTH * (end - start) / length, 0.5):.2f}",
                height=1,
                fill=_colour(label),
            )
            for start, end, label in rows.tolist()
        ]
        shape = {"viewBox": f"0 0 {_WIDTH} 1", "preserveAspectRatio": "none"}
        return tag(
            "div", tag("span", name), tag("svg", *bars, role="img", aria_label=name, **shape)
        )

    shown = sorted(timelines, key=errors, reverse=True)[:MAX_RECORDINGS]
    figures = []
    for name in shown:
        length, true, found = timelines[name]
        caption = tag("figcaption", tag("code", name), f" to {time(length)}")
        strips = strip("True", true, length), strip("Predicted", found, length)
        figures.append(tag("figure", caption, *strips))
    keys = [tag("span", name, style=f"--key:{_colour(k)}") for k, name in enumerate(classes) if k]
    note = f"{len(shown):,} of {len(timelines):,} recordings, those with the most errors first. "
    note += "Point at a segment for its class and times."
    content = tag("p", *keys, class_="legend"), tag("div", *figures, class_="timelines")
    return page.section("timelines", "Timelines", note, *content)


def _classes(metrics: dict[str, Any]) -> Markup:
    weakest_first = sorted(metrics["per_class"].items(), key=lambda item: item[1]["f1_50"])
    rows = [
        [
            name,
            f"{of['num_segments']:,}",
            f"{of['num_found']:,}",
            page.bar(of["f1_50"]),
            *(f"{of[key]:.1%}" for key in ("precision_50", "recall_50", "f1_25")),
        ]
        for name, of in weakest_first
    ]
    header = ["Class", "Annotated", "Found", "F1 at 0.5", "Precision", "Recall", "F1 at 0.25"]
    note = "A found segment is right if it has an annotated one's class and overlaps it enough."
    return page.section("classes", "Classes", note, page.table(header, rows))


def _streams(metrics: dict[str, Any]) -> Markup:
    named = {page.stream_name(name): of for name, of in metrics["streams"].items()}
    rows = [
        [name, page.bar(of["f1_50"]), f"{of['f1_25']:.1%}", f"{of['frame_accuracy']:.1%}"]
        for name, of in ({"Fusion": metrics} | named).items()
    ]
    header = ["Scores", "F1 at 0.5", "F1 at 0.25", "Frame accuracy"]
    return page.section("streams", "Streams", "Each is decoded alike.", page.table(header, rows))


def _colour(label: int) -> str:
    """Hues a golden angle apart stay distinct for any number of classes."""
    return f"hsl({(label * 137.5 + 75) % 360:.0f} 65% {(42, 58)[label % 2]}%)"

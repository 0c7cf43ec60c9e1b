"""The report on a per-frame run: its figures, and true and found timelines one above the other."""

from pathlib import Path
from typing import Any

import numpy as np

from thct_jax.reports.charts import learning_curves
from thct_jax.reports.page import write_page
from thct_jax.timeline.metrics import Timeline, count_matches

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
    def errors(name: str) -> int:
        _, true, found = timelines[name]
        return len(true) + len(found) - 2 * count_matches(true, found, 0.5).total()

    shown = sorted(timelines, key=errors, reverse=True)[:MAX_RECORDINGS]
    write_page(
        path,
        "timelines.html",
        title=title,
        metrics=metrics,
        legend=[(name, _colour(label)) for label, name in enumerate(classes) if label],
        width=_WIDTH,
        recordings=[{"name": name, **_strips(timelines[name], classes, fps)} for name in shown],
        charts=learning_curves(history),
    )


def _strips(timeline: Timeline, classes: list[str], fps: float | None) -> dict[str, Any]:
    length, true, found = timeline

    def time(frame: int) -> str:
        return f"{frame / fps:,.1f} s" if fps else f"frame {frame:,}"

    def bars(rows: np.ndarray) -> list[dict[str, Any]]:
        return [
            {
                "title": f"{classes[label]}: {time(start)} to {time(end)}",
                "x": round(_WIDTH * start / length, 2),
                "width": round(max(_WIDTH * (end - start) / length, 0.5), 2),
                "colour": _colour(label),
            }
            for start, end, label in rows.tolist()
        ]

    return {"end": time(length), "strips": {"True": bars(true), "Predicted": bars(found)}}


def _colour(label: int) -> str:
    """Hues a golden angle apart stay distinct for any number of classes."""
    return f"hsl({(label * 137.5 + 75) % 360:.0f} 65% {(42, 58)[label % 2]}%)"

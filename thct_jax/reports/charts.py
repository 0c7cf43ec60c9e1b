"""The geometry of the report's pictures, which the templates draw as SVG."""

import math
from typing import Any, NamedTuple

import numpy as np

from thct_jax.reports.projection import ASPECT, entity_colour, project, visible_bones
from thct_jax.skeletons import Layout, Skeleton


class _Box(NamedTuple):
    left: int
    right: int
    top: int
    bottom: int


PLOT = _Box(50, 326, 10, 180)  # Within a chart of 340 by 216.
_CLIP_HEIGHT = 300
_CLIP_FRAMES = 48
_FRAMES_A_SECOND = 14
# Each chart's title, unit and keys in the history. The two losses differ, so each has its own axis.
_CHARTS = [
    ("Top-1", "%", ["train/top1", "validation/top1"]),
    ("Training loss", "", ["train/loss"]),
    ("Validation loss (plain cross entropy)", "", ["validation/loss"]),
    ("Learning rate", "", ["learning_rate"]),
]


def learning_curves(history: list[dict[str, Any]]) -> list[dict[str, Any]]:
    charts = []
    for title, unit, keys in _CHARTS:
        scale, curves = 100 if unit == "%" else 1, {}
        for key in keys:
            if rows := [row for row in history if math.isfinite(row.get(key, math.nan))]:
                name = key.rpartition("/")[0] or "last"
                curves[name] = [(row["epoch"], scale * row[key]) for row in rows]
        if curves:
            charts.append({"title": title, **_line_chart(curves, unit)})
    return charts


def _line_chart(curves: dict[str, list[tuple[float, float]]], unit: str) -> dict[str, Any]:
    """Places each named curve of (epoch, value), on an axis that starts at zero."""
    epochs, values = np.concatenate(list(curves.values())).T
    first, last = epochs.min(), max(epochs.max(), epochs.min() + 1)
    step = _tick_step(values.max() or 1)
    levels = step * np.arange(max(math.ceil(values.max() / step - 1e-6), 1) + 1)
    every = max(int(_tick_step(last - first)), 1)
    marked_epochs = range(math.ceil(first / every) * every, int(last) + 1, every)

    def x(epoch: float) -> float:
        return round(PLOT.left + (PLOT.right - PLOT.left) * (epoch - first) / (last - first), 1)

    def y(value: float) -> float:
        return round(PLOT.bottom - (PLOT.bottom - PLOT.top) * value / levels[-1], 1)

    return {
        "levels": [(y(level), f"{level:g}{unit}") for level in levels],
        "epochs": [(x(epoch), epoch) for epoch in marked_epochs],
        "curves": [
            {
                "points": [(x(epoch), y(value)) for epoch, value in curve],
                "colour": entity_colour(index),
                "legend": f"{name} {curve[-1][1]:.3g}{unit}",
            }
            for index, (name, curve) in enumerate(curves.items())
        ],
    }


def film_of(poses: np.ndarray, layout: Layout) -> dict[str, Any]:
    """A clip's frames, each as the outline and the colour of every entity."""
    frames = [
        [
            (_outline(entities[entity], skeleton), entity_colour(entity))
            for entity, skeleton in enumerate(layout.skeletons)
        ]
        for entities in project(poses, layout, _CLIP_FRAMES) * _CLIP_HEIGHT
    ]
    size = {"width": round(_CLIP_HEIGHT * ASPECT), "height": _CLIP_HEIGHT}
    return {"frames": frames, "seconds": round(len(frames) / _FRAMES_A_SECOND, 2), **size}


def _outline(joints: np.ndarray, skeleton: Skeleton) -> str:
    """One entity as path data: a line for each bone and a small ring for each joint."""
    bones = visible_bones(joints, skeleton).reshape(-1, 4)
    lines = [f"M{x:.0f} {y:.0f} {to_x:.0f} {to_y:.0f}" for x, y, to_x, to_y in bones]
    rings = [f"M{x:.0f} {y + 2:.0f}a2 2 0 1 1 .1 0" for x, y in joints[np.isfinite(joints[:, 0])]]
    return "".join(lines + rings)


def _tick_step(span: float) -> float:
    """The smallest round step that covers the span in five."""
    power = 10.0 ** math.floor(math.log10(span / 5))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= span / 5.001)

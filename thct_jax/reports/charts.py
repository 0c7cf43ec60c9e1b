"""The report's pictures, as inline SVG that needs no script."""

import math

import numpy as np

from thct_jax.reports.markup import Markup, tag
from thct_jax.reports.projection import ASPECT, entity_colour, project, visible_bones
from thct_jax.skeletons import Layout, Skeleton

_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 326, 10, 180  # The plot within a chart of 340 by 216.
_CLIP_HEIGHT = 300
_CLIP_FRAMES = 48
_FRAMES_A_SECOND = 14


def line_chart(title: str, curves: dict[str, list[tuple[float, float]]], unit: str = "") -> Markup:
    """Draws each named curve of (epoch, value), on an axis that starts at zero."""
    epochs, values = np.concatenate(list(curves.values())).T
    first, last = epochs.min(), max(epochs.max(), epochs.min() + 1)
    step = _tick_step(values.max() or 1)
    levels = step * np.arange(max(math.ceil(values.max() / step - 1e-6), 1) + 1)

    def x(epoch: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (epoch - first) / (last - first), 1)

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * value / levels[-1], 1)

    parts = [tag("text", "epoch", x=(_LEFT + _RIGHT) / 2, y=_BOTTOM + 33)]
    for level in levels:
        parts.append(tag("path", d=f"M{_LEFT} {y(level)}H{_RIGHT}", class_="grid"))
        parts.append(tag("text", f"{level:g}{unit}", x=_LEFT - 7, y=y(level) + 4, class_="level"))
    every = max(int(_tick_step(last - first)), 1)
    for epoch in range(math.ceil(first / every) * every, int(last) + 1, every):
        parts.append(tag("text", epoch, x=x(epoch), y=_BOTTOM + 17))

    legend = []
    for index, (name, curve) in enumerate(curves.items()):
        colour, (end, final) = entity_colour(index), curve[-1]
        points = " ".join(f"{x(epoch)},{y(value)}" for epoch, value in curve)
        parts.append(tag("polyline", points=points, stroke=colour))
        parts.append(tag("circle", cx=x(end), cy=y(final), r=3, fill=colour))
        legend.append(tag("span", f"{name} {final:.3g}{unit}", style=f"--key:{colour}"))
    picture = tag("svg", *parts, viewBox="0 0 340 216", role="img", aria_label=title)
    return tag("figure", tag("h3", title), tag("p", *legend, class_="legend"), picture)


def animated_clip(poses: np.ndarray, layout: Layout) -> Markup:
    """Lays a clip's frames side by side, as a film that the style sheet moves past a window."""
    view = project(poses, layout, _CLIP_FRAMES) * _CLIP_HEIGHT
    width = round(_CLIP_HEIGHT * ASPECT)
    frames = []
    for index, entities in enumerate(view):
        paths = [
            tag("path", d=_outline(entities[entity], skeleton), stroke=entity_colour(entity))
            for entity, skeleton in enumerate(layout.skeletons)
        ]
        frames.append(tag("g", *paths, transform=f"translate({index * width})"))
    timing = f"--frames:{len(view)};--width:{width}px;--time:{len(view) / _FRAMES_A_SECOND:.2f}s"
    film = tag("g", *frames, class_="film", style=timing)
    return tag(
        "svg", film, viewBox=f"0 0 {width} {_CLIP_HEIGHT}", role="img", aria_label="The clip"
    )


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

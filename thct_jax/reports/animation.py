"""A clip as an animated GIF."""

import textwrap
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from thct_jax.errors import UserError
from thct_jax.files import MARK, atomic_write, check_replaceable
from thct_jax.reports.drawing import SHADE, draw_skeletons, font_for, printable, shade_colour
from thct_jax.reports.projection import ASPECT, entity_colour, project
from thct_jax.skeletons import Layout

MAX_FRAMES = 200  # A longer clip is shown faster.
_FRAME_MILLISECONDS = 60
_HEIGHT = 360
_WIDTH = round(_HEIGHT * ASPECT)
_OVERSAMPLING = 2  # Pillow draws jagged lines, so they are drawn larger and then reduced.
_INK = "#1c2330"
_FONT_SIZE = 17
_LINE_HEIGHT = round(1.4 * _FONT_SIZE)
_LEGEND_COLUMNS = 2


def check_destination(out: Path) -> None:
    """Refuses a name that is not a GIF's, and a file that is not an earlier animation."""
    if out.suffix.lower() != ".gif":
        raise UserError(f"{out}: give a name that ends in .gif, or in .mp4 to draw on a video.")
    check_replaceable(out, _is_our_animation)


def write_animation(
    poses: np.ndarray,
    layout: Layout,
    out: Path,
    caption: str = "",
    legend: Mapping[int, str] | None = None,
    shading: np.ndarray | None = None,
) -> None:
    """Animates [T, M, V, C] upright, with one colour for each entity and the caption below.

    `legend` has the names of the entities, by their index. `shading` [T, M, V] runs from 0 to 1.
    """
    check_destination(out)
    caption = printable(caption)
    background = _add_legend(_draw_background(caption), legend or {})
    colours = dict.fromkeys(map(entity_colour, range(len(layout.skeletons))))
    palette = _palette([_INK, SHADE, *colours])
    shown = np.linspace(0, len(poses) - 1, min(len(poses), MAX_FRAMES)).round().astype(int)
    shading = np.zeros((len(shown), *poses.shape[1:3])) if shading is None else shading[shown]
    frames = []
    for index, joints in enumerate(project(poses[shown], layout, MAX_FRAMES)):
        frame = background.copy()
        frame.paste(_draw_frame(joints, layout, shading[index]))
        _draw_progress(frame, shading.max(axis=(1, 2)), done=index + 1)
        frames.append(frame.quantize(palette=palette, dither=Image.Dither.NONE))
    with atomic_write(out) as temporary:
        frames[0].save(
            temporary,
            save_all=True,
            append_images=frames[1:],
            duration=_FRAME_MILLISECONDS,
            loop=0,
            comment=f"{MARK}: {caption}",
        )


def _is_our_animation(path: Path) -> bool:
    with Image.open(path, formats=["GIF"]) as gif:
        return gif.info["comment"].startswith(f"{MARK}:".encode()) and gif.width == _WIDTH


def _draw_frame(joints: np.ndarray, layout: Layout, shading: np.ndarray) -> Image.Image:
    width, height = _WIDTH * _OVERSAMPLING, _HEIGHT * _OVERSAMPLING
    image = Image.new("RGB", (width, height), "white")
    draw_skeletons(image, joints * height, layout, shading, line=3 * _OVERSAMPLING)
    return image.reduce(_OVERSAMPLING)


def _draw_progress(frame: Image.Image, shading: np.ndarray, done: int) -> None:
    """A bar along the foot of the picture. `shading` [T] colours the frames that mattered."""
    draw, edges = ImageDraw.Draw(frame, "RGBA"), np.linspace(0, _WIDTH, len(shading) + 1).round()
    for left, right, weight in zip(edges, edges[1:] - 1, shading, strict=False):
        draw.rectangle((left, _HEIGHT - 10, right, _HEIGHT - 3), shade_colour(weight))
    draw.rectangle((0, _HEIGHT - 2, edges[done], _HEIGHT - 1), "#c6c8cb")


def _draw_background(caption: str) -> Image.Image:
    font = font_for(caption, _FONT_SIZE)
    columns = 80
    while True:
        lines = textwrap.wrap(caption, columns, max_lines=4, placeholder="...")
        if columns < 10 or all(font.getlength(line) < 0.94 * _WIDTH for line in lines):
            break
        columns -= 2
    baselines = [_HEIGHT + _LINE_HEIGHT * (row + 1) for row in range(len(lines))]
    height = baselines[-1] + _LINE_HEIGHT // 2 if lines else _HEIGHT
    image = Image.new("RGB", (_WIDTH, height), "white")
    for line, baseline in zip(lines, baselines, strict=True):
        ImageDraw.Draw(image).text((_WIDTH / 2, baseline), line, _INK, font, anchor="ms")
    return image


def _add_legend(background: Image.Image, legend: Mapping[int, str]) -> Image.Image:
    """Each name in its entity's colour, below everything else."""
    if not legend:
        return background
    rows = -(-len(legend) // _LEGEND_COLUMNS)
    image = Image.new("RGB", (_WIDTH, background.height + rows * _LINE_HEIGHT), "white")
    image.paste(background)
    column_width = _WIDTH / min(len(legend), _LEGEND_COLUMNS)
    font = font_for(printable("".join(legend.values())), _FONT_SIZE)
    for place, (entity, name) in enumerate(legend.items()):
        row, column = divmod(place, _LEGEND_COLUMNS)
        name = printable(name)[:80]
        while font.getlength(name) > 0.94 * column_width:
            name = name[:-4] + "..."
        where = ((column + 0.5) * column_width, background.height + row * _LINE_HEIGHT)
        ImageDraw.Draw(image).text(where, name, entity_colour(entity), font, anchor="ma")
    return image


def _palette(colours: list[str]) -> Image.Image:
    """Each colour's blends with white. One palette for all frames keeps them from flickering."""
    ramps = np.linspace([ImageColor.getrgb(colour) for colour in colours], 255, 9)
    palette = Image.new("P", (1, 1))
    palette.putpalette(ramps.round().astype(np.uint8).tobytes())
    return palette

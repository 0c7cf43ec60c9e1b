"""A clip as an animated GIF."""

import contextlib
import textwrap
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from thct_jax.errors import UserError
from thct_jax.files import MARK, atomic_write, check_replaceable
from thct_jax.reports.projection import ASPECT, entity_colour, project, visible_bones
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
# Pillow's own font has little beyond ASCII. These come with Linux or macOS.
_SYSTEM_FONTS = ("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "Arial Unicode.ttf")

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def check_destination(out: Path) -> None:
    """Refuses a name that is not a GIF's, and a file that is not an earlier animation."""
    if out.suffix.lower() != ".gif":
        raise UserError(f"{out}: the animation is a GIF. Give a name that ends in .gif.")
    check_replaceable(out, _is_our_animation)


def write_animation(
    poses: np.ndarray,
    layout: Layout,
    out: Path,
    caption: str = "",
    legend: Mapping[int, str] | None = None,
) -> None:
    """Animates [T, M, V, C] upright, with one colour for each entity and the caption below.

    `legend` has the names of the entities, by their index.
    """
    check_destination(out)
    caption = _printable(caption)
    background = _add_legend(_draw_background(caption), legend or {})
    palette = _palette([_INK, *dict.fromkeys(map(entity_colour, range(len(layout.skeletons))))])
    view = project(poses, layout, MAX_FRAMES)
    frames = []
    for index, entities in enumerate(view):
        frame = background.copy()
        frame.paste(_draw_frame(entities, layout, progress=(index + 1) / len(view)))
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


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _draw_frame(entities: np.ndarray, layout: Layout, progress: float) -> Image.Image:
    width, height = _WIDTH * _OVERSAMPLING, _HEIGHT * _OVERSAMPLING
    image = Image.new("RGB", (width, height), "white")
    draw = ImageDraw.Draw(image)
    for entity, skeleton in enumerate(layout.skeletons):
        joints, colour = entities[entity] * height, entity_colour(entity)
        for bone in visible_bones(joints, skeleton):
            draw.line(bone.ravel().tolist(), colour, width=3 * _OVERSAMPLING)
        for joint in joints[np.isfinite(joints[:, 0])]:
            draw.circle(joint.tolist(), 3.5 * _OVERSAMPLING, colour)
    draw.rectangle((0, height - 2 * _OVERSAMPLING, progress * width, height), "#c6c8cb")
    return image.reduce(_OVERSAMPLING)


def _draw_background(caption: str) -> Image.Image:
    font = _font_for(caption)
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
    font = _font_for(_printable("".join(legend.values())))
    for place, (entity, name) in enumerate(legend.items()):
        row, column = divmod(place, _LEGEND_COLUMNS)
        name = _printable(name)[:80]
        while font.getlength(name) > 0.94 * column_width:
            name = name[:-4] + "..."
        where = ((column + 0.5) * column_width, background.height + row * _LINE_HEIGHT)
        ImageDraw.Draw(image).text(where, name, entity_colour(entity), font, anchor="ma")
    return image


def _font_for(text: str) -> Font:
    """The first font that lacks the fewest of the text's characters."""
    fonts = [ImageFont.load_default(_FONT_SIZE)]
    for name in _SYSTEM_FONTS:
        with contextlib.suppress(OSError):
            fonts.append(ImageFont.truetype(name, _FONT_SIZE))

    def missing(font: Font) -> int:
        placeholder = bytes(font.getmask("\uffff"))  # No font has this one.
        return sum(bytes(font.getmask(character)) == placeholder for character in set(text))

    return min(fonts, key=missing)


def _palette(colours: list[str]) -> Image.Image:
    """Each colour's blends with white. One palette for all frames keeps them from flickering."""
    ramps = np.linspace([ImageColor.getrgb(colour) for colour in colours], 255, 9)
    palette = Image.new("P", (1, 1))
    palette.putpalette(ramps.round().astype(np.uint8).tobytes())
    return palette

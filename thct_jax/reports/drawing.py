"""Skeletons and text on an image, for animations and videos alike."""

import contextlib

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from thct_jax.reports.projection import entity_colour, visible_bones
from thct_jax.skeletons import Layout

SHADE = "#ffd500"
_HALO = 5  # The radius of a joint's shade, in line widths.
# Pillow's own font has little beyond ASCII. These come with Linux or macOS.
_SYSTEM_FONTS = ("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "Arial Unicode.ttf")

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def draw_skeletons(
    image: Image.Image, joints: np.ndarray, layout: Layout, shading: np.ndarray, line: int
) -> None:
    """`joints` [M, V, 2] are in pixels, and NaN if absent. `shading` [M, V] runs from 0 to 1."""
    draw, present = ImageDraw.Draw(image, "RGBA"), np.isfinite(joints[..., 0])
    shaded = present & (shading > 0)
    for joint, weight in zip(joints[shaded], shading[shaded], strict=True):
        draw.circle(joint.tolist(), _HALO * line, shade_colour(weight))
    for entity, skeleton in enumerate(layout.skeletons):
        colour = entity_colour(entity)
        for bone in visible_bones(joints[entity], skeleton):
            draw.line(bone.ravel().tolist(), colour, width=line)
        for joint in joints[entity, present[entity]]:
            draw.circle(joint.tolist(), 7 / 6 * line, colour)


def shade_colour(weight: float) -> tuple[int, ...]:
    return (*ImageColor.getrgb(SHADE), round(255 * weight))


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def font_for(text: str, size: int) -> Font:
    """The first font that lacks the fewest of the text's characters."""
    fonts = [ImageFont.load_default(size)]
    for name in _SYSTEM_FONTS:
        with contextlib.suppress(OSError):
            fonts.append(ImageFont.truetype(name, size))

    def missing(font: Font) -> int:
        placeholder = bytes(font.getmask("\uffff"))  # No font has this one.
        return sum(bytes(font.getmask(character)) == placeholder for character in set(text))

    return min(fonts, key=missing)

"""A copy of a video with its skeletons and its timeline drawn on it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from thct_jax.errors import UserError
from thct_jax.files import check_replaceable
from thct_jax.reports.drawing import Font, draw_skeletons, font_for, printable
from thct_jax.skeletons import Layout
from thct_jax.timeline.segment import Segment
from thct_jax.video.decoding import Video, is_video
from thct_jax.video.encoding import is_our_mp4, write_mp4
from thct_jax.video.extra import require
from thct_jax.video.poses import VideoPoses

_MIN_CONFIDENCE = 0.3  # The estimator guesses at hidden joints too, which would clutter.
_PANEL, _INK = "#1c2330", "white"


def check_destination(out: Path, video: Path) -> None:
    if not is_video(video):
        raise UserError(f"{video} is no video, so there is nothing to draw on. Give --out=X.gif.")
    if out.resolve() == video.resolve():
        raise UserError(f"{out} is the video itself. Give another --out.")
    require("av")
    check_replaceable(out, is_our_mp4)


def write_overlay(
    video: Path,
    found: VideoPoses,
    layout: Layout,
    out: Path,
    segments: Sequence[Segment] = (),
    shading: np.ndarray | None = None,
) -> None:
    """`found.poses` have the given layout. The copy has one frame for each of theirs."""
    poses = found.poses
    shading = np.broadcast_to(0.0, poses.shape[:3]) if shading is None else shading
    captions = np.full(len(poses), "", object)
    for segment in segments:
        captions[segment.start : segment.end] = printable(
            f"{segment.label} {segment.confidence:.0%}"
        )

    def drawn() -> Iterator[np.ndarray]:
        font = None
        for frame, image in enumerate(_images(Video(video), found.video_frames)):
            line = max(round(min(image.size) / 200), 2)
            font = font or font_for("".join(set(captions)), 10 * line)
            seen = poses[frame, ..., -1] >= _MIN_CONFIDENCE if layout.has_score else True
            seen &= poses[frame].any(axis=-1)
            joints = np.where(seen[..., None], poses[frame, ..., :2], np.nan)
            draw_skeletons(image, joints, layout, shading[frame], line)
            if captions[frame]:
                _draw_caption(image, captions[frame], font, line)
            if segments:
                _draw_timeline(image, segments, frame, len(poses), line)
            yield np.asarray(image)

    write_mp4(drawn(), found.fps, out)


def _images(video: Video, shown: np.ndarray) -> Iterator[Image.Image]:
    """A fresh RGB copy of each frame that `shown` names. In a hole the last one stays."""
    repeats = np.bincount(np.maximum.accumulate(shown))
    for (_, image), count in zip(video.frames("Drawing"), repeats, strict=False):
        for _ in range(count):
            yield Image.frombytes("RGB", image.shape[1::-1], image.data, "raw", "BGR")


def _draw_caption(image: Image.Image, caption: str, font: Font, line: int) -> None:
    draw, corner = ImageDraw.Draw(image), (3 * line, 2 * line)
    *_, right, bottom = draw.textbbox(corner, caption, font)
    draw.rectangle((0, 0, right + 3 * line, bottom + 3 * line), _PANEL)
    draw.text(corner, caption, _INK, font)


def _draw_timeline(
    image: Image.Image, segments: Sequence[Segment], frame: int, length: int, line: int
) -> None:
    """A strip along the foot, with a block for each segment and a mark at the present."""
    draw, scale = ImageDraw.Draw(image), image.width / length
    top, bottom = image.height - 5 * line, image.height
    draw.rectangle((0, top, image.width, bottom), _PANEL)
    for segment in segments:
        block = (segment.start * scale, top + line, segment.end * scale, bottom - line)
        draw.rectangle(block, "#8d96a8", outline=_PANEL)
    draw.line((frame * scale, top, frame * scale, bottom), _INK, line)

"""A video's frames, one at a time and as a player would show them."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from thct_jax.clip import check_limits
from thct_jax.errors import UserError
from thct_jax.progress import Progress
from thct_jax.video.extra import require

SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".flv"),
    *(".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".3gp", ".ogv"),
)
# FFmpeg goes by content. Left to itself, it would follow a playlist to other files or to a host.
_CONTAINERS = "mov,matroska,avi,asf,flv,mpeg,mpegts,mpegvideo,h264,hevc,ogg"
_MISSING_SECONDS = 0.5  # A file that ends this much sooner than its header says is cut short.


def is_video(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


class Video:
    def __init__(self, path: Path):
        self.path = path
        self.is_damaged = False  # Known once `frames` has ended.
        with self._open() as (container, stream):
            self.stated_fps = float(stream.guessed_rate or stream.average_rate or 0)
            self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
            self._stated_seconds = (container.duration or 0) / 1e6
            self._length = stream.frames or round(self._stated_seconds * self.stated_fps)
            if not self._length:  # A browser's recorder states no frame count and no duration.
                self._length = sum(bool(p.size) for p in self._packets(container, stream))
        check_limits((self._length,), str(path))

    def frames(self, title: str) -> Iterator[tuple[float, np.ndarray]]:
        """Each frame's time in seconds, or NaN, and its upright BGR image. Shows the progress."""
        with self._open() as (container, stream), Progress(title, self._length, "frames") as bar:
            converter, matrix = require("av.video.reformatter").VideoReformatter(), None
            for frame in self._decode(container, stream):
                if matrix is None:  # The size may change later, but coordinates must not.
                    matrix = _display_matrix(frame)
                    size = round(frame.width * self._pixel_aspect), frame.height
                image = converter.reformat(frame, *size, format="bgr24").to_ndarray()
                yield math.nan if frame.time is None else frame.time, _upright(image, matrix)
                bar.advance()
        if matrix is None:
            raise self._unreadable("no frame can be decoded")

    def _decode(self, container: Any, stream: Any) -> Iterator[Any]:
        stream.codec_context.thread_type = "AUTO"
        failure = require("av").FFmpegError
        for packet in self._packets(container, stream):
            self.is_damaged |= packet.is_corrupt
            try:
                yield from packet.decode()
            except failure:
                self.is_damaged = True

    def _packets(self, container: Any, stream: Any) -> Iterator[Any]:
        """The packets of `stream`. The file's end is taken from all streams, as sound may go on."""
        end = 0.0
        try:
            for packet in container.demux():
                if (stamp := packet.pts or packet.dts) is not None:
                    end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
                if packet.stream is stream:
                    yield packet
        except (require("av").FFmpegError, IndexError):  # IndexError: damage made up a stream.
            self.is_damaged = True
        self.is_damaged |= 0 < end < self._stated_seconds - _MISSING_SECONDS

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[Any, Any]]:
        av = require("av")
        try:
            # In a relative name, whatever precedes a colon would count as a protocol.
            container = av.open(
                str(self.path.absolute()), container_options={"format_whitelist": _CONTAINERS}
            )
        except av.FFmpegError as error:
            raise self._unreadable(error.strerror) from None
        with container:
            cover = av.stream.Disposition.attached_pic
            streams = [one for one in container.streams.video if not one.disposition & cover]
            if not streams or streams[0].codec_context is None:
                raise self._unreadable("it has no picture in a known format")
            yield container, streams[0]

    def _unreadable(self, reason: str) -> UserError:
        return UserError(
            f"{self.path}: cannot be read as a video ({reason}). It may be cut short or damaged: "
            "copy or export it again."
        )


def _display_matrix(frame: Any) -> np.ndarray:
    """[2, 2]: how a phone asks for its picture to be turned or mirrored."""
    data = frame.side_data.get("DISPLAYMATRIX")
    return np.eye(2) if data is None else np.frombuffer(bytes(data), np.int32).reshape(3, 3)[:2, :2]


def _upright(image: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The matrix takes a row vector (x, y) to its place on the screen."""
    if abs(matrix[0, 1]) > abs(matrix[0, 0]):
        image, matrix = image.swapaxes(0, 1), matrix[::-1]
    right, down = np.where(matrix.diagonal() < 0, -1, 1)
    return np.ascontiguousarray(image[::down, ::right])

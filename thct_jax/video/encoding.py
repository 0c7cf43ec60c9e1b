"""Writing images as an MP4 that any player shows."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import numpy as np

from thct_jax.files import MARK, atomic_write
from thct_jax.video.extra import require


def write_mp4(images: Iterable[np.ndarray], fps: float, out: Path) -> None:
    """Encodes RGB images of one size as they come."""
    av = require("av")
    rate = Fraction(fps).limit_denominator(1001)
    with atomic_write(out) as temporary, av.open(str(temporary.absolute()), "w", "mp4") as file:
        file.metadata["comment"] = MARK
        stream = file.add_stream("libx264", rate, {"preset": "veryfast"})
        for index, image in enumerate(images):
            height, width = (side - side % 2 for side in image.shape[:2])  # As H.264 needs.
            if not index:
                stream.codec_context.width, stream.codec_context.height = width, height
            frame = av.VideoFrame.from_ndarray(
                np.ascontiguousarray(image[:height, :width]), "rgb24"
            )
            file.mux(stream.encode(frame))
        file.mux(stream.encode())


def is_our_mp4(path: Path) -> bool:
    with require("av").open(str(path.absolute()), format="mp4") as file:
        return file.metadata.get("comment") == MARK

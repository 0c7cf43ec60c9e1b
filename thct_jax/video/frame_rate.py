"""From frames at any times to frames at one rate, which is what the models count in."""

import numpy as np

from thct_jax.clip import check_limits

_USUAL_FPS = 25.0  # FFmpeg assumes the same where a file states no rate.
_ROUNDING = 0.1  # Time stamps are rounded, so the stated rate wins unless it is further off.
_HELD_SECONDS = 1.0  # A frame stands in for missing ones for at most this long.


def at_constant_rate(times: np.ndarray, stated_fps: float, source: str) -> tuple[float, np.ndarray]:
    """The usual rate, and the frame that is on the screen at each of its ticks; -1 in a hole."""
    gaps = np.diff(times)
    if not (gaps >= 0).all() or not gaps.any():  # Only the order can be trusted.
        return stated_fps or _USUAL_FPS, np.arange(len(times))
    usual = np.quantile(gaps[gaps > 0], 0.5, method="lower")
    fps = 1 / gaps[abs(gaps / usual - 1) < 0.5].mean()
    fps = stated_fps if abs(stated_fps / fps - 1) < _ROUNDING else float(f"{fps:.5g}")
    first_ticks = np.floor((times - times[0]) * fps + 0.5)
    check_limits((int(first_ticks[-1]) + 1,), source)
    ticks = np.arange(first_ticks[-1] + 1)
    shown = np.searchsorted(first_ticks, ticks, side="right") - 1
    return fps, np.where(ticks - first_ticks[shown] <= max(_HELD_SECONDS * fps, 1), shown, -1)

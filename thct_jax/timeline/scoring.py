"""A per-frame model's logits for every step of a recording, as its frames come."""

from collections.abc import Callable

import numpy as np

from thct_jax.model.receptive_field import FUTURE, PAST

_BATCH = 16
_EMPTY_STEP_LOGIT = 20.0  # Of the background, which is certain where there is nobody.


class Scorer:
    """Answers for a step once FUTURE more have come. A recording's ends are held still."""

    def __init__(self, logits: Callable[[np.ndarray], np.ndarray], window: int):
        """`logits` maps [N, window, M, V, C] to [N, window - PAST - FUTURE, ..., classes]."""
        self._logits, self._window = logits, window
        self._context: np.ndarray | None = None  # The steps that later answers still need.

    def feed(self, steps: np.ndarray) -> np.ndarray:
        """The logits [S, ..., classes] that these next steps complete."""
        if not len(steps):
            return np.empty(0)
        context = steps[:1].repeat(PAST, axis=0) if self._context is None else self._context
        steps = np.concatenate([context, steps])
        self._context = steps[-PAST - FUTURE :].copy()
        if (count := len(steps) - PAST - FUTURE) <= 0:
            return np.empty(0)

        # Only two batch sizes are ever compiled.
        answers = self._window - PAST - FUTURE
        size = 1 if count <= 4 * answers else _BATCH
        rows = np.arange(size)[:, None] * answers + np.arange(self._window)
        starts = range(0, count, size * answers)
        parts = [self._logits(steps.take(start + rows, axis=0, mode="clip")) for start in starts]
        logits = np.concatenate(parts).reshape(-1, *parts[0].shape[2:])[:count]
        nobody = ~steps[PAST:-FUTURE].any(axis=(1, 2, 3))
        logits[nobody] = _EMPTY_STEP_LOGIT * (np.arange(logits.shape[-1]) == 0)
        return logits

    def finish(self) -> np.ndarray:
        """The logits of the last steps."""
        if self._context is None:
            return np.empty(0)
        return self.feed(self._context[-1:].repeat(FUTURE, axis=0))

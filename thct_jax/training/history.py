"""A run's figures, epoch by epoch: in its checkpoints, on the screen and for TensorBoard."""

import copy
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from jax import Array
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.summary import scalar, text

from thct_jax.config import flatten
from thct_jax.devices import is_lead_host
from thct_jax.errors import UserError
from thct_jax.files import MARK
from thct_jax.progress import say
from thct_jax.runs.run import Run
from thct_jax.training.in_flight import InFlight

Trial = dict[str, float]  # What calibration found. Empty where there was none.

_SECONDS_BETWEEN_LINES = 10


class EpochEnd(NamedTuple):
    step: int
    learning_rate: float
    validation: dict[str, float]  # Empty in most epochs.


_Call = tuple[int, EpochEnd | None]  # How many steps it took, and the epoch that they end.


class History:
    def __init__(self, run: Run | None, stored: dict[str, Any], trial: Trial):
        """Without a `run` it shows and writes nothing."""
        self._trial = {"trial": trial} if trial else {}
        self.finite = True  # Has every loss that has arrived been so?
        self._rows: list[dict[str, float]] = stored.get("epochs", [])
        self._sums: list[float] = stored.get("sums", [0.0, 0.0, 0])  # Loss, top-1, steps.
        self._in_flight: InFlight[_Call] = InFlight()
        self._last_line = time.monotonic()
        self._events = None
        if run and is_lead_host():
            # Written anew, so that epochs lost with a crash are not shown twice.
            for stale in run.folder.glob(f"events.out.tfevents.*.{MARK}"):
                stale.unlink()
            self._events = EventsWriter(str(run.folder / "events"), filename_suffix=f".{MARK}")
            # Indented lines are a code block in Markdown, so that a user's text stays text.
            lines = [f"    {key} = {value!r}" for key, value in flatten(run.config).items()]
            summary = text("config", "\n".join(lines))
            self._events.write_event(Event(wall_time=time.time(), summary=summary))
        for row in self._rows:
            self._write_events(row)

    def add_steps(self, figures: Array, count: int, epoch_end: EpochEnd | None) -> None:
        """Takes `count` rows of [loss, top-1], which the devices may not have computed yet."""
        self._in_flight.add(figures, (count, epoch_end))
        self._collect(self._in_flight.arrived())

    def to_json(self) -> dict[str, Any]:
        """Waits for every step, and refuses if a loss was not finite."""
        self._collect(self._in_flight.all())
        if not self.finite:
            raise self.diverged()
        return copy.deepcopy({"epochs": self._rows, "sums": self._sums, **self._trial})

    def close(self) -> None:
        if self._events:
            self._events.close()

    def _collect(self, results: Iterable[tuple[np.ndarray, _Call]]) -> None:
        for figures, (count, epoch_end) in results:
            self.finite &= bool(np.isfinite(figures[:count]).all())
            if not self.finite:
                return
            for loss, top1 in figures[:count].tolist():
                self._sums = [self._sums[0] + loss, self._sums[1] + top1, self._sums[2] + 1]
            if epoch_end:
                self._add_row(*epoch_end)

    def _add_row(self, step: int, learning_rate: float, validation: dict[str, float]) -> None:
        (loss, top1, steps), self._sums = self._sums, [0.0, 0.0, 0]
        figures = {"train/loss": loss / steps, "train/top1": top1 / steps, **validation}
        epoch = len(self._rows) + 1
        self._rows.append({"epoch": epoch, "step": step, "learning_rate": learning_rate, **figures})
        self._write_events(self._rows[-1])
        due = time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES
        if self._events and (validation or due):
            self._last_line = time.monotonic()
            say(f"Epoch {epoch}: " + ", ".join(f"{k} {v:.3f}" for k, v in figures.items()))

    def diverged(self) -> UserError:
        return UserError(
            f"The loss or the weights are not finite in epoch {len(self._rows) + 1}, so training "
            "stopped. The last good checkpoint, if any, is kept. Train in another --workdir with "
            "a lower --config.schedule.learning_rate."
        )

    def _write_events(self, row: dict[str, float]) -> None:
        if self._events:
            for name in sorted(row.keys() - {"step"}):
                summary = scalar(name, row[name])
                event = Event(wall_time=time.time(), step=int(row["step"]), summary=summary)
                self._events.write_event(event)
            self._events.flush()

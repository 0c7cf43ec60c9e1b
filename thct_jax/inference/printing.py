"""Results on stdout: as a table, as CSV, or as a line of JSON for each file."""

import csv
import dataclasses
import json
import sys
from collections.abc import Sequence
from typing import Any

from thct_jax.formats.labels.spelling import as_unicode
from thct_jax.inference.prediction import Prediction
from thct_jax.progress import say
from thct_jax.reports.spreadsheets import as_text
from thct_jax.timeline.segment import Segment

_WIDTHS = {"start": 8, "end": 8, "label": 24}
_SEGMENT_COLUMNS = ("file", "start", "end", "label", "confidence")


class LabelPrinter:
    _COLUMNS = ("file", "label", "confidence")

    def __init__(self, form: str, files: Sequence[str]):
        self._form, self._widths = form, _widths(files)
        if form != "json":
            _print_row(dict(zip(self._COLUMNS, self._COLUMNS, strict=True)), form, self._widths)

    def add(self, file: str, prediction: Prediction) -> None:
        label, scores = prediction.label, prediction.scores
        if self._form == "json":
            extra: dict[str, Any] = {"warning": prediction.warning} if prediction.warning else {}
            if prediction.novelty is not None:
                extra |= {"novelty": prediction.novelty, "unfamiliar": prediction.unfamiliar}
            print(json.dumps({"file": file, "label": label, "scores": scores, **extra}), flush=True)
        else:
            cells = (file, "", "") if label is None else (file, label, scores[label])
            _print_row(dict(zip(self._COLUMNS, cells, strict=True)), self._form, self._widths)


class TimelinePrinter:
    """Holds rows back until `finish`, since the files decide which columns there are."""

    def __init__(self, form: str):
        self._form = form
        self._rows: list[dict[str, Any]] = []
        self._summaries: list[str] = []

    def add(self, file: str, segments: Sequence[Segment], **notes: Any) -> None:
        known = [
            {k: v for k, v in dataclasses.asdict(s).items() if v is not None} for s in segments
        ]
        totals = _totals(segments)
        if self._form == "json":
            result = {"file": file, "segments": known, "totals": totals, **notes}
            print(json.dumps(result), flush=True)
            return
        self._rows += [{"file": file, **fields} for fields in known]
        parts = [f"{label} {of['count']} ({_duration(of)})" for label, of in totals.items()]
        self._summaries.append(as_unicode(f"{file}: {', '.join(parts) or 'nothing found'}."))

    def finish(self) -> None:
        if self._form == "json":
            return
        columns = dict.fromkeys([*_SEGMENT_COLUMNS, *(key for row in self._rows for key in row)])
        widths = _widths([row["file"] for row in self._rows])
        _print_row({column: column for column in columns}, self._form, widths)
        for row in self._rows:
            _print_row({column: row.get(column, "") for column in columns}, self._form, widths)
        sys.stdout.flush()
        for summary in self._summaries:
            say(summary)


def _totals(segments: Sequence[Segment]) -> dict[str, dict[str, float]]:
    """Each class's count and total time."""
    totals: dict[str, dict[str, float]] = {}
    for segment in sorted(segments, key=lambda segment: segment.label):
        total = totals.setdefault(segment.label, {"count": 0, "frames": 0})
        total["count"] += 1
        total["frames"] += segment.end - segment.start
        if segment.start_seconds is not None and segment.end_seconds is not None:
            seconds = total.get("seconds", 0) + segment.end_seconds - segment.start_seconds
            total["seconds"] = round(seconds, 3)
    return totals


def _duration(total: dict[str, float]) -> str:
    return f"{total['seconds']:,.1f} s" if "seconds" in total else f"{total['frames']:,} frames"


def _widths(files: Sequence[str]) -> dict[str, int]:
    return _WIDTHS | {"file": max(map(len, ["file", *files]))}


def _print_row(row: dict[str, Any], form: str, widths: dict[str, int]) -> None:
    cells = {column: _cell(value) for column, value in row.items()}
    if form == "csv":
        csv.writer(sys.stdout, lineterminator="\n").writerow(map(as_text, cells.values()))
    else:
        padded = (f"{cell:<{widths.get(column, len(column))}}" for column, cell in cells.items())
        print("  ".join(padded).rstrip())


def _cell(value: Any) -> Any:
    if isinstance(value, tuple):
        return " & ".join(map(str, value))
    if isinstance(value, float):
        return f"{value:.3f}"
    return as_unicode(value) if isinstance(value, str) else value

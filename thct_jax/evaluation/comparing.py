"""`thct compare`: the saved results of runs side by side, with the config keys that differ."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from thct_jax.config import flatten
from thct_jax.errors import UserError
from thct_jax.evaluation.results import EVALUATIONS, METRICS
from thct_jax.formats.labels.spelling import as_unicode
from thct_jax.reports.clip_report import FEW_CLASSES
from thct_jax.runs.run import DESCRIPTION, Run

_PERCENT = "{:.2%}".format
# The figures that are shown where some run has them: each one's key, title and form.
_FIGURES: list[tuple[str, str, Callable[[Any], str]]] = [
    ("data", "Data", str),
    ("split", "Scored on", str),
    ("num_clips", "Clips", "{:,}".format),
    ("num_recordings", "Recordings", "{:,}".format),
    ("top1", "Top-1", _PERCENT),
    ("top1_interval", "  95% interval", "{0[0]:.1%} to {0[1]:.1%}".format),
    ("top5", "Top-5", _PERCENT),
    ("mean_class", "Mean class", _PERCENT),
    ("macro_f1", "Macro F1", _PERCENT),
    ("majority_baseline", "Baseline", _PERCENT),
    ("ece", "Calibration error", _PERCENT),
    ("loss", "Loss", "{:.3f}".format),
    ("f1_50", "F1 at IoU 0.5", "{:.3f}".format),
    ("f1_25", "F1 at IoU 0.25", "{:.3f}".format),
    ("frame_accuracy", "Frame accuracy", _PERCENT),
]


@dataclasses.dataclass(frozen=True)
class _Column:
    """The results of one run, or of all the runs of a cross-validation."""

    name: str
    runs: list[Run]
    metrics: dict[str, Any]

    def setting(self, key: str) -> str:
        """The runs of a cross-validation differ in their folds, seeds and chosen values."""
        return ", ".join(dict.fromkeys(repr(flatten(run.config)[key]) for run in self.runs))


def compare(folders: Sequence[Path]) -> str:
    columns = list(map(_open, folders))
    figures = [
        [title, *(form(c.metrics[key]) if key in c.metrics else "-" for c in columns)]
        for key, title, form in _FIGURES
        if any(key in column.metrics for column in columns)
        and (key != "top5" or any(len(c.runs[0].classes) > FEW_CLASSES for c in columns))
    ]
    settings = [
        [key, *(c.setting(key) for c in columns)] for key in flatten(columns[0].runs[0].config)
    ]
    differing = [row for row in settings if len(set(row[1:])) > 1]
    rows = [["", *(column.name for column in columns)], *figures]
    if differing:
        rows += [[""] * len(rows[0]), *differing]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if notes := _notes(columns, bool(differing)):
        lines += ["", *notes]
    return as_unicode("\n".join(lines))


def _open(folder: Path) -> _Column:
    if not (path := folder / METRICS).is_file():
        if (folder / DESCRIPTION).exists():
            raise UserError(
                f"{folder} has no results of its own. Finish its training, or give the folder "
                "that `thct eval` writes for it."
            )
        raise UserError(f"{folder} has no results. Give a finished run or cross-validation.")
    try:
        metrics = json.loads(path.read_bytes())
        runs = [folder / run["run"] for run in metrics.get("runs", ())]
        metrics["caveats"] = list(metrics["caveats"])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged. Delete it, and evaluate the run again.") from error
    within = folder.resolve().parent
    own = within.parent if within.name == EVALUATIONS else folder
    return _Column(str(folder), list(map(Run.open, runs or [own])), metrics)


def _notes(columns: list[_Column], configs_differ: bool) -> list[str]:
    notes = [] if configs_differ or len(columns) == 1 else ["The configs are the same."]
    if len({frozenset(run.fingerprint for run in column.runs) for column in columns}) > 1:
        notes.append("These were trained on different data or splits.")
    for caveat in dict.fromkeys(c for column in columns for c in column.metrics["caveats"]):
        names = [column.name for column in columns if caveat in column.metrics["caveats"]]
        notes.append(caveat if len(names) == len(columns) else f"{', '.join(names)}: {caveat}")
    return notes

"""`thct predict`: from raw files to printed labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from thct_jax.errors import UserError
from thct_jax.formats.each_file import try_each
from thct_jax.formats.labels.folders import find_clips, report_left_out
from thct_jax.inference.elan import write_elan
from thct_jax.inference.prediction import CrowdWarning, InputWarning
from thct_jax.inference.predictor import Predictor
from thct_jax.inference.printing import LabelPrinter, TimelinePrinter
from thct_jax.inference.reading import RunReader, warnings_named
from thct_jax.skeletons import Skeleton

_FAILED = "files could not be labelled"


def print_labels(
    predictor: Predictor,
    paths: Sequence[str],
    form: str,
    skeleton: Skeleton | None = None,
    model: Path | None = None,
) -> None:
    """Prints a "table", "json" or "csv"."""
    reader, files = RunReader(predictor.run.layout, skeleton, model), _clips_in(paths)
    printer = LabelPrinter(form, files)

    def label(file: str) -> None:
        clip = reader.read(file)
        with warnings_named(file):
            printer.add(file, *predictor.predict([clip]))

    try_each(files, label, _FAILED)


def print_timelines(
    predictor: Predictor,
    paths: Sequence[str],
    form: str,
    skeleton: Skeleton | None = None,
    elan: Path | None = None,
    model: Path | None = None,
    **options: Any,
) -> None:
    """`options` are those of `Predictor.timeline`. The folder `elan` gets a file for each clip."""
    reader = RunReader(predictor.run.layout, skeleton, model)
    printer, written = TimelinePrinter(form), set()

    def label(file: str) -> None:
        clip = reader.read(file, everyone=True)
        with warnings_named(file) as input_warnings:
            segments = predictor.timeline(clip, **options)
        printer.add(file, segments, **_warning_fields(input_warnings))
        if elan:
            if (path := elan / f"{Path(file).resolve().stem}.eaf") in written:
                raise UserError(f"{file}: another clip's timeline is in {path}. Rename one.")
            write_elan(path, segments)
            written.add(path)

    try:
        try_each(_clips_in(paths), label, _FAILED)
    finally:
        printer.finish()


def _clips_in(paths: Sequence[str]) -> list[str]:
    """A folder stands for all the clips in it."""
    return [file for path in paths for file in _clips_at(path)]


def _warning_fields(input_warnings: Sequence[InputWarning]) -> dict[str, Any]:
    text = " ".join(map(str, input_warnings))
    fields: dict[str, Any] = {"warning": text} if text else {}
    for warning in input_warnings:
        if isinstance(warning, CrowdWarning):
            fields |= {"entities": warning.used, "other_active_entities": warning.others}
    return fields


def _clips_at(path: str) -> list[str]:
    """A folder without clips stays in the list, so that reading it says what is wrong."""
    if not Path(path).is_dir():
        return [path]
    clips, left_out = find_clips(Path(path))
    if clips == [Path(path)]:
        return [path]
    report_left_out(left_out)
    return list(map(str, clips)) or [path]

"""A table of labelled clips: path, label, and optionally split, subject, fold, times and fps."""

import functools
import re
import unicodedata
from pathlib import Path

from thct_jax.errors import UserError
from thct_jax.formats.labels.example import DEFAULT_PROTOCOL, SPLIT_NAMES, Example
from thct_jax.formats.labels.spelling import tidy
from thct_jax.formats.labels.times import Time, is_no_frame, parse_rate, parse_seconds
from thct_jax.formats.reading import Reader
from thct_jax.formats.recordings import is_recording
from thct_jax.formats.text import NoHeaderError, Row, read_bytes, read_table, read_top

TABLES = (".csv", ".tsv", ".txt")
_REQUIRED = ("path", "label")
_OPTIONAL = ("split", "subject", "fold", "start", "end", "fps")
_COORDINATE = re.compile(r"(.*_)?[xy]_?\d*")
_ALIASES = {
    **dict.fromkeys(("filename", "file_name", "filepath", "file_path", "file"), "path"),
    **dict.fromkeys(("class", "class_name", "action", "behaviour", "behavior"), "label"),
    **dict.fromkeys(("kfold", "cv_fold", "fold_id"), "fold"),
}
# A heading such as start_s says which unit the times have.
_UNITS = {"frame": "frames"} | dict.fromkeys(("s", "(s)", "sec", "seconds", "time"), "seconds")


def is_manifest(path: Path) -> bool:
    if path.suffix.lower() not in TABLES:
        return False
    try:
        top = read_top(path)
        if not re.search(rb"(?i)path|file", top):  # Much quicker than looking for a header.
            return False
        table = read_table(top, str(path), _REQUIRED, _ALIASES)
    except (NoHeaderError, OSError):  # Whoever reads the file next reports that it cannot be read.
        return False
    # A note may use both words in a sentence, and a table of poses may have both as columns.
    is_prose = table.separator == " " and not set(table.columns) <= {*_REQUIRED, *_OPTIONAL, ""}
    coordinates = [column for column in table.columns if _COORDINATE.fullmatch(column)]
    return not is_prose and len(coordinates) < 6 and not {"frame", "x", "y"} <= set(table.columns)


def check_is_no_manifest(path: Path, clips: list[Path]) -> None:
    """Refuses a table that lists `clips` under unknown headings, and disagrees with their folders.

    To ignore it would turn folders such as "monday" into classes.
    """
    if path.suffix.lower() not in TABLES:
        return
    lines = read_top(path).decode(errors="replace").splitlines()
    rows = [[tidy(cell) for cell in re.split('[,;\t|"]', line)] for line in lines]
    names = {tidy(clip.name) for clip in clips if clip.suffix}
    listing = [row for row in rows if len(row) > 1 and any(Path(c).name in names for c in row)]
    folders = {tidy(part) for clip in clips for part in clip.relative_to(path.parent).parent.parts}
    if len(listing) > 1 and not all(folders.intersection(row) for row in listing):
        raise UserError(
            f"{path}: lists clips, but has no columns called path and label. Give it those "
            "headings, or move it away to take the classes from the folders."
        )


def list_manifest(manifest: Path, read: Reader, time_unit: str = "") -> list[Example]:
    rows, time_unit = _read_rows(manifest, time_unit)
    filled = [name for name in ("split", "subject") if any(row[name] for row in rows)]
    has_folds = any(row["fold"] for row in rows)
    examples: dict[tuple[str, Time, Time], Example] = {}
    for row in rows:
        for name in (*_REQUIRED, *filled):
            if not row[name]:
                raise UserError(f"{row.where}: {name} is empty. Fill it in on every row.")
        example = _example(row, manifest.parent, read, time_unit)
        # A test set may stand apart from the folds.
        if has_folds and not example.fold and {*example.splits.values()} <= {"train"}:
            raise UserError(f"{row.where}: fold is empty. Fill it in on every training row.")
        key = (example.recording, example.start, example.end)
        if examples.setdefault(key, example) is not example:
            raise UserError(f"{row.where}: lists {example.id} a second time. Remove one row.")
    return list(examples.values())


def _read_rows(manifest: Path, stated_unit: str) -> tuple[list[Row], str]:
    """The rows, and the unit of their times."""
    data, source = read_bytes(manifest), str(manifest)
    columns = read_table(data, source, _REQUIRED, _ALIASES).columns
    ending = next((end for end in _UNITS if f"start_{end}" in columns), "")
    times = {"stop": "end"}
    if ending and "start" not in columns:
        times = {f"start_{ending}": "start", f"end_{ending}": "end", f"stop_{ending}": "end"}
        stated_unit = stated_unit or _UNITS[ending]
    rows = list(read_table(data, source, _REQUIRED, _ALIASES | times))
    cells = (row[name] for row in rows for name in ("start", "end"))
    return rows, stated_unit or ("seconds" if any(map(is_no_frame, cells)) else "frames")


def _time(row: Row, column: str, unit: str) -> Time:
    if not row[column]:
        return None
    if unit == "seconds":
        return parse_seconds(row[column], f"{row.where}: {column}")
    return row.integer(column)


def _example(row: Row, folder: Path, read: Reader, time_unit: str) -> Example:
    written = row["path"].replace("\\", "/")
    path = _find(folder, written, row.where)
    split = SPLIT_NAMES.get(row["split"].lower())
    if row["split"] and not split:
        raise UserError(f"{row.where}: the split is {row['split']!r}. Write train, val or test.")
    start, end = (_time(row, name, time_unit) for name in ("start", "end"))
    if start is not None and end is not None and end <= start:
        raise UserError(
            f"{row.where}: end {end} is not after start {start}. "
            "Give the first frame of the clip and the first frame after it."
        )
    cut = "" if start is end is None else f"[{start}:{end}]".replace("None", "")
    return Example(
        id=Path(written).as_posix() + cut,
        label=row["label"],
        recording=str(path.resolve()),
        read=functools.partial(read, path),
        splits={DEFAULT_PROTOCOL: split} if split else {},
        subject=tidy(row["subject"]).casefold(),
        fold=re.sub(r"(?<=\d)[.,]0+$", "", tidy(row["fold"]).casefold()),  # pandas writes 1.0.
        start=start,
        end=end,
        fps=parse_rate(row["fps"], f"{row.where}: fps") if row["fps"] else None,
    )


def _find(folder: Path, written: str, where: str) -> Path:
    # macOS stores an accent apart from its letter; keyboards type them as one character.
    for form in (written, *(unicodedata.normalize(form, written) for form in ("NFC", "NFD"))):
        if is_recording(folder / form):
            return folder / form
    raise UserError(
        f"{where}: there is no {str(folder / written)!r}. Paths start at the manifest's folder."
    )

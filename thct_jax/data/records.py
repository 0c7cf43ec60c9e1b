"""Opens prepared data.

A prepared data set is a TFDS folder with one split of whole clips, and an index that says which
clips and labels each protocol uses. Nothing here knows a particular data set.
"""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from thct_jax.data.dataset import Dataset, Split, digest_of
from thct_jax.data.folds import FOLDS_PROTOCOL, divide, folds_asked_by
from thct_jax.data.ties import RECORDINGS
from thct_jax.errors import UserError
from thct_jax.files import check_readable
from thct_jax.formats.labels.example import without_cut
from thct_jax.skeletons import Layout

FORMAT_VERSION = 3
BENCHMARKS = ("ntu", "h2o", "assembly101", "sbu")
TFDS_VERSION = "1.0.0"
TFDS_SPLIT = "clips"
INDEX = "index.json"
REPLACED = ".replaced"  # Holds the earlier data for the moment in which new data takes its place.
_NO_SUBJECTS = (
    "Results may be too good: an earlier release prepared this data, and stored no subjects or "
    "folds. If your manifest has them, run `thct prepare` again."
)


class _Records:
    """The clips of a prepared data set, by row."""

    def __init__(self, folder: Path, index: dict[str, Any]):
        self._folder, self._ids, self._source = folder, index["ids"], open_records(folder)
        self._digests = dict(enumerate(index.get("digests", ())))  # Format 1 has none.

    def poses(self, row: int) -> np.ndarray:
        with reporting_damage(self._folder):
            record = self._source[row]
        if record["id"].decode() != self._ids[row]:
            raise UserError(f"{self._folder} was prepared again while in use. Start again.")
        return record["poses"]

    def digest(self, row: int) -> str:
        if row not in self._digests:
            self._digests[row] = digest_of(self.poses(row))
        return self._digests[row]


def data_root(data_dir: str | os.PathLike[str] | None) -> Path:
    """The folder that holds all prepared data, by TFDS's rule."""
    root = data_dir or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"
    return Path(root).expanduser().absolute()


def count_folds(name: str, data_dir: str | None = None) -> dict[str, int]:
    """By stored protocol, with the default one also under ""."""
    index = read_index(_find_folder(name, data_root(data_dir)))
    counts = {name: len(protocol["folds"]) for name, protocol in index["protocols"].items()}
    return counts | {"": counts[index["default_protocol"]]}


def open_dataset(
    name: str, protocol: str = "", fold: int = 0, data_dir: str | None = None
) -> Dataset:
    """Opens prepared data. An empty `protocol` is the data set's default."""
    folder = _find_folder(name, data_root(data_dir))
    index = read_index(folder)
    protocols, default = index["protocols"], index["default_protocol"]
    protocol, is_users = protocol or default, index["builder"] not in BENCHMARKS
    if protocol in protocols:
        return _open_stored(name, folder, index, protocol, fold)
    if is_users and (count := folds_asked_by(protocol)) is not None:
        return _open_fold(name, folder, index, count, fold)
    choices = dict.fromkeys([*protocols, *[FOLDS_PROTOCOL] * is_users])
    raise UserError(
        f"The data prepared as '{name}' has no protocol '{protocol}'. "
        f"Choose one of: {', '.join(choices)}."
    )


def _open_stored(
    name: str, folder: Path, index: dict[str, Any], protocol: str, fold: int
) -> Dataset:
    folds = index["protocols"][protocol]["folds"]
    _check_fold(name, fold, len(folds))
    chosen = folds[fold]
    if not chosen["splits"]["train"]["rows"]:
        raise UserError(
            f"'{name}' has no training clips in protocol '{protocol}', fold {fold}. "
            "Prepare it again with the rest of its raw files."
        )
    records = _Records(folder, index)
    return Dataset(
        name=name,
        builder=index["builder"],
        classes=index["protocols"][protocol]["classes"],
        layout=Layout.from_json(index["layout"]),
        splits={
            split: _split(split, members, index, protocol, records)
            for split, members in chosen["splits"].items()
            if members["rows"]
        },
        folds=len(folds),
        fingerprint=chosen["fingerprint"],
        caveats=chosen["caveats"],
        complete=chosen["complete"],
    )


def _open_fold(name: str, folder: Path, index: dict[str, Any], count: int, fold: int) -> Dataset:
    """Divides the clips of all the default protocol's splits anew."""
    default = index["default_protocol"]
    protocol = index["protocols"][default]
    (stored,) = protocol["folds"]
    pairs = (zip(s["rows"], s["labels"], strict=True) for s in stored["splits"].values())
    rows, labels = map(list, zip(*sorted(pair for own in pairs for pair in own), strict=True))
    members = {"rows": rows, "labels": labels, "missing_ids": []}
    clips = _split("all", members, index, default, _Records(folder, index))

    given = np.array(index["given_folds"])[rows] if index.get("given_folds") else None
    folds, notes = divide(clips, protocol["classes"], name, count, given)
    _check_fold(name, fold, folds.max() + 1)
    train = clips.subset((folds != fold) & (folds >= 0), "train")
    splits = train, clips.subset(folds == fold, "test")
    layout = Layout.from_json(index["layout"])
    # These speak of the split that the folds replace.
    outdated = ("Results may be too good", "Classes without")
    caveats = [caveat for caveat in stored["caveats"] if not caveat.startswith(outdated)]
    return dataclasses.replace(
        Dataset.from_splits(splits, protocol["classes"], layout, name),
        builder=index["builder"],
        folds=int(folds.max()) + 1,
        caveats=caveats + notes + [_NO_SUBJECTS] * ("ties" not in index),
    )


def _split(
    name: str, members: dict[str, Any], index: dict[str, Any], protocol: str, records: _Records
) -> Split:
    rows, segments = np.array(members["rows"]), index["protocols"][protocol].get("segments")
    ids = [index["ids"][row] for row in rows]
    if (ties := index.get("ties")) is None:  # Before format 3, only a cut's id tells its recording.
        ties = {RECORDINGS: np.unique([*map(without_cut, index["ids"])], return_inverse=True)[1]}
    return Split(
        name=name,
        ids=ids,
        labels=np.array(members["labels"], np.int32),
        lengths=np.array(index["lengths"])[rows],
        missing_ids=members["missing_ids"],
        segments=[np.array(segments[own], int).reshape(-1, 3) for own in ids if segments],
        _ties={kind: np.array(keys)[rows] for kind, keys in ties.items()},
        _store=records,
        _rows=rows,
    )


def _check_fold(name: str, fold: int, count: int) -> None:
    if not 0 <= fold < count:
        choice = f"a fold from 0 to {count - 1}" if count > 1 else "0"
        raise UserError(f"'{name}' has no fold {fold}. Set data.fold to {choice}.")


def open_records(folder: Path) -> Sequence[dict[str, Any]]:
    import tensorflow_datasets as tfds  # Slow, and prediction does without it.

    with reporting_damage(folder):
        return tfds.builder_from_directory(folder).as_data_source(TFDS_SPLIT)


def read_index(folder: Path) -> dict[str, Any]:
    with reporting_damage(folder):
        index = json.loads((folder / INDEX).read_bytes())
        version = index["format_version"]
    if version > FORMAT_VERSION:
        raise UserError(
            f"{folder} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade thct-jax."
        )
    return index


@contextlib.contextmanager
def reporting_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # JSON, protobuf and ArrayRecord each raise their own.
        if folder.is_dir():
            check_readable(folder)  # What cannot be read just now is not to be deleted.
        raise UserError(
            f"{folder} is damaged ({error}). Delete it and run `thct prepare` again."
        ) from error


def _find_folder(name: str, root: Path) -> Path:
    for folder in (root / name / TFDS_VERSION, root / name / REPLACED):
        if (folder / INDEX).exists():
            return folder
    command = f"{name} RAW" if name in BENCHMARKS else f"poses RAW --name={name or 'NAME'}"
    prepared = sorted(index.parts[-3] for index in root.glob(f"*/{TFDS_VERSION}/{INDEX}"))
    raise UserError(
        f"'{name}' is not prepared in {root}, which holds {', '.join(prepared) or 'no data'}. "
        f"Run `thct prepare {command}`, or point --data_dir or TFDS_DATA_DIR to where it is."
    )

"""Writes what `records` reads: shards of clips, and their index."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordWriter

from thct_jax.data.dataset import DIGEST_DIGITS
from thct_jax.data.protocols import Fold, Protocol
from thct_jax.data.records import FORMAT_VERSION, TFDS_SPLIT
from thct_jax.errors import UserError
from thct_jax.skeletons import Layout

SHARD_BYTES = 256 * 2**20


def record_features() -> tfds.features.FeaturesDict:
    return tfds.features.FeaturesDict(
        {
            "id": tfds.features.Text(),
            "label": tfds.features.Text(doc="The class's name; empty where it is withheld."),
            "poses": tfds.features.Tensor(
                shape=(None,) * 4, dtype=np.float32, encoding="bytes", doc="[T, M, V, C]"
            ),
        }
    )


class RecordWriter:
    """Streams clips into shards, and remembers only their ids, lengths and digests.

    TFDS's own writers either hold a split in memory, need TensorFlow to spill it, or need the
    number of shards in advance.
    """

    def __init__(self, folder: Path):
        self._folder = folder
        self._features = record_features()
        self._shard: ArrayRecordWriter | None = None
        self._shard_bytes = 0
        self._shard_lengths: list[int] = []
        self._rows: dict[str, int] = {}
        self._lengths: list[int] = []
        self._digests: list[bytes] = []

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, clip_id: str, poses: np.ndarray, class_name: str = "") -> None:
        """Stores a whole clip, float32 [T, M, V, C]."""
        if clip_id in self._rows:
            raise UserError(f"Two clips have the id '{clip_id}'. Remove or rename one.")
        poses = np.ascontiguousarray(poses, np.float32)
        self._rows[clip_id] = len(self._rows)
        self._lengths.append(len(poses))
        self._digests.append(hashlib.sha256(poses.data).digest())
        record = {"id": clip_id, "label": class_name, "poses": poses}
        with self._reporting_failure():
            if self._shard is None:
                path = self._folder / str(len(self._shard_lengths))
                self._shard = ArrayRecordWriter(str(path), "group_size:1")
                self._shard_lengths.append(0)
            self._shard.write(self._features.serialize_example(record))
        self._shard_lengths[-1] += 1
        self._shard_bytes += poses.nbytes
        if self._shard_bytes >= SHARD_BYTES:
            self._close_shard()

    def finish(self, name: str) -> tfds.core.SplitInfo:
        """Gives the shards TFDS's names, which hold their count."""
        self._close_shard()
        template = tfds.core.ShardedFileTemplate(
            self._folder, dataset_name=name, split=TFDS_SPLIT, filetype_suffix="array_record"
        )
        paths = template.sharded_filepaths(len(self._shard_lengths))
        size = sum(
            (self._folder / str(k)).rename(path).stat().st_size for k, path in enumerate(paths)
        )
        return tfds.core.SplitInfo(TFDS_SPLIT, self._shard_lengths, size, template)

    def index(self, layout: Layout, protocols: dict[str, Protocol]) -> dict[str, Any]:
        """Everything about the data but the poses."""
        first = next(iter(protocols.values()))  # The clips' origins are the same in all of them.
        return {
            "format_version": FORMAT_VERSION,
            "layout": layout.to_json(),
            "ids": list(self._rows),
            "lengths": self._lengths,
            "digests": [digest.hex()[:DIGEST_DIGITS] for digest in self._digests],
            "ties": {kind: self._by_row(keys) for kind, keys in first.ties.items()},
            "given_folds": self._by_row(first.given_folds),
            "protocols": {
                name: {
                    "classes": protocol.classes,
                    "segments": protocol.segments,
                    "folds": [
                        self._index_fold(protocol, fold, [name, number, layout.shape])
                        for number, fold in enumerate(protocol.folds)
                    ],
                }
                for name, protocol in protocols.items()
            },
        }

    def _by_row(self, by_id: dict[str, int]) -> list[int]:
        return [by_id[clip_id] for clip_id in self._rows if by_id]

    def _index_fold(self, protocol: Protocol, fold: Fold, identity: list) -> dict[str, Any]:
        fingerprint = hashlib.sha256(json.dumps([identity, protocol.classes]).encode())
        if protocol.segments:
            fingerprint.update(json.dumps(protocol.segments).encode())
        splits = {}
        for split, members in fold.items():
            rows = [self._rows[clip_id] for clip_id in members.labels]
            labels = [int(label) for label in members.labels.values()]
            splits[split] = {"rows": rows, "labels": labels, "missing_ids": members.missing_ids}
            fingerprint.update(json.dumps([split, list(members.labels), labels]).encode())
            fingerprint.update(b"".join(self._digests[row] for row in rows))
        incompleteness = protocol.incompleteness(fold)
        return {
            "splits": splits,
            "fingerprint": fingerprint.hexdigest()[:16],
            "caveats": list(filter(None, [incompleteness, *protocol.caveats])),
            "complete": not incompleteness,
        }

    def _close_shard(self) -> None:
        if self._shard is not None:
            with self._reporting_failure():
                self._shard.close()
        self._shard, self._shard_bytes = None, 0

    @contextlib.contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:  # How ArrayRecord reports a full disk.
            raise OSError(str(error)) from error

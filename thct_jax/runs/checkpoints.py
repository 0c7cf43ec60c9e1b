"""Orbax checkpoints of host arrays, so that any devices can read what any others wrote.

They are read with TensorStore, which Orbax stores arrays with, so that reading does not import JAX.
"""

import contextlib
import dataclasses
import functools
import json
import os
import re
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorstore

from thct_jax.errors import UserError
from thct_jax.files import check_readable
from thct_jax.progress import say

_KEPT_CHECKPOINTS = 2
# TensorStore's errors for a file that it could read, but whose bytes are wrong or too few.
_WRONG_BYTES = re.compile(r"^(DATA_LOSS|OUT_OF_RANGE):|ZSTD_decompressStream\(\) failed")


class _ChecksumError(ValueError):
    pass


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    step: int
    variables: dict[str, Any]  # Flax's collections, such as `params` and `batch_stats`.
    optimizer: dict[str, np.ndarray]  # Empty unless it was asked for.
    history: dict[str, Any]


class CheckpointWriter:
    """Saves in the background and keeps the newest two. Every host must make the same calls."""

    def __init__(self, run_folder: Path, step: int, kept_steps: Iterable[int] = ()):
        """`step` is where training starts, so anything newer is damaged. `kept_steps` stay."""
        import orbax.checkpoint as ocp
        from orbax.checkpoint import checkpoint_managers as policies

        from thct_jax.devices import is_lead_host, on_all_hosts

        self._folder = _folder(run_folder)
        on_all_hosts(step)  # No host is still reading.
        if is_lead_host():
            for damaged in filter(lambda saved: saved > step, _steps(self._folder)):
                aside = tempfile.mkdtemp(prefix=f"damaged-{damaged}-", dir=run_folder)
                (self._folder / str(damaged)).rename(aside)
                say(f"The damaged checkpoint is now in {aside}.")
        on_all_hosts(step)
        # Orbax would prune any folder that has a number for a name.
        foreign = [s for s in _steps(self._folder) if not (self._folder / f"{s}/notes").exists()]
        keep = [policies.LatestN(_KEPT_CHECKPOINTS), policies.CustomSteps([*kept_steps, *foreign])]
        options = ocp.CheckpointManagerOptions(
            preservation_policy=policies.AnyPreservationPolicy(keep), cleanup_tmp_directories=True
        )
        self._manager = ocp.CheckpointManager(self._folder, options=options)

    def __enter__(self) -> "CheckpointWriter":
        return self

    def __exit__(self, *_: object) -> None:
        with self._reporting_failure():
            self._manager.close()

    def save(self, checkpoint: Checkpoint) -> None:
        import orbax.checkpoint as ocp

        trees = {"variables": checkpoint.variables, "optimizer": checkpoint.optimizer}
        trees = {name: tree for name, tree in trees.items() if tree}
        history = {"history": checkpoint.history}
        notes = {
            **history,
            "checksums": {name: _checksum(tree) for name, tree in (trees | history).items()},
        }
        items = {name: ocp.args.PyTreeSave(tree) for name, tree in trees.items()}
        with self._reporting_failure():
            arguments = ocp.args.Composite(notes=ocp.args.JsonSave(notes), **items)
            self._manager.save(checkpoint.step, args=arguments, force=True)

    @contextlib.contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            cause = "the disk is full" if "No space left" in str(error) else str(error)[:300]
            raise UserError(
                f"A checkpoint could not be written to {self._folder}: {cause}. Earlier "
                "checkpoints are kept. Make room, then run the same command to resume."
            ) from error


def has_checkpoint(run_folder: Path) -> bool:
    return bool(_steps(_folder(run_folder)))


def read_checkpoint(run_folder: Path, with_optimizer: bool = False) -> Checkpoint:
    """The newest checkpoint. Only one that is shown to be damaged is passed over."""
    folder = _folder(run_folder)
    steps = _steps(folder)
    for step in reversed(steps):
        try:
            return _read_step(folder / str(step), with_optimizer)
        except Exception as error:  # JSON and TensorStore each raise their own.
            damage = _prove_damage(folder / str(step), error)
            say(f"The checkpoint {folder / str(step)} is damaged ({damage}); skipping it.")
    if steps:
        raise UserError(
            f"Every checkpoint of {run_folder} is damaged. Copy the run again, or train anew "
            "in another --workdir."
        )
    raise UserError(f"{run_folder} has no checkpoint yet. Run its `thct train` command again.")


def _prove_damage(folder: Path, error: BaseException) -> str:
    """What is wrong with the checkpoint's bytes. Refuses if the failure might pass."""
    while error.__cause__:
        error = error.__cause__
    try:
        check_readable(folder)
    except OSError as unreadable:
        error = unreadable
    else:
        garbled = isinstance(error, _ChecksumError | json.JSONDecodeError | UnicodeDecodeError)
        if garbled or _WRONG_BYTES.search(str(error)):
            return str(error)[:120]
    raise UserError(
        f"The checkpoint {folder} cannot be read ({str(error)[:300] or repr(error)}). Check that "
        "all its files are there and readable, and try again. If it is lost for good, move it out "
        "of that folder, and the one before it is used."
    ) from error


def _read_step(folder: Path, with_optimizer: bool) -> Checkpoint:
    notes = json.loads((folder / "notes/metadata").read_bytes())

    def checked(name: str, tree: dict[str, Any]) -> dict[str, Any]:
        if _checksum(tree) != notes["checksums"][name]:
            raise _ChecksumError(f"the checksum of its {name} differs")
        return tree

    def read(name: str) -> dict[str, Any]:
        return checked(name, _read_tree(folder / name))

    optimizer = read("optimizer") if with_optimizer else {}
    history = checked("history", notes["history"])
    return Checkpoint(int(folder.name), read("variables"), optimizer, history)


def _read_tree(folder: Path) -> dict[str, Any]:
    """The nested dicts of arrays that `PyTreeSave` wrote."""
    metadata = json.loads((folder / "_METADATA").read_bytes())
    driver = "zarr3" if metadata["use_zarr3"] else "zarr"
    files = {"driver": "file", "path": f"{folder}/"}
    store = tensorstore.KvStore.open({"driver": "ocdbt", "base": files}).result()
    tree: dict[str, Any] = {}
    for leaf in metadata["tree_metadata"].values():
        *parents, name = path = [part["key"] for part in leaf["key_metadata"]]
        branch = functools.reduce(lambda node, key: node.setdefault(key, {}), parents, tree)
        if leaf["value_metadata"]["skip_deserialize"]:  # An empty collection.
            branch[name] = {}
        else:
            array = tensorstore.open({"driver": driver}, kvstore=store / f"{'.'.join(path)}/")
            branch[name] = array.result().read().result()
    return tree


def _checksum(tree: Any, checksum: int = 0) -> int:
    """Of the names and values in nested dicts and lists."""
    if not isinstance(tree, dict | list):
        return zlib.crc32(np.asarray(tree).tobytes(), checksum)
    for name, branch in sorted(tree.items()) if isinstance(tree, dict) else enumerate(tree):
        checksum = _checksum(branch, zlib.crc32(str(name).encode(), checksum))
    return checksum


def _folder(run_folder: Path) -> Path:
    return run_folder.absolute() / "checkpoints"


def _steps(folder: Path) -> list[int]:
    # Orbax gives a checkpoint its plain name only once it is complete.
    paths = folder.iterdir() if os.path.lexists(folder) else ()
    return sorted(int(path.name) for path in paths if path.name.isdecimal())

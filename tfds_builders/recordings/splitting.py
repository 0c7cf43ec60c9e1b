"""Divides whole recordings into the splits that a user gave or a seeded one."""

import dataclasses

import numpy as np

from thct_jax.data.protocols import Fold, Members, Protocol
from thct_jax.data.segments import BACKGROUND
from thct_jax.data.ties import RECORDINGS, SUBJECTS
from thct_jax.errors import UserError
from thct_jax.formats.labels.example import DEFAULT_PROTOCOL, Example
from thct_jax.tfds_builders.poses.splitting import hold_out, split_caveats, with_origins

_TIES = ([SUBJECTS, RECORDINGS], [RECORDINGS])  # A recording is never divided.

Recordings = dict[str, list[Example]]  # Each one's annotations, by its id.


def make_protocols(
    recordings: Recordings, classes: list[str], segments: dict[str, np.ndarray], caveats: list[str]
) -> dict[str, Protocol]:
    # Each annotation goes by its recording's id, so that choosing one chooses the recording.
    recordings = {
        name: [dataclasses.replace(example, id=name) for example in examples]
        for name, examples in recordings.items()
    }
    stored = {name: rows.tolist() for name, rows in segments.items()}
    split_of = _one_split(recordings)
    notes = caveats + _caveats(recordings, split_of)
    protocol = Protocol(classes, [_fold(split_of)], notes, segments=stored)
    return {DEFAULT_PROTOCOL: with_origins(protocol, _annotations(recordings))}


def _one_split(recordings: Recordings) -> dict[str, str]:
    for name, own in recordings.items():
        if len({example.fold for example in own}) > 1:
            raise UserError(f"{name}: its rows are in different folds. Put all of them in one.")
    split_of = {n: own[0].splits.get(DEFAULT_PROTOCOL, "train") for n, own in recordings.items()}
    if "train" not in split_of.values():
        raise UserError("No recording is in the training split. Add a split called train.")
    if set(split_of.values()) == {"train"}:
        if not (held_out := hold_out(_annotations(recordings), _TIES)):
            raise UserError(
                "No recording can be held out for testing and still leave every class in "
                "training. Add recordings, or cut one into several files."
            )
        split_of |= dict.fromkeys(held_out, "test")
    return split_of


def _annotations(recordings: Recordings) -> list[Example]:
    return [example for examples in recordings.values() for example in examples]


def _fold(split_of: dict[str, str]) -> Fold:
    splits = [split for split in ("train", "validation", "test") if split in split_of.values()]
    return {s: Members({name: 0 for name, own in split_of.items() if own == s}) for s in splits}


def _caveats(recordings: Recordings, split_of: dict[str, str]) -> list[str]:
    splits: dict[str, list[Example]] = {"train": []}
    for example in _annotations(recordings):
        if example.label != BACKGROUND:
            splits.setdefault(split_of[example.id], []).append(example)
    return split_caveats(splits, sum(map(len, splits.values())))

"""Folds of a user's data, for cross-validation.

They are worked out when the data is opened, so any number of them needs no new `thct prepare`.
A fold's run opens again only while they stay the same, so nothing here is drawn by chance.
"""

import functools
import hashlib
import re
import warnings
from collections.abc import Sequence

import numpy as np

from thct_jax.data.dataset import Split
from thct_jax.data.protocols import NO_FOLD
from thct_jax.data.ties import COPIES
from thct_jax.errors import UserError
from thct_jax.formats.labels.spelling import some_of

FOLDS_PROTOCOL = "folds"  # The manifest's folds, or else the default number of them.
DEFAULT_FOLDS = 5


def protocol_of(folds: int) -> str:
    return f"{FOLDS_PROTOCOL}-{folds}"


def folds_asked_by(protocol: str) -> int | None:
    """The number in "folds-10", 0 for "folds", and None for any other protocol."""
    found = re.fullmatch(rf"{FOLDS_PROTOCOL}(?:-([2-9]|[1-9][0-9]{{1,8}}))?", protocol)
    return int(found[1] or 0) if found else None


def divide(
    clips: Split, classes: Sequence[str], name: str, asked: int, given: np.ndarray | None
) -> tuple[np.ndarray, list[str]]:
    """The fold that tests each clip, and the caveats. `given` is the manifest's fold column."""
    if given is not None and asked not in (0, given.max() + 1):
        raise UserError(
            f"The manifest of '{name}' gives {given.max() + 1} folds, not {asked}. Leave out "
            "--folds, or remove the fold column and prepare the data again."
        )
    folds = _assign(clips, asked, name) if given is None else given
    return folds, _caveats(clips, folds, classes)


def _assign(clips: Split, asked: int, name: str) -> np.ndarray:
    """Folds hold whole groups, and like shares of each class."""
    owners, labels = clips.occurrences()
    # In the order of their digests, takes that follow each other fall into folds as if by chance.
    digests = [hashlib.sha256(clip_id.encode()).hexdigest() for clip_id in clips.ids]
    order = np.argsort(digests)
    firsts = np.unique(clips.groups[order], return_index=True)[1]
    groups = np.argsort(np.argsort(firsts))[clips.groups]

    shown = len(np.unique(groups[owners]))  # A recording may be nothing but background.
    largest_class = int(np.bincount(labels).max())
    count = asked or min(DEFAULT_FOLDS, shown, largest_class)
    if count < 2 or shown < count or largest_class < count < shown:
        most = max(min(shown, largest_class), 1)
        remedy = f"Give --folds={most} or fewer" if most > 1 else "Add more of each class"
        raise UserError(
            f"'{name}' cannot make {max(count, 2)} folds. It has {shown:,} separate subjects, "
            f"recordings or clips, and {largest_class:,} examples of its largest class. {remedy}."
        )
    fold_of_group = np.arange(groups.max() + 1) % count
    examples = tuple(zip(labels.tolist(), groups[owners].tolist(), strict=True))
    fold_of_group[groups[owners]] = _stratify(examples, count)
    return fold_of_group[groups]


@functools.lru_cache(1)  # Each fold's run asks again.
def _stratify(examples: tuple[tuple[int, int], ...], count: int) -> np.ndarray:
    """The fold of each example, which is a class and a group."""
    from sklearn import model_selection  # Slow, and only folds need it.

    labels, groups = np.transpose(examples)
    distinct, folds = np.unique(groups, return_inverse=True)
    if len(distinct) == count:
        return folds
    # Without groups the plain splitter is hundreds of times faster.
    alone = len(distinct) == len(labels)
    splitter = model_selection.StratifiedKFold if alone else model_selection.StratifiedGroupKFold
    order = np.argsort(groups, kind="stable")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # A rare class need not be in every fold.
        for fold, (_, test) in enumerate(
            splitter(count).split(order, labels[order], groups[order])
        ):
            folds[order[test]] = fold
    return folds


def _caveats(clips: Split, folds: np.ndarray, classes: Sequence[str]) -> list[str]:
    """Sentences on what makes the folds' results look better or worse than they are."""
    notes, used = [], folds != NO_FOLD
    for kind, keys in clips.ties.items():
        if (leaks := used & np.isin(keys, _in_several(keys[used], folds[used]))).any():
            what = "copies" if kind == COPIES else f"the {kind}"
            notes.append(
                f"Results may be too good: training also sees {what} of these held-out clips: "
                f"{some_of(clips.subset(leaks).ids)}."
            )
    owners, labels = clips.subset(used).occurrences()
    if untrained := np.setdiff1d(labels, _in_several(labels, folds[used][owners])).tolist():
        notes.append(
            "Classes that lie in one fold, and so are tested without being trained on: "
            f"{some_of(classes[label] for label in untrained)}."
        )
    if not used.all():
        notes.append(f"Clips in no fold, and so not used: {(~used).sum():,}.")
    return notes


def _in_several(keys: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """The keys that occur in more than one fold."""
    distinct, counts = np.unique(np.unique([keys, folds], axis=1)[0], return_counts=True)
    return distinct[counts > 1]

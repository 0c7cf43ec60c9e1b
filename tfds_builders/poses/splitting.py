"""Divides a user's clips into the splits that they gave, or into seeded ones."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from thct_jax.data.protocols import NO_FOLD, Members, Protocol
from thct_jax.data.ties import RECORDINGS, SUBJECTS, TIES_TO_KEEP, connected_groups
from thct_jax.errors import UserError
from thct_jax.formats.labels.example import DEFAULT_PROTOCOL, Example, without_cut
from thct_jax.formats.labels.spelling import natural_order, some_of

_TEST_SHARE = 0.2
_SEED = 0
_FOLDS = "folds"  # The manifest's own, which say what its author wants kept together.
_MISSING = ("na", "nan", "n/a", "#n/a", "<na>", "null")  # As R, pandas and Excel write no value.
_TIES: dict[str, Callable[[Example], str]] = {
    SUBJECTS: lambda example: example.subject,
    RECORDINGS: lambda example: example.recording,
    _FOLDS: lambda example: "" if example.fold in _MISSING else example.fold,
}


def make_protocols(examples: Sequence[Example], caveats: list[str]) -> dict[str, Protocol]:
    classes = sorted({example.label for example in examples}, key=natural_order)
    if len(classes) < 2:
        raise UserError(f"Every clip has the class {classes[0]!r}. Give at least two classes.")
    numbers = {label: number for number, label in enumerate(classes)}
    names = dict.fromkeys(name for example in examples for name in example.splits)
    protocols = {}
    for name in sorted(names, key=natural_order) or [DEFAULT_PROTOCOL]:
        splits = _divide(examples, name if names else None)
        fold = {
            split: Members({example.id: numbers[example.label] for example in members})
            for split, members in splits.items()
        }
        protocols[name] = Protocol(classes, [fold], caveats + split_caveats(splits, len(examples)))
    return {name: with_origins(protocol, examples) for name, protocol in protocols.items()}


def with_origins(protocol: Protocol, examples: Sequence[Example]) -> Protocol:
    """Adds what cross-validation needs, as numbers, so that no subject's name is stored."""
    rows = {clip_id: row for row, clip_id in enumerate(dict.fromkeys(e.id for e in examples))}
    links = {
        kind: [(rows[e.id], key) for e in examples if (key := _TIES[kind](e))]
        for kind in (SUBJECTS, RECORDINGS)
    }
    # A cut that is a copy counts as the other recording's, and its id still names its own.
    links[RECORDINGS] += [(row, without_cut(clip_id)) for clip_id, row in rows.items()]
    ties = {
        kind: dict(zip(rows, connected_groups(len(rows), own).tolist(), strict=True))
        for kind, own in links.items()
        if own
    }
    names = sorted({*map(_TIES[_FOLDS], examples)} - {""}, key=natural_order)
    numbers = {name: number for number, name in enumerate(names)}
    folds = {e.id: numbers.get(e.fold, NO_FOLD) for e in examples if len(names) > 1}
    return dataclasses.replace(protocol, ties=ties, given_folds=folds)


def _divide(examples: Sequence[Example], protocol: str | None) -> dict[str, list[Example]]:
    splits: dict[str, list[Example]] = {"train": [], "validation": [], "test": []}
    for example in examples:
        if split := example.splits.get(protocol) if protocol else "train":
            splits[split].append(example)
    train = splits["train"]
    if not train:
        raise UserError("No clip is in the training split. Add a split called train.")
    if not splits["validation"] and not splits["test"]:
        if not (held_out := hold_out(train)):
            raise UserError(
                "Each class has only one clip, which leaves none to test on. Add more clips."
            )
        splits["train"] = [example for example in train if example.id not in held_out]
        splits["test"] = [example for example in train if example.id in held_out]
    return {split: members for split, members in splits.items() if members}


def hold_out(
    examples: Sequence[Example], ties_to_keep: Sequence[list[str]] = TIES_TO_KEEP
) -> set[str]:
    """The ids of the test clips, or none. A tie is broken only where no split could keep it."""
    examples = sorted(examples, key=lambda example: example.id)
    labels = np.unique([example.label for example in examples], return_inverse=True)[1]
    by_fold = [[*ties_to_keep[0], _FOLDS]] * any(map(_TIES[_FOLDS], examples))
    for ties in (*by_fold, *ties_to_keep):
        keys = ((index, (tie, _TIES[tie](e))) for index, e in enumerate(examples) for tie in ties)
        groups = connected_groups(len(examples), (link for link in keys if link[1][1]))
        if chosen := _choose_groups(groups, labels):
            return {e.id for e, group in zip(examples, groups, strict=True) if group in chosen}
    return set()


def _choose_groups(groups: np.ndarray, labels: np.ndarray) -> set[int]:
    """Test groups that give each class about its share: the best of some greedy random draws.

    Unlike scikit-learn's splitters, this never takes the last training clips of a class.
    """
    contents: dict[int, Counter[int]] = defaultdict(Counter)
    for group, label in zip(groups.tolist(), labels.tolist(), strict=True):
        contents[group][label] += 1
    totals = np.bincount(labels).tolist()

    def misfit(label: int, count: int) -> float:
        wanted = max(_TEST_SHARE * totals[label], 1)
        return (count - wanted) ** 2 / totals[label] + (count == 0)

    def draw(order: list[int]) -> tuple[float, set[int]]:
        held = [0] * len(totals)
        chosen: set[int] = set()
        for group in order:
            after = {label: held[label] + count for label, count in contents[group].items()}
            if any(count == totals[label] for label, count in after.items()):
                continue
            gain = sum(misfit(label, held[label]) - misfit(label, after[label]) for label in after)
            if gain > 0 or not chosen:
                chosen.add(group)
                for label, count in after.items():
                    held[label] = count
        return sum(misfit(label, count) for label, count in enumerate(held)), chosen

    rng = np.random.default_rng(_SEED)
    attempts = int(np.clip(20_000 // len(labels), 1, 50))
    draws = [draw(rng.permutation(len(contents)).tolist()) for _ in range(attempts)]
    return min(draws, key=lambda result: result[0])[1]


def split_caveats(splits: dict[str, list[Example]], total: int) -> list[str]:
    """Sentences on what makes the held-out results look better or worse than they are."""
    train = splits["train"]
    held_out = [example for split in splits if split != "train" for example in splits[split]]
    notes = []
    for tie in (SUBJECTS, RECORDINGS):
        value = _TIES[tie]
        trained = set(map(value, train)) - {""}
        if leaks := {example.id for example in held_out if value(example) in trained}:
            notes.append(
                f"Results may be too good: training also sees the {tie} of these held-out clips: "
                f"{some_of(leaks)}."
            )
    trained, tested = ({example.label for example in side} for side in (train, held_out))
    for labels, side in ((tested - trained, "training"), (trained - tested, "held-out")):
        if labels:
            notes.append(f"Classes without {side} clips: {some_of(labels)}.")
    if unused := total - len(train) - len(held_out):
        notes.append(f"Clips in no split, and so not used: {unused:,}.")
    return notes

"""Divides a user's clips into the splits that they gave, or into seeded ones."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import coo_array, csgraph

from thct_jax.data.protocols import Members, Protocol
from thct_jax.errors import UserError
from thct_jax.formats.labels.example import DEFAULT_PROTOCOL, Example
from thct_jax.formats.labels.spelling import natural_order, some_of

_TEST_SHARE = 0.2
_SEED = 0
# What a model could recognise on both sides of a split, in place of the class.
_TIES: dict[str, Callable[[Example], str]] = {
    "subjects": lambda example: example.subject,
    "recordings": lambda example: example.recording,
}
_LOOSER: list[list[str]] = [["subjects", "recordings"], ["subjects"], ["recordings"], []]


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
        protocols[name] = Protocol(classes, [fold], caveats + weaknesses(splits, len(examples)))
    return protocols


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


def hold_out(examples: Sequence[Example], ties_to_try: Sequence[list[str]] = _LOOSER) -> set[str]:
    """The ids of the test clips, or none. A tie is broken only where no split could keep it."""
    examples = sorted(examples, key=lambda example: example.id)
    labels = np.unique([example.label for example in examples], return_inverse=True)[1]
    for ties in ties_to_try:
        groups = group_by_ties(examples, ties)
        if chosen := _choose_groups(groups, labels):
            return {e.id for e, group in zip(examples, groups, strict=True) if group in chosen}
    return set()


def group_by_ties(examples: Sequence[Example], ties: list[str]) -> np.ndarray:
    """A number for each clip, shared with all clips that a chain of `ties` joins to it."""
    firsts: dict[tuple[str, str], int] = {}
    links = [(index, index) for index in range(len(examples))]
    for index, example in enumerate(examples):
        keys = [(tie, _TIES[tie](example)) for tie in ties]
        links += [(index, firsts.setdefault(key, index)) for key in keys if key[1]]
    graph = coo_array((np.ones(len(links)), tuple(np.transpose(links))))
    return csgraph.connected_components(graph, directed=False)[1]


def _choose_groups(groups: np.ndarray, labels: np.ndarray) -> set[int]:
    """The best of some greedy draws at giving each class its share, and leaving it in training."""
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


def weaknesses(splits: dict[str, list[Example]], total: int) -> list[str]:
    """Sentences on what makes the held-out results look better or worse than they are."""
    train = splits["train"]
    held_out = [example for split in splits if split != "train" for example in splits[split]]
    notes = []
    for tie, value in _TIES.items():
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

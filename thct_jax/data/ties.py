"""What ties clips together, so that a split keeps them on one side.

A model could recognise a subject or a recording on both sides of a split, in place of the class.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np

SUBJECTS, RECORDINGS, COPIES = "subjects", "recordings", "copies"
# The strictest set comes first. A tie is broken only where no split could keep it.
TIES_TO_KEEP: Sequence[list[str]] = ([SUBJECTS, RECORDINGS], [SUBJECTS], [RECORDINGS], [])

Ties = Mapping[str, np.ndarray]  # For each kind that is known, an int [N]: equal means tied.


def connected_groups(count: int, links: Iterable[tuple[int, Hashable]]) -> np.ndarray:
    """A number for each of `count` clips, shared by all that a chain of equal keys joins.

    `links` pairs a clip's index with one of its keys.
    """
    from scipy.sparse import coo_array, csgraph  # Slow, and prediction does without it.

    firsts: dict[Hashable, int] = {}
    pairs = [(index, firsts.setdefault(key, index)) for index, key in links]
    edges = tuple(np.array(pairs, int).reshape(-1, 2).T)
    graph = coo_array((np.ones(len(pairs)), edges), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def group_by(ties: Ties, kinds: Sequence[str]) -> np.ndarray:
    """Groups by those of `kinds` that are known. Identical clips are always in one group."""
    known = [kind for kind in (*kinds, COPIES) if kind in ties]
    links = ((index, (kind, key)) for kind in known for index, key in enumerate(ties[kind]))
    return connected_groups(len(ties[COPIES]), links)


def strictest_groups(ties: Ties, clips: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The strictest grouping in which two groups share a class, so that one can be held out.

    Clip `clips[i]` shows the class `labels[i]`. A whole recording shows several.
    """
    for kinds in TIES_TO_KEEP:
        groups = group_by(ties, kinds)
        shown = set(zip(groups[clips].tolist(), labels.tolist(), strict=True))
        if len(shown) > len(set(labels.tolist())):
            break
    return groups

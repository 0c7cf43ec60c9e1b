"""The report on a run that labels clips."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from scipy.special import softmax

from thct_jax.reports.charts import animated_clip
from thct_jax.reports.markup import Markup, tag
from thct_jax.reports.page import (
    bar,
    curves,
    headline,
    section,
    stream_name,
    table,
    words,
    write_page,
)
from thct_jax.skeletons import Layout

MAX_MATRIX_CLASSES = 40
MAX_PAIRS = 25
MAX_MISTAKES = 12


class Scores(Protocol):
    @property
    def ids(self) -> list[str]: ...
    @property
    def labels(self) -> np.ndarray: ...
    @property
    def classes(self) -> list[str]: ...
    @property
    def logits(self) -> np.ndarray: ...
    @property
    def streams(self) -> dict[str, np.ndarray]: ...


def write_report(
    path: Path,
    *,
    title: str,
    scores: Scores,
    metrics: dict[str, Any],
    history: list[dict[str, Any]],
    layout: Layout,
    read_poses: Callable[[int], np.ndarray],
    caveats: list[str],
) -> None:
    """`history` has a row for each epoch. `read_poses` gives the clip of a row of `scores`."""
    predicted = scores.logits.argmax(axis=1)
    counts = Counter(zip(scores.labels.tolist(), predicted.tolist(), strict=True))
    few_classes = len(scores.classes) <= MAX_MATRIX_CLASSES
    write_page(
        path,
        title,
        caveats,
        _headline(scores, metrics, predicted),
        _streams(scores, metrics, predicted),
        curves(history),
        (_confusion_matrix if few_classes else _confused_pairs)(scores, counts),
        _classes(scores, predicted, counts),
        _mistakes(scores, predicted, layout, read_poses),
    )


def _headline(scores: Scores, metrics: dict[str, Any], predicted: np.ndarray) -> Markup:
    correct, seen = (predicted == scores.labels).sum(), len(np.unique(scores.labels))
    figures = [
        ("Top-1", f"{metrics['top1']:.1%}", f"{correct:,} of {len(predicted):,} clips"),
        ("Top-5", f"{metrics['top5']:.1%}", f"among {len(scores.classes):,} classes"),
        ("Mean class", f"{metrics['mean_class']:.1%}", f"over the {seen:,} with clips"),
        ("Loss", f"{metrics['loss']:.3f}", "plain cross entropy"),
    ]
    return headline(*figures)


def _streams(scores: Scores, metrics: dict[str, Any], predicted: np.ndarray) -> Markup:
    def figures(of: dict[str, Any]) -> list[object]:
        return [
            bar(of["top1"]),
            f"{of['top5']:.1%}",
            f"{of['mean_class']:.1%}",
            f"{of['loss']:.3f}",
        ]

    if len(scores.streams) == 1:
        name = stream_name(next(iter(scores.streams)))
        return section("streams", "Streams", f"The {name} stream runs alone, so nothing is fused.")
    fused = predicted == scores.labels
    rows = [[tag("b", "Fusion"), *figures(metrics), "", ""]]
    for name, logits in scores.streams.items():
        alone = logits.argmax(axis=1) == scores.labels
        changes = f"{(fused & ~alone).sum():,}", f"{(alone & ~fused).sum():,}"
        rows.append([stream_name(name), *figures(metrics["streams"][name]), *changes])
    header = ["Scores", "Top-1", "Top-5", "Mean class", "Loss", "Fusion mends", "Fusion spoils"]
    note = "The fusion mends a clip that the stream alone gets wrong, or spoils one it gets right."
    return section("streams", "Streams", note, table(header, rows))


def _confusion_matrix(scores: Scores, counts: Counter[tuple[int, int]]) -> Markup:
    clips = np.bincount(scores.labels)

    def cell(true: int, guess: int) -> Markup:
        if not (count := counts[true, guess]):
            return tag("td")
        return tag(
            "td",
            count,
            class_="right" if true == guess else "wrong",
            style=f"--share:{count / clips[true]:.2f}",
            title=f"{scores.classes[true]} as {scores.classes[guess]}: {count} of {clips[true]}",
        )

    names = [tag("span", name, title=name) for name in scores.classes]
    rows = [
        tag("tr", tag("th", name, scope="row"), *(cell(true, guess) for guess in range(len(names))))
        for true, name in enumerate(names)
    ]
    header = tag("tr", tag("th"), *(tag("th", name, scope="col") for name in names))
    matrix = tag("table", header, *rows, class_="matrix", style=f"--classes:{len(names)}")
    note = "Rows are true classes and columns are predictions. Shade is the share of the row."
    return section("confusion", "Confusion matrix", note, tag("div", matrix, class_="sheet"))


def _confused_pairs(scores: Scores, counts: Counter[tuple[int, int]]) -> Markup:
    clips = np.bincount(scores.labels)
    pairs = [(true, guess, count) for (true, guess), count in counts.items() if true != guess]
    pairs.sort(key=lambda pair: (-pair[2], clips[pair[0]]))
    if not pairs:
        return section("confusion", "Most confused pairs", "No class was taken for another.")
    rows = [
        [
            scores.classes[true],
            words(scores.classes[guess]),
            f"{count:,}",
            bar(count / clips[true]),
        ]
        for true, guess, count in pairs[:MAX_PAIRS]
    ]
    header = ["True class", words("Taken for"), "Clips", "Share of the class"]
    note = f"The commonest {len(rows)} of the {len(pairs):,} confusions that occur."
    return section("confusion", "Most confused pairs", note, table(header, rows))


def _classes(scores: Scores, predicted: np.ndarray, counts: Counter[tuple[int, int]]) -> Markup:
    clips = np.bincount(scores.labels)
    guesses = np.bincount(predicted, minlength=len(clips))
    streams = scores.streams if len(scores.streams) > 1 else {}
    stream_hits = [
        np.bincount(scores.labels, weights=logits.argmax(axis=1) == scores.labels)
        for logits in streams.values()
    ]
    taken_for: dict[int, str] = {}
    for (true, guess), count in counts.most_common():
        if true != guess:
            taken_for.setdefault(true, f"{scores.classes[guess]} ({count:,})")

    seen = sorted(
        np.flatnonzero(clips).tolist(), key=lambda k: (counts[k, k] / clips[k], -clips[k])
    )
    rows = [
        [
            scores.classes[k],
            f"{clips[k]:,}",
            bar(counts[k, k] / clips[k]),
            f"{counts[k, k] / guesses[k]:.1%}" if guesses[k] else "",
            *(f"{hits[k] / clips[k]:.1%}" for hits in stream_hits),
            words(taken_for.get(k, "")),
        ]
        for k in seen
    ]
    recalls = [f"{stream_name(name)} recall" for name in streams]
    header = ["Class", "Clips", "Recall", "Precision", *recalls, words("Most often taken for")]
    note = f"{len(seen):,} classes, the weakest first."
    if unseen := len(scores.classes) - len(seen):
        note += f" Classes with no clip here ({unseen:,}) are left out."
    return section("classes", "Classes", note, table(header, rows))


def _mistakes(
    scores: Scores, predicted: np.ndarray, layout: Layout, read_poses: Callable[[int], np.ndarray]
) -> Markup:
    wrong = np.flatnonzero(predicted != scores.labels)
    if not len(wrong):
        return section("mistakes", "Most confident mistakes", "Every clip got the right label.")
    probabilities = softmax(scores.logits[wrong].astype(np.float64), axis=1)
    cards = []
    for index in np.argsort(-probabilities.max(axis=1), kind="stable")[:MAX_MISTAKES]:
        row = int(wrong[index])
        verdicts = [
            tag(
                "p",
                tag("span", role),
                tag("b", scores.classes[k]),
                f"{probabilities[index, k]:.1%}",
            )
            for role, k in (("Predicted", predicted[row]), ("True", scores.labels[row]))
        ]
        caption = tag("figcaption", *verdicts, tag("code", scores.ids[row]))
        cards.append(tag("figure", animated_clip(read_poses(row), layout), caption))
    note = f"{len(cards)} of {len(wrong):,}. Look here for wrong labels and broken tracking. "
    note += "Point at a clip to pause it."
    return section("mistakes", "Most confident mistakes", note, tag("div", *cards, class_="clips"))

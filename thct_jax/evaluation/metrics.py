"""The figures of labelled clips' scores. All but the loss and the counts are fractions of 1."""

import statistics
from typing import Any

import numpy as np
from scipy import special

from thct_jax.errors import UserError
from thct_jax.evaluation.scores import Scores

_CALIBRATION_BINS = 15
_UPPER_QUANTILE = 0.975  # Of a 95% interval.


def compute_metrics(scores: Scores, groups: np.ndarray | None = None) -> dict[str, Any]:
    """The clips of one of the `groups`, such as a subject, may be right or wrong together."""
    if not scores.ids:
        raise UserError("The split holds no clips to evaluate. Choose another split.")
    check_labelled(scores.labels)
    clips, per_class = scores.predictions(), _per_class(scores)
    return {
        **measure(scores.logits, scores.labels),
        "top1_interval": accuracy_interval(clips.correct, groups),
        "majority_baseline": float(np.bincount(scores.labels).max() / len(scores.ids)),
        "macro_f1": statistics.fmean(of["f1"] for of in per_class.values()),
        "ece": calibration_error(clips.confidence, clips.correct),
        "num_clips": len(scores.ids),
        "num_classes": len(scores.classes),
        "streams": {name: measure(own, scores.labels) for name, own in scores.streams.items()},
        "per_class": per_class,
    }


def check_labelled(labels: np.ndarray) -> None:
    if (labels < 0).any():
        raise UserError(
            "The split has no labels, so its accuracy cannot be measured here. "
            "`thct submit` writes the archive that the challenge scores."
        )


def measure(logits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Top-1, top-5 and mean class accuracy, and the plain cross entropy."""
    rows = np.arange(len(labels))
    own = logits[rows, labels, None]
    # A tie goes to the earlier class, as in argmax. scikit-learn's top-k gives it to the later.
    earlier = np.arange(logits.shape[1]) < labels[:, None]
    rank = ((logits > own) | ((logits == own) & earlier)).sum(axis=1)
    clips, correct = np.bincount(labels), np.bincount(labels, weights=rank == 0)
    return {
        "top1": float((rank == 0).mean()),
        "top5": float((rank < 5).mean()),
        "mean_class": float((correct[clips > 0] / clips[clips > 0]).mean()),
        "loss": float(-special.log_softmax(logits, axis=1)[rows, labels].mean(dtype=np.float64)),
    }


def accuracy_interval(correct: np.ndarray, groups: np.ndarray | None = None) -> list[float]:
    """Wilson's 95% interval, for as many independent clips as the groups are worth."""
    share, z = correct.mean(), special.ndtri(_UPPER_QUANTILE)
    count = len(correct) if groups is None else _effective_count(correct, groups)
    centre = share + z**2 / (2 * count)
    reach = z * np.sqrt(share * (1 - share) / count + z**2 / (4 * count**2))
    return (np.array([centre - reach, centre + reach]) / (1 + z**2 / count)).clip(0, 1).tolist()


def _effective_count(correct: np.ndarray, groups: np.ndarray) -> float:
    """The clips over the design effect, and fewer still where there are few groups to show it."""
    distinct, groups = np.unique(groups, return_inverse=True)
    clips, count = len(correct), len(distinct)
    if count in (1, clips):  # One group shows nothing of how groups differ.
        return clips
    errors = correct - correct.mean()
    by_group = np.square(np.bincount(groups, errors)).sum() * count / (count - 1)
    by_clip = np.square(errors).sum() * clips / (clips - 1)
    design_effect = max(by_group / by_clip, 1) if by_clip else 1
    t_of_clips, t_of_groups = special.stdtrit([clips - 1, count - 1], _UPPER_QUANTILE)
    return max(clips / design_effect * (t_of_clips / t_of_groups) ** 2, count)


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over bins of confidence of equal width."""
    bins = np.ceil(confidence * _CALIBRATION_BINS).astype(int)
    return float(np.abs(np.bincount(bins, confidence - correct)).sum() / len(correct))


def _per_class(scores: Scores) -> dict[str, dict[str, float]]:
    """For the classes that have clips. One that is never predicted has a precision of 0."""
    from sklearn.metrics import precision_recall_fscore_support  # Slow, so it waits until now.

    present = np.unique(scores.labels)
    columns = precision_recall_fscore_support(
        scores.labels, scores.logits.argmax(axis=1), labels=present, zero_division=0
    )
    rows = zip(present, *(column.tolist() for column in columns), strict=True)
    return {
        scores.classes[label]: {"precision": p, "recall": r, "f1": f1, "num_clips": int(clips)}
        for label, p, r, f1, clips in rows
    }

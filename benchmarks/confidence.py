"""How well `custom` flags a class that it was not taught: `python -m benchmarks.confidence DATA`.

DATA holds sbu/ and nw_ucla.zip. Each class is left out of training in turn. On SBU, turn k is
tested in fold k mod 5.
"""

import argparse
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.clip_sets import FOLDS, SETS, Take
from thct_jax import runtime
from thct_jax.config import load_config
from thct_jax.data.dataset import Dataset, Split
from thct_jax.inference.prediction import InputWarning
from thct_jax.inference.predictor import Predictor
from thct_jax.skeletons import Layout, find_skeleton
from thct_jax.training.in_memory import fit

_COLUMNS = "Set", "AUROC (range)", "Known flagged", "Unknown flagged", "Frozen flagged"


def model_of(takes: Sequence[Take], skeleton: str) -> Predictor:
    classes, labels = np.unique([take.label for take in takes], return_inverse=True)
    clips, subjects = [take.poses for take in takes], [take.subject for take in takes]
    layout = Layout((find_skeleton(skeleton),) * clips[0].shape[1])
    train = Split.from_arrays(clips, labels, groups=subjects)
    run, last = fit(load_config("custom"), Dataset.from_splits([train], classes.tolist(), layout))
    return Predictor(run, variables=last.variables)


def leave_out(label: str, test_part: str, takes: Sequence[Take], skeleton: str) -> list[float]:
    """The AUROC, and the shares of known, unknown and frozen test clips that are flagged."""
    model = model_of([t for t in takes if t.part != test_part and t.label != label], skeleton)
    test = [take for take in takes if take.part == test_part]
    unknown = np.array([take.label == label for take in test])
    predictions = model.predict([take.poses for take in test])
    frozen = model.predict([take.poses[[len(take.poses) // 2] * 30] for take in test])
    flagged = np.array([[p.unfamiliar for p in clips] for clips in (predictions, frozen)])
    auroc = roc_auc_score(unknown, [prediction.novelty for prediction in predictions])
    return [auroc, flagged[0, ~unknown].mean(), flagged[0, unknown].mean(), flagged[1].mean()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["sbu", "nw_ucla_without_copies"])
    parser.add_argument("--every", type=int, default=1, help="2 leaves out every second class")
    flags = parser.parse_args()
    runtime.start()
    warnings.simplefilter("ignore", InputWarning)
    print(f"| {' | '.join(_COLUMNS)} |", "|---" * len(_COLUMNS) + "|", sep="\n")
    for name in flags.sets:
        clip_set, rows = SETS[name], []
        takes = list(clip_set.read(flags.data))
        for index, label in enumerate(sorted({take.label for take in takes})[:: flags.every]):
            part = str(index % FOLDS) if clip_set.has_folds else "test"
            rows.append(leave_out(label, part, takes, clip_set.skeleton))
        aurocs, *shares = np.transpose(rows)
        cells = [name, f"{aurocs.mean():.3f} ({aurocs.min():.2f} to {aurocs.max():.2f})"]
        cells += [f"{share.mean():.1%}" for share in shares]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

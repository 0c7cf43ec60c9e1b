"""Folds of a user's data, and clips that live in memory."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest

from thct_jax.data.dataset import Dataset, Split
from thct_jax.data.folds import divide
from thct_jax.data.records import open_dataset
from thct_jax.errors import UserError
from thct_jax.skeletons import SBU, Layout
from thct_jax.tfds_builders.prepare import prepare


def noise(count, frames=4):
    return np.random.default_rng(0).normal(size=(count, frames, 2, 15, 3)).astype(np.float32)


@pytest.fixture
def folds_of(tmp_path):
    """Prepares a manifest over 0.npy to 29.npy, and opens all its folds."""
    for number, poses in enumerate(noise(30, frames=20)):
        np.save(tmp_path / f"{number}.npy", poses)

    def open_folds(header=None, rows=(), protocol="folds"):
        if header:
            lines = [header, *(",".join(map(str, row)) for row in rows)]
            (tmp_path / "clips.csv").write_text("\n".join(lines))
            prepare("poses", [tmp_path / "clips.csv"], "mine", tmp_path / "data", skeleton="sbu")
        count = open_dataset("mine", protocol, 0, tmp_path / "data").folds
        return [open_dataset("mine", protocol, k, tmp_path / "data") for k in range(count)]

    return open_folds


def numbers(split):
    return [int(clip_id.partition(".")[0]) for clip_id in split.ids]


def test_folds_are_stratified_and_test_every_clip_of_every_split_once(folds_of):
    rows = [(f"{n}.npy", "aab"[n % 3], ("train", "val", "test")[n // 10]) for n in range(30)]
    folds = folds_of("path,label,split", rows)
    assert sorted(n for fold in folds for n in numbers(fold.splits["test"])) == list(range(30))
    for fold in folds:
        assert Counter(fold.splits["test"].labels.tolist()) == {0: 4, 1: 2}
        assert sorted(n for s in fold.splits.values() for n in numbers(s)) == list(range(30))
        assert not fold.caveats
    assert len({fold.fingerprint for fold in folds}) == 5
    assert len(folds_of(protocol="folds-3")) == 3


def test_subjects_recordings_and_copies_stay_on_one_side(folds_of, tmp_path):
    shutil.copy(tmp_path / "0.npy", tmp_path / "29.npy")  # It joins the subjects 0 and 9.
    rows = [(f"{n}.npy", "ab"[k], n // 3, 9 * k, 9 * k + 9) for n in range(30) for k in (0, 1)]
    for fold in folds_of("path,label,subject,start,end", rows):
        train, test = ({n // 3 % 9 for n in numbers(split)} for split in fold.splits.values())
        assert train.isdisjoint(test) and len(train | test) == 9 and not fold.caveats
        assert len(set(fold.splits["train"].groups)) == len(train)


def test_few_subjects_give_few_folds_and_one_gives_a_caveat(folds_of):
    folds = folds_of("path,label,subject", [(f"{n}.npy", n % 2, n % 3) for n in range(30)])
    assert sorted(numbers(fold.splits["test"])[0] % 3 for fold in folds) == [0, 1, 2]
    with pytest.raises(UserError, match=r"cannot make 4 folds.*--folds=3 or fewer"):
        folds_of(protocol="folds-4")
    folds = folds_of("path,label,subject", [(f"{n}.npy", n % 2, "ana") for n in range(30)])
    (caveat,) = folds[0].caveats
    assert len(folds) == 5 and "training also sees the subjects" in caveat


def test_the_fold_column_decides(folds_of):
    names = ["Game 2", "game 10", "GAME 2", "game 1"]
    rows = [(f"{n}.npy", "ab"[n // 4 % 2], names[n % 4], "train") for n in range(24)]
    folds = folds_of("path,label,Fold,split", rows)
    assert [{n % 4 for n in numbers(f.splits["test"])} for f in folds] == [{3}, {0, 2}, {1}]
    (single,) = folds_of(protocol="")
    assert {n % 4 for n in numbers(single.splits["test"])} in ({1}, {3})
    with pytest.raises(UserError, match="gives 3 folds, not 5"):
        folds_of(protocol="folds-5")

    apart = [("24.npy", "a", "", "test"), ("25.npy", "b", "NA", "test")]
    folds = folds_of("path,label,fold,split", [*rows, *apart])
    assert max(n for fold in folds for split in fold.splits.values() for n in numbers(split)) == 23
    assert folds[0].caveats == ["Clips in no fold, and so not used: 2."]
    with pytest.raises(UserError, match="line 26: fold is empty"):
        folds_of("path,label,fold,split", [*rows, ("24.npy", "a", "", "train")])


def test_a_fold_column_that_leaks_or_leaves_a_class_untrained_says_so(folds_of):
    rows = [(f"{n}.npy", "ab"[n // 2 % 2], n, n % 2) for n in range(8)] + [("8.npy", "c", 7, 0)]
    leak, untrained = folds_of("path,label,subject,fold", rows)[0].caveats
    assert leak.endswith("the subjects of these held-out clips: 7.npy, 8.npy.")
    assert untrained.endswith("without being trained on: c.")


@pytest.mark.parametrize("version", [1, 2])
def test_older_data_keeps_recordings_together_and_says_what_it_lacks(folds_of, tmp_path, version):
    rows = [(f"{n}.npy", "ab"[k], 9 * k, 9 * k + 9) for n in range(10) for k in (0, 1)]
    expected = [fold.splits["test"].ids for fold in folds_of("path,label,start,end", rows)]
    path = tmp_path / "data/mine/1.0.0/index.json"
    index = json.loads(path.read_text()) | {"format_version": version}
    for key in ("ties", "given_folds", *["digests"] * (version == 1)):
        del index[key]
    path.write_text(json.dumps(index))
    folds = folds_of()
    assert [fold.splits["test"].ids for fold in folds] == expected
    assert "stored no subjects" in folds[0].caveats[0]


def test_any_groups_and_classes_give_whole_groups_and_no_empty_fold():
    rng = np.random.default_rng(0)
    for _ in range(40):
        count = rng.integers(12, 40)
        labels, groups = rng.integers(3, size=count), rng.integers(rng.integers(4, 99), size=count)
        clips = Split.from_arrays(noise(count), labels, groups=groups)
        folds, _ = divide(clips, "abc", "mine", 3, None)
        assert set(folds) == {0, 1, 2}
        assert len(set(zip(groups, folds, strict=True))) == len(set(groups))


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        (1, "1241043300012034401242313311102443242320"),
        (3, "3330000004443334441111112222223334440001"),
    ],
)
def test_folds_stay_as_stored_runs_know_them(size, expected):
    """If scikit-learn came to divide otherwise, no stored fold's run would find its data."""
    clips = Split.from_arrays(noise(40), np.arange(40) % 7 // 3, groups=np.arange(40) // size)
    assert "".join(map(str, divide(clips, "abc", "mine", 5, None)[0])) == expected


def test_clips_in_memory_make_a_data_set():
    clips, layout = [*noise(4), noise(1)[0]], Layout((SBU, SBU))
    everything = Split.from_arrays(clips, [0, 1, 0, 1, 0], groups=list("xyzzw"))
    assert everything.groups.tolist() == [0, 1, 2, 2, 0]
    assert Split.from_arrays(clips, [0, 1, 0, 1, 0]).groups.tolist() == [0, 1, 2, 3, 0]

    part = everything.subset([3, 1], "validation")
    assert (part.name, part.ids, part.labels.tolist()) == ("validation", ["3", "1"], [1, 1])
    np.testing.assert_array_equal(list(part.poses()), [clips[3], clips[1]])
    assert not everything.subset([]).ids and clips[0].flags.writeable

    def fingerprint(*splits):
        return Dataset.from_splits(splits, ["a", "b"], layout).fingerprint

    assert fingerprint(everything.subset(everything.labels >= 0)) == fingerprint(everything)
    assert fingerprint(everything, part) != fingerprint(everything)

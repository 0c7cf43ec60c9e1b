"""Public sets of labelled clips, read from their downloads and rewritten as a user's files."""

import csv
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np

from thct_jax.data.synthetic import CLASSES, generate_clip
from thct_jax.formats.benchmarks.sbu import read_sbu
from thct_jax.tfds_builders.sbu.sbu_dataset_builder import FOLD_PAIRS

_SHREC_JOINTS = 22
FOLDS = 5


class Take(NamedTuple):
    name: str
    poses: np.ndarray  # [T, M, V, C]
    label: str
    subject: str  # Whoever or whatever must stay on one side of a split.
    part: str  # Its split, or the number of its fold.


def write_takes(folder: Path, takes: Iterable[Take]) -> Path:
    """Writes an array for each take, and returns their manifest."""
    folder.mkdir(parents=True, exist_ok=True)
    takes, manifest = list(takes), folder / "manifest.csv"
    with manifest.open("w", newline="") as out:
        table = csv.writer(out)
        table.writerow(["path", "label", "subject", "fold" if takes[0].part.isdigit() else "split"])
        for name, poses, *row in takes:
            np.save(folder / f"{name}.npy", poses)
            table.writerow([f"{name}.npy", *row])
    return manifest


def shrec17(data: Path) -> Iterator[Take]:
    """The 28 classes, in the split of the two list files."""
    with zipfile.ZipFile(data / "shrec17.zip") as files:
        for split in ("train", "test"):
            rows = np.loadtxt(files.open(f"{split}_gestures.txt"), int)
            for gesture, finger, subject, trial, _, label, _ in rows:
                take = f"gesture_{gesture}/finger_{finger}/subject_{subject}/essai_{trial}"
                poses = np.loadtxt(files.open(f"{take}/skeletons_world.txt"), np.float32)
                poses = poses.reshape(-1, 1, _SHREC_JOINTS, 3)
                yield Take(take.replace("/", "-"), poses, str(label), str(subject), split)


def shrec17_tuning(data: Path) -> Iterator[Take]:
    """Without the test split. Every fourth subject is for validation."""
    takes = [take for take in shrec17(data) if take.part == "train"]
    held_out = sorted({take.subject for take in takes}, key=int)[::4]
    return (take._replace(part="val") if take.subject in held_out else take for take in takes)


def nw_ucla(data: Path) -> Iterator[Take]:
    """Views 1 and 2 train, and view 3 tests. The same people are in all three."""
    with zipfile.ZipFile(data / "nw_ucla.zip") as files:
        for path in sorted(map(PurePath, files.namelist())):
            action, subject, _, view = path.stem.split("_")
            poses = np.array(json.loads(files.read(path.as_posix()))["skeletons"], np.float32)
            split = "test" if view == "v03" else "train"
            yield Take(path.stem, poses[:, None], action, subject, split)


def nw_ucla_without_copies(data: Path) -> Iterator[Take]:
    """Leaves out the training clips that are exact copies of test clips."""
    takes = list(nw_ucla(data))
    tested = {take.poses.tobytes() for take in takes if take.part == "test"}
    return (take for take in takes if take.part == "test" or take.poses.tobytes() not in tested)


def nw_ucla_tuning(data: Path) -> Iterator[Take]:
    """Without the test view and its copies. Each of the other two views is a fold."""
    takes = (take for take in nw_ucla_without_copies(data) if take.part == "train")
    return (take._replace(part=take.name[-1]) for take in takes)


def ymja(data: Path) -> Iterator[Take]:
    """Five folds by game."""
    with zipfile.ZipFile(data / "ymja.zip") as files:
        paths = sorted(PurePath(name) for name in files.namelist() if name.endswith(".json"))
        games = sorted({path.name[:19] for path in paths})
        for path in paths:
            frames = json.loads(files.read(path.as_posix()))
            poses = np.array([[frame["perp"], frame["victim"]] for frame in frames], np.float32)
            poses = poses.reshape(len(frames), 2, 25, 3)
            poses[poses[..., 2] <= 0] = 0
            label, game = path.parent.name, path.name[:19]
            yield Take(label + path.stem, poses, label, game, str(games.index(game) % FOLDS))


def sbu(data: Path) -> Iterator[Take]:
    """The five official folds, by pair of people."""
    for path in sorted((data / "sbu").rglob("skeleton_pos.txt")):
        pair, label, take = path.parts[-4:-1]
        fold = next(fold for fold, pairs in enumerate(FOLD_PAIRS) if pair in pairs)
        yield Take(f"{pair}-{label}-{take}", read_sbu(path).poses, label, pair, str(fold))


def synthetic_20000(_: Path) -> Iterator[Take]:
    """Made-up clips of two people, for timing. A further 2,000 are for testing."""
    rng, labels = np.random.default_rng(0), list(CLASSES)
    for index in range(22_000):
        label, split = labels[index % len(labels)], "train" if index < 20_000 else "test"
        yield Take(str(index), generate_clip(label, rng), label, str(index // 200), split)


class ClipSet(NamedTuple):
    read: Callable[[Path], Iterator[Take]]
    channels: str
    skeleton: str = ""  # Where it is one that `prepare` knows.
    has_folds: bool = False

    @property
    def prepare_flags(self) -> list[str]:
        return [
            f"--channels={self.channels}",
            *[f"--skeleton={self.skeleton}"] * bool(self.skeleton),
        ]


SETS = {
    "sbu": ClipSet(sbu, "xyz", "sbu", has_folds=True),
    "nw_ucla": ClipSet(nw_ucla, "xyz", "kinect_v1"),
    "nw_ucla_without_copies": ClipSet(nw_ucla_without_copies, "xyz", "kinect_v1"),
    "shrec17": ClipSet(shrec17, "xyz"),
    "ymja": ClipSet(ymja, "xys", "body25", has_folds=True),
    # Settings are compared on these, which hold no test clip.
    "nw_ucla_tuning": ClipSet(nw_ucla_tuning, "xyz", "kinect_v1", has_folds=True),
    "shrec17_tuning": ClipSet(shrec17_tuning, "xyz"),
    "synthetic_20000": ClipSet(synthetic_20000, "xyz", "sbu"),
}

"""What holds for every builder: finding files, replacing data safely, and opening it."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import filelock
import numpy as np
import pytest
import tensorflow_datasets as tfds

from tests import made_up
from tests.prepared import damaged, prepared, reopened, sbu_files
from thct_jax.data import writing
from thct_jax.data.records import open_dataset
from thct_jax.errors import UserError
from thct_jax.formats.archives import by_key, walk
from thct_jax.formats.benchmarks.sbu import parse_sbu
from thct_jax.tfds_builders.prepare import prepare

ROOT = Path(__file__).parent.parent
FILES = sbu_files()


@pytest.fixture
def first(tmp_path):
    made_up.write_files(tmp_path / "raw", FILES.items())
    return prepared("sbu", tmp_path)


def test_shards_are_a_tfds_data_set(tmp_path, monkeypatch, first):
    monkeypatch.setattr(writing, "SHARD_BYTES", 5000)
    data = prepared("sbu", tmp_path)
    assert data.fingerprint == first.fingerprint
    assert len(list(tmp_path.glob("data/sbu/1.0.0/sbu-clips.array_record-*-of-00003"))) == 3
    records = tfds.builder_from_directory(tmp_path / "data/sbu/1.0.0").as_data_source("clips")
    assert [record["label"] for record in records] == [b"approaching", b"punching"] * 3
    train = data.splits["train"]
    for index, poses in zip([3, 0], train.poses([3, 0]), strict=True):
        expected = parse_sbu(FILES[f"{train.ids[index]}/skeleton_pos.txt"], "f").poses
        np.testing.assert_array_equal(poses, expected, strict=True)
        assert train.lengths[index] == len(expected)


def test_counts_stand_beside_the_official_ones(capsys, first):
    assert "train 4 (official 227), test 2 (official 55)  INCOMPLETE" in capsys.readouterr().err
    assert not first.complete and "not the benchmark" in first.caveats[0]


def test_changed_files_give_new_records_and_a_new_fingerprint(tmp_path, first):
    assert reopened("sbu", tmp_path, fold=1).fingerprint != first.fingerprint
    made_up.write_files(tmp_path / "raw", sbu_files(["s02s03"], seed=1).items())
    assert prepared("sbu", tmp_path).fingerprint != first.fingerprint
    made_up.write_files(tmp_path / "raw", sbu_files(["s01s07"]).items())
    assert len(prepared("sbu", tmp_path).splits["train"].ids) == 6
    with pytest.raises(UserError, match="prepared again while in use"):
        list(first.splits["train"].poses())


def test_clutter_links_and_equal_copies_change_nothing(tmp_path, first):
    raw = tmp_path / "mes données"
    clutter = {".DS_Store": b"\0", "s01s02/01/001/rgb_1.png": b"\0", "._s01s02.zip": b"\0"}
    clutter["__MACOSX/s01s02/02/001/skeleton_pos.txt"] = b"\0"
    made_up.write_files(raw / "all.zip", (FILES | clutter).items())
    made_up.write_files(raw, clutter.items())
    (raw / "extracted").symlink_to(tmp_path / "raw")
    (raw / "loop").symlink_to(raw)
    assert prepared("sbu", tmp_path, raw).fingerprint == first.fingerprint


def test_a_damaged_archive_is_named(tmp_path):
    path = tmp_path / "s01s02.zip"
    files = {name: text[:200] for name, text in FILES.items()}
    made_up.write_files(path, files.items())
    whole = path.read_bytes()
    for content in [*damaged(whole), *(whole[:end] for end in range(0, len(whole), 50))]:
        path.write_bytes(content)
        try:
            found = [file.read() for file in by_key(walk([path], r"(.*\.txt)")).values()]
        except UserError as error:
            assert str(error).startswith(str(path))
        else:
            assert sorted(found) == sorted(files.values())


def test_a_failure_keeps_the_earlier_data(tmp_path, first):
    made_up.write_files(tmp_path / "raw", [("s07s03/01/001/skeleton_pos.txt", b"1,2,3")])
    with pytest.raises(UserError, match=r"s07s03/01/001/skeleton_pos\.txt, line 1"):
        prepared("sbu", tmp_path)
    assert reopened("sbu", tmp_path).fingerprint == first.fingerprint
    assert not (tmp_path / "data/sbu/.incomplete").exists()


def test_a_stop_between_the_two_renames_keeps_the_earlier_data(tmp_path, first):
    (tmp_path / "data/sbu/1.0.0").rename(tmp_path / "data/sbu/.replaced")
    assert len(list(reopened("sbu", tmp_path).splits["train"].poses())) == 4
    assert prepared("sbu", tmp_path).fingerprint == first.fingerprint
    assert not (tmp_path / "data/sbu/.replaced").exists()


def test_other_data_never_replaces_a_data_set(tmp_path, first):
    made_up.write_files(tmp_path / "other", sbu_files(seed=1).items())  # The same ids and lengths.
    with pytest.raises(UserError, match=r"only 0 of its 6 clips.*another --name"):
        prepared("sbu", tmp_path, tmp_path / "other")
    assert reopened("sbu", tmp_path).fingerprint == first.fingerprint


def test_a_source_may_change_wholly_or_move_and_grow(tmp_path, first):
    made_up.write_files(tmp_path / "raw", sbu_files(seed=1).items())
    assert prepared("sbu", tmp_path).fingerprint != first.fingerprint
    moved = (tmp_path / "raw").rename(tmp_path / "moved")
    made_up.write_files(moved, sbu_files(["s01s07", "s02s03"], seed=2).items())
    assert len(prepared("sbu", tmp_path, moved).splits["train"].ids) == 6


@pytest.mark.parametrize(("pairs", "same"), [(["s01s02", "s02s03"], True), (["s02s07"], False)])
def test_format_1_is_known_by_its_clips(tmp_path, first, pairs, same):
    path = tmp_path / "data/sbu/1.0.0/index.json"
    index = json.loads(path.read_text()) | {"format_version": 1}
    del index["digests"], index["sources"]
    path.write_text(json.dumps(index))
    train = reopened("sbu", tmp_path).splits["train"]
    assert train.digests() == first.splits["train"].digests()

    made_up.write_files(tmp_path / "new", sbu_files(pairs, seed=1).items())
    with contextlib.nullcontext() if same else pytest.raises(UserError, match="other files"):
        prepare("sbu", [tmp_path / "new"], data_dir=str(tmp_path / "data"))
    assert (json.loads(path.read_text()) != index) == same


def test_files_kept_beside_prepared_data_outlive_it(tmp_path, first):
    made_up.write_files(tmp_path / "data/sbu/1.0.0", [("notes.txt", b"a"), ("plots/1", b"b")])
    prepared("sbu", tmp_path)
    assert (tmp_path / "data/sbu/1.0.0/notes.txt").read_text() == "a"
    assert (tmp_path / "data/sbu/1.0.0/plots/1").read_text() == "b"
    assert {path.name for path in (tmp_path / "data/sbu").iterdir()} <= {".lock", "1.0.0"}


def test_unreadable_data_is_not_called_damaged(tmp_path, first):
    shard = next(tmp_path.glob("data/sbu/1.0.0/*.array_record*"))
    shard.unlink()
    shard.symlink_to(tmp_path / "unmounted")
    with pytest.raises(OSError, match=shard.name):
        list(reopened("sbu", tmp_path).splits["train"].poses())


def prepare_apart(folder, setup):
    """Prepares NTU in a new process, on two workers however small the files are."""
    code = f"""
import os, pathlib, resource, signal
from thct_jax.data import parallel, writing
from thct_jax.tfds_builders import prepare
parallel._MIN_BYTES, parallel._BYTES_IN_TASK, parallel._cores = 0, 300_000, lambda: 2
{setup}
prepare.prepare("ntu", [pathlib.Path("raw")], data_dir="data")
"""
    return subprocess.run(
        [sys.executable, "-c", code], cwd=folder, capture_output=True, text=True, timeout=120
    )


def test_workers_give_the_same_records_and_a_kill_or_full_disk_loses_nothing(tmp_path):
    made_up.write_ntu(tmp_path / "raw", archives=True)
    expected = prepared("ntu", tmp_path).fingerprint
    kill = "writing.RecordWriter.add = lambda *_: os.kill(os.getpid(), signal.SIGKILL)"
    assert prepare_apart(tmp_path, kill).returncode == -9  # Returns once the workers end too.
    assert reopened("ntu", tmp_path).fingerprint == expected
    full = prepare_apart(tmp_path, "resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))")
    assert "Check the free space" in full.stderr.splitlines()[-1]
    assert reopened("ntu", tmp_path).fingerprint == expected
    assert prepare_apart(tmp_path, "").returncode == 0
    assert reopened("ntu", tmp_path).fingerprint == expected


def test_two_builds_do_not_mix(tmp_path, first):
    lock = filelock.FileLock(tmp_path / "data/sbu/.lock")
    with lock, pytest.raises(UserError, match="Another process"):
        prepared("sbu", tmp_path)


@pytest.mark.parametrize(
    ("dataset", "raw", "options", "message"),
    [
        ("kinetics", "raw", {}, "Choose one of: ntu, h2o"),
        ("sbu", "absent", {}, "absent does not exist"),
        ("ntu", "raw", {}, "Found no clips in .*nturgbd_skeletons_s001_to_s017.zip"),
        ("h2o", "raw", {}, "Found no action_train.txt"),
        ("assembly101", "raw", {}, "Found no actions.csv"),
        ("sbu", "raw", {"skeleton": "coco"}, "no option --skeleton"),
        ("poses", "raw", {}, "Add --name"),
        ("poses", "raw", {"name": "../up"}, "only letters, digits and underscores"),
        ("poses", "raw", {"name": "NTU"}, "kept for that benchmark"),
        ("ntu", "raw", {"name": "mine"}, "holds another kind of data"),
    ],
)
def test_mistakes_in_preparing(tmp_path, dataset, raw, options, message):
    made_up.write_files(tmp_path / "raw", FILES.items())
    prepare("sbu", [tmp_path / "raw"], "mine", str(tmp_path / "data"))
    with pytest.raises(UserError, match=message):
        prepare(dataset, [tmp_path / raw], data_dir=str(tmp_path / "data"), **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ntu"], "which holds sbu. Run `thct prepare ntu RAW`"),
        (["mine"], "thct prepare poses RAW --name=mine"),
        (["sbu", "xsub"], "Choose one of: folds, tuning"),
        (["sbu", "", 5], "a fold from 0 to 4"),
    ],
)
def test_mistakes_in_opening(tmp_path, monkeypatch, first, arguments, message):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "data"))
    with pytest.raises(UserError, match=message):
        open_dataset(*arguments)


def test_a_newer_format_is_neither_read_nor_replaced(tmp_path, first):
    path = tmp_path / "data/sbu/1.0.0/index.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    for action in (reopened, prepared):
        with pytest.raises(UserError, match=r"format version 99.*Upgrade"):
            action("sbu", tmp_path)


@pytest.mark.parametrize("pattern", ["index.json", "dataset_info.json", "*.array_record*"])
def test_damaged_prepared_data_is_named(tmp_path, first, pattern):
    path = next(tmp_path.glob(f"data/sbu/1.0.0/{pattern}"))
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(UserError, match=r"1\.0\.0 is damaged"):
        list(reopened("sbu", tmp_path).splits["train"].poses())


def test_importing_records_leaves_tfds_and_jax_alone():
    code = (
        "import sys, thct_jax.data.records; print({'jax', 'tensorflow_datasets'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.skipif("THCT_TFDS_COMMAND" not in os.environ, reason="THCT_TFDS_COMMAND is not set")
def test_the_tfds_command_gives_the_same_records_and_keeps_no_stale_ones(tmp_path, first):
    raw = tmp_path / "raw"
    made_up.write_files(raw, sbu_files(["s01s07"]).items())  # Since `first` was prepared.
    made_up.write_ntu(raw, archives=True)
    made_up.write_h2o(raw, archives=True)
    made_up.write_assembly101(raw, cleaned=True)
    names = ["sbu", "ntu", "h2o", "assembly101"]
    builders = [f"tfds_builders/{name}" for name in names]
    subprocess.run(
        [os.environ["THCT_TFDS_COMMAND"], "build", *builders, f"--manual_dir={raw}"],
        cwd=ROOT,
        env=os.environ | {"TFDS_DATA_DIR": str(tmp_path / "data")},
        check=True,
    )
    for name in names:
        built, ours = reopened(name, tmp_path), prepared(name, tmp_path / "ours", raw)
        assert built.fingerprint == ours.fingerprint
        for pair in zip(built.splits["train"].poses(), ours.splits["train"].poses(), strict=True):
            np.testing.assert_array_equal(*pair)

import time
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.made_up import ntu_text, random_walk, write_ntu
from tests.prepared import damaged, prepared, reopened, saved_otherwise
from thct_jax.errors import UserError
from thct_jax.formats.benchmarks.ntu import parse_ntu, read_ntu
from thct_jax.tfds_builders.ntu import ntu_dataset_builder as ntu

GOLDEN = Path(__file__).parent / "golden"
POSES = random_walk(np.random.default_rng(0), 14, 2, 25)
TEXT = ntu_text([dict(enumerate(frame)) for frame in POSES])


def assert_centred_actors(actual, poses):
    """The larger body comes first, and its first mid spine is the origin."""
    spread = poses.var(axis=(0, 2)).sum(axis=-1)
    ranked = poses[:, np.argsort(-spread)]
    np.testing.assert_allclose(actual, ranked - ranked[0, 0, 1], atol=2e-6)


def test_golden_tracks(tmp_path):
    zipfile.ZipFile(GOLDEN / "ntu_tracks.zip").extractall(tmp_path)
    expected = np.load(GOLDEN / "ntu_tracks_expected.npz")
    assert len(expected) == 11
    for name, poses in expected.items():
        clip = read_ntu(tmp_path / "nturgb+d_skeletons" / f"{name}.skeleton")
        np.testing.assert_array_equal(clip.poses, poses, err_msg=name, strict=True)


def test_bodies_are_matched_by_id_even_when_all_tracks_are_short():
    frames = [dict(list(enumerate(frame))[:: (-1) ** k]) for k, frame in enumerate(POSES[:5])]
    assert_centred_actors(parse_ntu(ntu_text(frames), "f").poses, POSES[:5])


def test_reads_text_however_it_was_saved():
    for text in [*saved_otherwise(TEXT), TEXT.replace(b"277.4191", b"-1.#IND")]:
        assert_centred_actors(parse_ntu(text, "f").poses, POSES)


@pytest.mark.parametrize(
    ("line", "text", "message"),
    [
        (1, "1000000000", "line 1: should count the frames"),
        (1, "15", "line 771: ends before the last frame"),
        (1, "13", "line 717: comes after the last frame"),
        (2, "101", "line 2: should count the bodies"),
        (3, "7 0", "line 3: should describe a body"),
        (4, "24", "line 4: should count the joints"),
        (9, "1 2 3", "line 9: should describe a joint"),
        (9, "1 NaN 3" + " 0" * 9, "line 9: a coordinate is not finite"),
        (9, "1 1e39 3" + " 0" * 9, "line 9: a coordinate is not finite"),
    ],
)
def test_names_the_line(line, text, message):
    lines = TEXT.splitlines()
    lines[line - 1] = text.encode()
    started = time.process_time()
    with pytest.raises(UserError, match=f"^f, {message}"):
        parse_ntu(b"\n".join(lines), "f")
    assert time.process_time() - started < 1


def test_a_file_without_a_body_is_refused():
    with pytest.raises(UserError, match="f: has no body"):
        parse_ntu(ntu_text([{}, {}]), "f")


def test_cuts_are_refused_and_damage_never_gives_a_shorter_clip():
    for end in np.random.default_rng(0).integers(len(TEXT) - 4, size=100):
        with pytest.raises(UserError, match=r"^clip, line"):
            parse_ntu(TEXT[:end], "clip")
    for text in damaged(TEXT):
        try:
            assert len(parse_ntu(text, "clip").poses) == len(POSES)
        except UserError as error:
            assert str(error).startswith("clip, line")


def test_the_lists_agree_with_the_published_counts():
    assert len(set(ntu.ACTION_NAMES.values())) == 120
    assert len(ntu.TRAINING_PERFORMERS) == 53
    missing = [int(name[-3:]) for name in ntu.MISSING_SKELETONS]
    recorded = {"mutual26": 24_828, "mutual11": 10_428, "ntu60": 56_880, "ntu120": 114_480}
    for protocol, counts in ntu.OFFICIAL_COUNTS.items():
        subset = protocol.split("_")[0]
        assert sum(counts) == recorded[subset] - np.isin(missing, ntu.SUBSETS[subset]).sum()


def test_every_protocol_from_one_pass(tmp_path):
    a, b, c, d = names = [
        "S001C001P001R001A050",
        "S002C002P003R001A060",
        "S003C003P038R002A013",
        "S018C001P045R001A106",
    ]
    written = write_ntu(tmp_path / "raw", [*names, "S007C001P018R002A050"], archives=True)
    data = prepared("ntu", tmp_path)
    assert data.classes[11] == "hit other person with something"
    assert not data.complete and "train has 2 (official 13,072)" in data.caveats[0]
    for name, poses in zip([a, d], data.splits["train"].poses(), strict=True):
        assert_centred_actors(poses, written[name])
    for protocol, classes, train, test in [
        ("mutual26_xsub", 26, {a: 0, d: 11}, {b: 10}),
        ("mutual26_xset", 26, {b: 10, d: 11}, {a: 0}),
        ("mutual11_xsub", 11, {a: 0}, {b: 10}),
        ("mutual11_xview", 11, {b: 10}, {a: 0}),
        ("ntu60_xsub", 60, {a: 49, c: 12}, {b: 59}),
        ("ntu60_xview", 60, {b: 59, c: 12}, {a: 49}),
        ("ntu120_xsub", 120, {a: 49, c: 12, d: 105}, {b: 59}),
        ("ntu120_xset", 120, {b: 59, d: 105}, {a: 49, c: 12}),
    ]:
        data = reopened("ntu", tmp_path, protocol)
        found = [dict(zip(s.ids, s.labels, strict=True)) for s in data.splits.values()]
        assert (len(data.classes), found) == (classes, [train, test]), protocol


def write_arrays(path, actions=(50, 3, 120), save=np.savez, **changes):
    """Clip k has k + 5 frames, of which the third is empty."""
    x = np.zeros((len(actions), 300, 150), np.float32)
    for k in range(len(x)):
        x[k, : k + 5] = np.random.default_rng(k).normal(size=(k + 5, 150))
    x[:, 2] = 0
    y = np.eye(120)[np.array(actions) - 1]
    path.parent.mkdir(exist_ok=True)
    save(path, **{"x_train": x, "y_train": y, "x_test": x[:1], "y_test": y[:1]} | changes)
    return x


@pytest.mark.parametrize(("name", "save"), [("CSub", np.savez), ("XSub", np.savez_compressed)])
def test_arrays_lose_only_their_padding(tmp_path, name, save):
    x = write_arrays(tmp_path / "raw" / f"NTU120_{name}.npz", save=save)
    train = prepared("ntu", tmp_path).splits["train"]
    assert (train.labels.tolist(), train.lengths.tolist()) == ([0, 25], [5, 7])
    np.testing.assert_array_equal(next(train.poses([1])), x[2, :7].reshape(7, 2, 25, 3))
    assert reopened("ntu", tmp_path, "ntu60_xsub").splits["train"].labels.tolist() == [49, 2]


def test_another_protocol_never_stands_in_for_the_default(tmp_path):
    write_arrays(tmp_path / "raw" / "NTU120_CSet.npz")
    with pytest.raises(UserError, match=r"no protocol 'mutual26_xsub'.*mutual26_xset, ntu120_xset"):
        prepared("ntu", tmp_path)


def test_arrays_are_not_loaded_whole(tmp_path):
    size = write_arrays(tmp_path / "raw" / "NTU120_CSub.npz", [50] * 200).nbytes
    prepared("ntu", tmp_path)  # Imports.
    tracemalloc.start()
    prepared("ntu", tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x_test": np.ones((2, 300, 150))}, r"x_test is float64 \[2, 300, 150\]"),
        ({"x_test": np.full((1, 9, 150), np.nan)}, "row 0 of x_test: frame 0 .* not finite"),
        ({"y_test": np.zeros((1, 120))}, "not one-hot"),
        ({"y_test": np.full((1, 120), None)}, "y_test is object"),
    ],
)
def test_bad_arrays_are_named(tmp_path, changes, message):
    write_arrays(tmp_path / "raw" / "NTU120_CSub.npz", **changes)
    with pytest.raises(UserError, match=f"NTU120_CSub.npz.*{message}"):
        prepared("ntu", tmp_path)

import numpy as np
import pytest

from tests.made_up import write_files
from tests.prepared import damaged, prepared, reopened, saved_otherwise, sbu_files, sbu_text
from thct_jax.errors import UserError
from thct_jax.formats.benchmarks.sbu import parse_sbu, read_sbu

STORED = np.random.default_rng(0).random((6, 2, 15, 3)).round(5)
TEXT = sbu_text(STORED)


def test_denormalises_and_keeps_the_absent_at_zero(tmp_path):
    stored = STORED.copy()
    stored[2, 1] = 0
    (tmp_path / "clip.txt").write_bytes(sbu_text(stored))
    x, y, z = np.moveaxis(stored, -1, 0)
    expected = np.stack([1280 - 2560 * x, 960 - 1920 * y, z * 10000 / 7.8125], axis=-1)
    expected[2, 1] = 0
    np.testing.assert_allclose(read_sbu(tmp_path / "clip.txt").poses, expected, rtol=1e-6)


def test_reads_text_however_it_was_saved():
    header = ",".join(["frame", *(f"x{k}" for k in range(90))]).encode() + b"\n"
    for text in [*saved_otherwise(TEXT, b","), header + TEXT, TEXT.replace(b",", b", ")]:
        np.testing.assert_array_equal(parse_sbu(text, "f").poses, parse_sbu(TEXT, "f").poses)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT[:-100], r"f, line 6: has \d+ values, not 91"),
        (TEXT.replace(str(STORED[1, 0, 0, 0]).encode(), b"nan"), "f, line 2: .* not finite"),
        (b"oops" + TEXT, "f, line 1: .*oops7"),
        (b"", "f: holds no row"),
    ],
    ids=["cut", "nan", "word", "empty"],
)
def test_names_the_fault(text, message):
    with pytest.raises(UserError, match=message):
        parse_sbu(text, "f")


def test_damage_never_gives_a_shorter_clip():
    for text in damaged(TEXT):
        try:
            assert len(parse_sbu(text, "clip.txt").poses) == len(STORED)
        except UserError as error:
            assert str(error).startswith("clip.txt")


def test_archives_equal_their_folder_and_noisy_clips_are_told_apart(tmp_path):
    files = sbu_files()
    write_files(tmp_path / "raw", files.items())
    for pair in ("s01s02", "s02s03", "s01s03"):
        members = [(name, text) for name, text in files.items() if name.startswith(pair)]
        write_files(tmp_path / "zips" / f"{pair}.zip", members)
    from_folder = prepared("sbu", tmp_path)
    assert prepared("sbu", tmp_path, tmp_path / "zips").fingerprint == from_folder.fingerprint
    assert from_folder.splits["test"].ids == ["s01s02/01/001", "s01s02/08/001"]
    assert from_folder.splits["test"].labels.tolist() == [0, 7]

    noisy = tmp_path / "zips" / "s02s03_noisy.zip"
    write_files(noisy, sbu_files(["s02s03"], seed=1).items())
    with pytest.raises(UserError, match=r"s02s03\.zip.*s02s03_noisy\.zip.*different versions"):
        prepared("sbu", tmp_path, tmp_path / "zips")
    assert "noisy" in prepared("sbu", tmp_path / "noisy", noisy).caveats[-1]


def test_real_folds(real_data, tmp_path):
    data = prepared("sbu", tmp_path, real_data / "sbu")
    assert data.complete and not data.caveats and data.folds == 5
    labels = np.concatenate([split.labels for split in data.splits.values()])
    assert np.bincount(labels).tolist() == [42, 43, 40, 41, 18, 21, 39, 38]
    tests = [set(reopened("sbu", tmp_path, fold=fold).splits["test"].ids) for fold in range(5)]
    assert list(map(len, tests)) == [55, 52, 56, 54, 65]
    for fold in range(5):
        tuning = reopened("sbu", tmp_path, "tuning", fold).splits
        assert set(tuning["validation"].ids) == tests[(fold + 1) % 5]
        assert set(tuning["train"].ids) == set.union(*tests) - tests[fold] - tests[(fold + 1) % 5]

import csv
import dataclasses
import io
import json
import os
import shutil
import tracemalloc
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax

import thct_jax
from tests.pose_files import write_csv, write_npy
from tests.processes import thct
from thct_jax.clip import Clip
from thct_jax.errors import UserError
from thct_jax.evaluation.scores import Scores
from thct_jax.inference.labelling import print_labels, print_timelines
from thct_jax.inference.predictor import Predictor
from thct_jax.inference.viewing import view
from thct_jax.runs.checkpoints import read_checkpoint
from thct_jax.runs.run import Run
from thct_jax.skeletons import MPI_15, NTU, SBU

CASES = Path(__file__).parent / "cases"


@pytest.fixture(scope="module")
def model(tiny_run):
    return thct_jax.load(tiny_run)


@pytest.fixture(scope="module")
def poses(tiny_raw):
    return np.load(min(tiny_raw.glob("test/*/*.npy")))


def probabilities(model, clip):
    return np.array(list(model.predict([clip])[0].scores.values()))


def test_a_raw_file_gets_the_scores_that_evaluation_gave_it(tiny_run, tiny_raw, tmp_path):
    scores = Scores.load(tiny_run / "scores.npz")
    files = [str(tiny_raw / clip) for clip in scores.ids]
    out, error = thct("predict", tiny_run, tmp_path / "gone.npy", *files, "--json", status=1)
    assert "gone.npy: there is no such file" in error and "1 of 16 files" in error
    lines = [json.loads(line) for line in out.splitlines()]
    assert [line["file"] for line in lines] == files
    assert [line["label"] for line in lines] == [scores.classes[k] for k in scores.logits.argmax(1)]
    predicted = [[line["scores"][name] for name in scores.classes] for line in lines]
    np.testing.assert_allclose(predicted, softmax(scores.logits, axis=1), atol=1e-5)


def test_other_lengths_compile_nothing_and_batches_change_nothing(model, poses, caplog):
    clips = [poses[: 1 + index % len(poses)] for index in range(35)]
    together = model.predict(clips)
    with jax.log_compiles():
        alone = [probabilities(model, clip) for clip in clips]
    assert not caplog.records
    np.testing.assert_allclose([list(p.scores.values()) for p in together], alone, atol=1e-5)


def test_embeddings_are_what_the_classifiers_see(model, poses):
    clips = [poses[: 2 + index % 20] for index in range(35)]
    embeddings, run = model.embed(clips), model.run
    weights, share = read_checkpoint(run.folder).variables["params"], run.config.model.fusion_weight
    cnn, transformer = (weights[name]["classifier"] for name in ("cnn", "transformer"))
    kernel = np.concatenate([(1 - share) * cnn["kernel"], share * transformer["kernel"]])
    logits = embeddings @ kernel + (1 - share) * cnn["bias"] + share * transformer["bias"]
    expected = [list(prediction.scores.values()) for prediction in model.predict(clips)]
    np.testing.assert_allclose(softmax(logits, axis=1), expected, atol=1e-5)
    assert model.embed([]).shape == (0, len(kernel)) and model.predict([]) == []
    with pytest.warns(UserWarning, match="nobody") as caught:
        assert np.isfinite(model.embed([0 * poses])).all()
    assert caught[0].filename == __file__


def test_gaps_and_other_numbers_of_people_work(model, poses):
    gappy = np.insert(poses, [0, 10, 10, len(poses)], 0, axis=0)
    np.testing.assert_array_equal(probabilities(model, gappy), probabilities(model, poses))

    alone = poses * np.array([1, 0], np.float32)[:, None, None]
    np.testing.assert_allclose(probabilities(model, poses[:, :1]), probabilities(model, alone))

    bystanders = np.repeat(poses[:1, :1] / 2 + 5, len(poses), axis=0)
    crowd = np.concatenate([bystanders, poses, bystanders + 1, bystanders + 2], axis=1)
    np.testing.assert_allclose(probabilities(model, crowd), probabilities(model, poses), atol=1e-6)


def test_a_confidence_that_the_model_does_not_take_is_dropped(model, poses):
    scored = np.concatenate([poses, np.full((*poses.shape[:3], 1), 0.7, np.float32)], axis=-1)
    np.testing.assert_array_equal(probabilities(model, scored), probabilities(model, poses))


@pytest.mark.parametrize("shape", [(20, 2, 17, 3), (3, 20, 15, 2), (20, 15, 2, 3), (20, 45)])
def test_a_wrong_shape_is_shown_beside_the_right_one(model, shape):
    with pytest.raises(UserError) as caught:
        model.predict([np.ones(shape)])
    assert str(shape) in str(caught.value) and "(any, 2, 15, 3)" in str(caught.value)


def test_nobody_gets_no_label(model, poses):
    with pytest.warns(UserWarning, match="nobody"):
        (result,) = model.predict([0 * poses])
    assert result.label is None and set(result.scores.values()) == {1 / 3}


def test_other_units_never_pass_silently(model, poses, tiny_run):
    with pytest.warns(UserWarning, match="rescales"):
        np.testing.assert_allclose(
            probabilities(model, 1000 * poses), probabilities(model, poses), atol=1e-4
        )
    run = Run.open(tiny_run)
    run.config.data.normalise = False
    with pytest.warns(UserWarning, match="check its units"):
        assert Predictor(run).predict([1000 * poses])[0].label is None


def test_a_timeline_keeps_the_files_frame_numbers_and_formulas_stay_text(
    tiny_run, poses, tmp_path, capsys
):
    model = Predictor(dataclasses.replace(Run.open(tiny_run), classes=["=1+1", "@a", "-b"]))
    recording = np.concatenate([poses[:1]] * 50 + [poses] + [poses[-1:]] * 50)
    path = write_csv(tmp_path / "long.csv", recording, first_frame=1000)
    print_timelines(model, [str(path)], "csv", min_confidence=0)
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert int(rows[0]["start"]) == pytest.approx(1050, abs=3)
    assert int(rows[-1]["end"]) == pytest.approx(1050 + len(poses), abs=3)
    assert {row["label"] for row in rows} <= {"'=1+1", "'@a", "'-b"}


def test_a_timeline_does_not_copy_the_recording(model, poses):
    recording = np.concatenate([poses, np.repeat(poses[-1:], 100_000, axis=0)])
    model.timeline(poses)
    tracemalloc.start()
    model.timeline(recording)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < recording.nbytes / 8


def test_view_captions_a_clip_with_its_label(model, tiny_run, poses, tmp_path):
    path = str(write_npy(tmp_path / "clip.npy", poses))
    for run, caption in [(None, "clip.npy"), (tiny_run, model.predict([poses])[0].label)]:
        view(path, run, tmp_path / "clip.gif")
        with Image.open(tmp_path / "clip.gif") as gif:
            assert caption in gif.info["comment"].decode() and gif.n_frames == len(poses)


def test_predicting_writes_nothing_to_the_run(tiny_run, poses, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    before = {path: path.stat().st_mtime_ns for path in run.rglob("*")}
    thct_jax.load(run).predict([poses])
    assert {path: path.stat().st_mtime_ns for path in run.rglob("*")} == before


def test_joints_go_by_name_whatever_the_order_of_the_rows(model):
    whole, in_order, lacking = (
        probabilities(model, thct_jax.read_clip(CASES / f"named-joints/named_joints{kind}.csv"))
        for kind in ("", "_sorted", "_first_row_missing")
    )
    np.testing.assert_array_equal(in_order, whole)
    np.testing.assert_allclose(lacking, whole, atol=0.05)


def test_another_skeleton_of_as_many_joints_is_refused(model, poses):
    for use in (lambda clip: model.predict([clip]), model.timeline):
        with pytest.raises(UserError, match=r"mpi15, which lacks .*torso, left_hand"):
            use(Clip(poses, "clip", skeleton=MPI_15))


def test_far_coordinates_get_the_scores_of_near_ones(model, poses):
    far = poses.astype(np.float64) + np.array([512_345.6, 5_412_345.6, 0])
    np.testing.assert_allclose(probabilities(model, far), probabilities(model, poses), atol=1e-3)


def test_logits_are_those_of_predict_and_never_nan(model, poses):
    holed = poses.copy()
    holed[3, 0, 4] = np.nan
    batch = model.preprocess([holed])
    np.testing.assert_allclose(
        softmax(model.logits(batch), axis=1)[0], probabilities(model, holed), atol=1e-6
    )
    with pytest.raises(UserError, match="scores that are not finite"):
        model.logits(np.sign(batch) * 3e38)
    batch[0, 0, 0, 0] = np.nan
    with pytest.raises(UserError, match="value that is not finite"):
        model.logits(batch)


def test_a_model_of_roles_warns_of_other_names(model, poses, monkeypatch):
    run = Run.open(model.run.folder)
    run.config.augment.shuffle_entities = False
    layout = dataclasses.replace(run.layout, entity_names=("giver", "taker"))
    monkeypatch.setattr(model, "run", dataclasses.replace(run, layout=layout))
    swapped = Clip(poses[:, ::-1], "clip", entity_names=("taker", "giver"))
    np.testing.assert_array_equal(probabilities(model, swapped), probabilities(model, poses))
    with pytest.warns(UserWarning, match="tells giver, taker apart"):
        model.predict([Clip(poses, "clip", entity_names=("ana", "ben"))])


@pytest.mark.parametrize("form", ["table", "csv", "json"])
def test_a_folder_stands_for_its_clips_whatever_their_names(model, poses, tmp_path, capsys, form):
    for name in (os.fsdecode(b"caf\xe9.npy"), "day 2/z.npy"):
        write_npy(tmp_path / name, poses)
    (tmp_path / os.fsdecode(b"bad\xff.npy")).write_text("no array")
    (tmp_path / "video.mp4").touch()
    with pytest.raises(UserError, match="1 of 3 files"):
        print_labels(model, [str(tmp_path)], form)
    out, error = capsys.readouterr()
    label = model.predict([poses])[0].label
    assert [label in line for line in out.splitlines() if ".npy" in line] == [True, True]
    assert "video.mp4" in error and "bad\\xff.npy" in error


def test_a_tables_columns_line_up_whatever_the_paths(model, poses, tmp_path, capsys):
    for name in ("a.npy", f"{'long' * 20}.npy"):
        write_npy(tmp_path / name, poses)
    print_labels(model, [str(tmp_path)], "table")
    header, *rows = capsys.readouterr().out.splitlines()
    label = model.predict([poses])[0].label
    assert [row[header.index("label") :].startswith(label) for row in rows] == [True, True]


def test_view_replaces_only_its_own_animations(poses, tmp_path):
    path, out = str(write_npy(tmp_path / "clip.npy", poses[:2])), tmp_path / "clip.gif"
    for _ in range(2):
        assert view(path, None, out) == "Colours: blue is entity 0, orange is entity 1."
    Image.new("P", (480, 360)).save(out)
    theirs = out.read_bytes()
    with pytest.raises(UserError, match="not a file that this command wrote"):
        view(path, None, out)
    assert out.read_bytes() == theirs


def test_view_takes_a_skeleton_and_channels(poses, tmp_path):
    path, out = str(write_npy(tmp_path / "clip.npy", abs(poses[:1]))), tmp_path / "clip.gif"
    pictures = set()
    for skeleton, channels in [(SBU, "xyz"), (SBU, "xys"), (MPI_15, "xyz")]:
        view(path, None, out, skeleton, channels)
        pictures.add(out.read_bytes())
    assert len(pictures) == 3
    with pytest.raises(UserError, match="has 15 joints, but ntu has 25"):
        view(path, None, out, NTU)
    with pytest.raises(UserError, match="has 3 channels, which are not xy"):
        view(path, None, out, channels="xy")

import csv
import dataclasses
import io
import json
import shutil
import tracemalloc

import jax
import numpy as np
import pytest
from PIL import Image

import thct_jax
from tests.pose_files import write_csv, write_npy
from tests.tiny import thct
from thct_jax.errors import UserError
from thct_jax.evaluation.metrics import log_softmax
from thct_jax.evaluation.scores import Scores
from thct_jax.inference.labelling import print_labels
from thct_jax.inference.predictor import Predictor
from thct_jax.inference.viewing import view
from thct_jax.runs.run import Run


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
    np.testing.assert_allclose(predicted, np.exp(log_softmax(scores.logits)), atol=1e-5)


def test_other_lengths_compile_nothing_and_batches_change_nothing(model, poses, caplog):
    clips = [poses[: 1 + index % len(poses)] for index in range(35)]
    together = model.predict(clips)
    with jax.log_compiles():
        alone = [probabilities(model, clip) for clip in clips]
    assert not caplog.records
    np.testing.assert_allclose([list(p.scores.values()) for p in together], alone, atol=1e-5)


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


@pytest.mark.parametrize("shape", [(20, 2, 17, 3), (3, 20, 15, 2), (20, 15, 2, 3), (20, 15, 3)])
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
    print_labels(model, [str(path)], "csv", min_confidence=0)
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

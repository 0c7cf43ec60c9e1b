"""Long and live recordings, from training a per-frame run to what users read."""

import csv
import json
import shutil
import tracemalloc

import numpy as np
import onnxruntime
import pytest

import thct_jax
from tests.pose_files import write_alphapose
from tests.tiny import TINY_CLASSES, assert_same_training, metrics_of, tiny_config
from thct_jax.config import load_config, override
from thct_jax.data.constructed import DEMO_FPS, generate_recording, write_demo_recordings
from thct_jax.data.records import open_dataset
from thct_jax.data.steps import at_stride
from thct_jax.data.unprepared import RawFiles
from thct_jax.errors import UserError
from thct_jax.evaluation.evaluate import evaluate
from thct_jax.formats.labels.elan import list_elan
from thct_jax.inference.export import export
from thct_jax.inference.labelling import print_timelines
from thct_jax.inference.prediction import InputWarning
from thct_jax.tfds_builders.prepare import prepare
from thct_jax.timeline.metrics import as_rows, measure_timelines
from thct_jax.tracking.people import AtLeast
from thct_jax.training.crossval import crossval
from thct_jax.training.loop import train

SMALL = {
    "data.name": "long",
    "epochs": 12,
    "model.cnn.width": 16,
    "model.transformer.embedding_width": 16,
    "schedule.learning_rate": 0.01,
}


def small_config(**changes):
    config = load_config("timeline")
    override(config, SMALL | changes)
    return config


@pytest.fixture(scope="module")
def frame_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("timeline")
    manifest = write_demo_recordings(folder / "raw", recordings=15, classes=TINY_CLASSES)
    prepare("recordings", [manifest], "long", skeleton="sbu", synthetic=True)
    train(small_config(), folder / "run")
    return folder / "run"


@pytest.fixture(scope="module")
def model(frame_run):
    return thct_jax.load(frame_run)


def recording(seed=1):
    """New poses, and their true rows of start, end and class."""
    rng = np.random.default_rng(seed)
    names = rng.permutation(TINY_CLASSES * 2).tolist()
    poses, spans = generate_recording(names, rng)
    labels = [1 + TINY_CLASSES.index(name) for name in names]
    return poses, np.column_stack([spans, labels])


def f1(segments, true):
    classes = ["background", *TINY_CLASSES]
    return measure_timelines([(true.max(), true, as_rows(segments, classes))], classes)["f1_50"]


def assert_same_segments(ours, theirs):
    assert [(s.start, s.end, s.label, s.end_seconds) for s in ours] == [
        (s.start, s.end, s.label, s.end_seconds) for s in theirs
    ]
    np.testing.assert_allclose(*([s.confidence for s in own] for own in (ours, theirs)), atol=1e-3)


def test_it_learns_when_things_happen(frame_run):
    metrics = metrics_of(frame_run)
    assert metrics["f1_50"] >= 0.9 and metrics["frame_accuracy"] >= 0.85
    assert list(metrics["per_class"]) == TINY_CLASSES and metrics["num_recordings"] == 3
    report = (frame_run / "report.html").read_text()
    assert report.count("<rect") == metrics["num_segments"] + metrics["num_found"]
    assert evaluate(frame_run)[0] == metrics


def test_it_resumes_and_cross_validates(frame_run, tmp_path):
    short = {"timeline.windows_per_epoch": 256, "schedule.decay": "step"}
    for epochs in (1, 2):
        train(small_config(epochs=epochs, **short), tmp_path / "resumed")
    train(small_config(epochs=2, **short), tmp_path / "unbroken")
    assert_same_training(tmp_path / "resumed", tmp_path / "unbroken")

    summary = crossval(small_config(epochs=1, **short), tmp_path / "folds", [0])
    assert len(summary["runs"]) == 5 and summary["num_recordings"] == 15
    assert summary["f1_50"] == pytest.approx(np.mean([run["f1_50"] for run in summary["runs"]]))
    assert summary["num_segments"] == sum(run["num_segments"] for run in summary["runs"])
    assert (tmp_path / "folds/report.html").read_text().count("<figcaption>") == 15


def test_raw_recordings_score_as_prepared_ones(frame_run, tmp_path):
    prepared = open_dataset("long").splits["test"].ids
    raw = shutil.copytree(frame_run.parent / "raw", tmp_path / "raw")
    (manifest,) = raw.glob("*.csv")
    header, *rows = manifest.read_text().splitlines()
    manifest.write_text("\n".join([header, *(r for r in rows if r.split(",")[0] in prepared)]))
    metrics, _ = evaluate(frame_run, out=tmp_path / "out", raw=RawFiles([manifest]))
    for key in ("num_recordings", "frame_accuracy", "per_class", "streams"):
        assert metrics[key] == metrics_of(frame_run)[key]


def test_each_kind_of_data_names_its_config(frame_run, tiny_raw, tmp_path):
    with pytest.raises(UserError, match="Use --config=timeline"):
        train(tiny_config(**{"data.name": "long"}), tmp_path)
    with pytest.raises(UserError, match="Use --config=custom"):
        train(small_config(**{"data.name": "tiny"}), tmp_path)


@pytest.mark.parametrize("speed", [0.5, 1, 2])
def test_live_segments_are_the_offline_ones_at_any_rate(model, speed):
    poses, true = recording()
    poses, true[:, :2] = at_stride(poses, 1 / speed), true[:, :2] * speed
    offline, stream = model.timeline(poses, fps=speed * DEMO_FPS), model.stream(speed * DEMO_FPS)
    assert f1(offline, true) == 1 and stream.delay <= speed * DEMO_FPS

    in_slots = poses[:, np.argsort(poses[0, :, :, 0].mean(axis=1))]
    rng = np.random.default_rng(0)
    labels = [stream.push(rng.permutation(bodies)).label for bodies in poses]
    assert_same_segments(stream.close(), model.timeline(in_slots, fps=speed * DEMO_FPS))
    changes = [label for label, before in zip(labels[1:], labels, strict=False) if label != before]
    assert labels[0] is None and len(changes) <= 3 * len(true)
    ends = [labels[round(end + stream.delay / 2)] for end in true[:, 1]]
    assert ends == [model.classes[label] for label in true[:, 2]]


def test_a_stream_takes_empty_frames_and_keeps_its_memory_flat(model):
    poses, stream, sizes = recording()[0][:30], model.stream(), []
    assert stream.push([]).label is None
    assert "check its units" in model.stream().push(1000 * poses[0]).warning
    with pytest.raises(UserError, match="The frame has shape"):
        stream.push(poses[0, :, :9])
    tracemalloc.start()
    for _ in range(12):
        for bodies in [*poses, *poses[::-1]]:
            stream.push(bodies)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[3] < 0.2 * 16 * poses.nbytes
    assert stream.close() == []


def test_a_run_on_clips_streams_with_its_stillness_rule(tiny_raw, tmp_path):
    # A live window holds as little as half of an action, so this model is taught such parts.
    train(tiny_config(epochs=100, **{"augment.min_crop": 0.5}), tmp_path)
    model, rng = thct_jax.load(tmp_path), np.random.default_rng(0)
    poses, true = recording()
    parts = []
    for start, end, _ in true[:3]:
        parts += [poses[[start] * 40], poses[start:end], 0 * poses[:40]]
    poses = np.concatenate(parts)
    stream = model.stream()
    labels = [stream.push(rng.permutation(bodies)).label for bodies in poses]
    live, offline = stream.close(), model.timeline(poses)
    assert len(offline) == 3 and [s.label for s in live] == [s.label for s in offline]
    np.testing.assert_allclose(*(as_rows(s, model.classes) for s in (live, offline)), atol=1)
    assert not any(labels[:40]) and labels[-1] is None
    assert [labels[segment.end - 1] for segment in offline] == [s.label for s in offline]


def test_an_unknown_rate_is_doubted_only_if_the_movement_is_unusual(model, recwarn):
    poses, _ = recording()
    model.timeline(poses)
    assert not recwarn.list
    with pytest.warns(InputWarning, match=r"much less .* Give --fps"):
        model.timeline(at_stride(poses, 1 / 6))


def test_two_pairs_get_a_timeline_each(model):
    (first, true_first), (second, true_second) = recording(1), recording(2)
    crowd = np.zeros((max(len(first), len(second)), 4, 15, 3), np.float32)
    crowd[: len(first), [0, 3]] = first - first.mean((0, 1, 2))
    crowd[: len(second), [1, 2]] = second - second.mean((0, 1, 2)) + np.float32([4, 0, 0])
    segments = model.timeline(crowd, pairs=True)
    assert {segment.entities for segment in segments} == {(0, 3), (1, 2)}
    for pair, true in [((0, 3), true_first), ((1, 2), true_second)]:
        assert f1([segment for segment in segments if segment.entities == pair], true) == 1
    with pytest.warns(InputWarning, match="others were active.*--pairs"):
        model.timeline(crowd)


def test_an_estimators_file_says_who_was_left_out(frame_run, tmp_path, capsys):
    model = thct_jax.load(frame_run)
    people = np.concatenate([recording(seed)[0][:200] + 9 * seed for seed in (1, 2)], axis=1)
    records = [
        {
            "frame": frame,
            "entity": f"p{person}",
            "joint": joint,
            **dict(zip("xyz", point, strict=True)),
        }
        for (frame, person, joint), point in zip(
            np.ndindex(200, 4, 15), people.reshape(-1, 3), strict=True
        )
    ]
    with (tmp_path / "crowd.csv").open("w") as file:
        table = csv.DictWriter(file, records[0])
        table.writeheader()
        table.writerows(records)
    for pairs in (False, True):
        print_timelines(model, [str(tmp_path / "crowd.csv")], "json", pairs=pairs)
    main, every = map(json.loads, capsys.readouterr().out.splitlines())
    assert sorted(main["entities"] + main["other_active_entities"]) == ["p0", "p1", "p2", "p3"]
    assert {tuple(s["entities"]) for s in every["segments"]} == {("p0", "p1"), ("p2", "p3")}

    pixels = np.concatenate([100 * people[..., :2] + 500, np.ones((200, 4, 15, 1))], axis=-1)
    write_alphapose(tmp_path / "crowd.json", pixels, shuffle_seed=0)
    assert thct_jax.read_clip(tmp_path / "crowd.json", AtLeast(2)).poses.shape[1] == 4


def test_json_csv_and_elan_hold_the_same_segments(model, tmp_path, capsys):
    poses, true = recording()
    np.save(file := tmp_path / "take.npy", poses)
    for form in ("json", "csv"):
        print_timelines(model, [str(file)], form, elan=tmp_path, fps=DEMO_FPS)
    out, err = capsys.readouterr()
    result, rows = json.loads(out.splitlines()[0]), list(csv.DictReader(out.splitlines()[1:]))
    expected = [
        (s["label"], s["start"] / DEMO_FPS, s["end"] / DEMO_FPS) for s in result["segments"]
    ]
    assert len(expected) == len(true)
    assert [
        (r["label"], float(r["start_seconds"]), float(r["end_seconds"])) for r in rows
    ] == expected
    elan = tmp_path / "take.eaf"
    assert [
        (e.label, e.start, e.end) for e in list_elan(elan, [file], thct_jax.read_clip)
    ] == expected

    name = TINY_CLASSES[0]
    seconds = sum(end - start for label, start, end in expected if label == name)
    assert result["totals"][name]["seconds"] == pytest.approx(seconds)
    assert result["totals"][name]["count"] == 2 and f"{name} 2 ({seconds:.1f} s)" in err

    elan.write_text(corrected := elan.read_text().replace(name, "corrected"))
    with pytest.raises(UserError):
        print_timelines(model, [str(file)], "csv", elan=tmp_path, fps=DEMO_FPS)
    assert elan.read_text() == corrected


def test_it_exports(model, frame_run, tmp_path):
    run = shutil.copytree(frame_run, tmp_path / "run")
    for form in ("stablehlo", "onnx", "onnx"):
        settings = json.loads(export(run, form, tmp_path / f"model.{form}").read_text())
    assert settings["timeline"]["stride"] == 2
    windows = recording()[0][: 3 * 128 : 2].reshape(3, *model.run.input_shape).copy()
    windows[1, 20:, 1] = 0
    (logits,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"poses": windows})
    np.testing.assert_allclose(logits, model.logits(windows), atol=1e-4)

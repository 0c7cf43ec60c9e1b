"""The commands that take a user's labelled files: train, crossval, eval and compare."""

import csv
import json
import re
import shutil

import numpy as np
import pytest
from sklearn.metrics import classification_report

import thct_jax
from tests.pose_files import write_npy
from tests.tiny import TINY, TINY_CLASSES, metrics_of, write_tiny_clips
from thct_jax.evaluation.evaluate import evaluate
from thct_jax.evaluation.scores import Scores
from thct_jax.main import main
from thct_jax.runs.run import Run
from thct_jax.tfds_builders.prepare import prepare

FLAGS = [f"--config.{key}={value}" for key, value in TINY.items() if key != "data.name"]


def thct(*arguments):
    main(list(map(str, arguments)))


def table(folder):
    with (folder / "predictions.csv").open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def folds(tiny_raw, tmp_path_factory):
    """Two unequal folds from a manifest, with two seeds."""
    raw = shutil.copytree(tiny_raw, tmp_path_factory.mktemp("folds") / "raw")
    clips = [path.relative_to(raw) for path in sorted(raw.rglob("*.npy"))]
    rows = [f"{path},{path.parent.name},{path.stem},{int(path.stem) > 3}" for path in clips]
    (raw / "list.csv").write_text("\n".join(["path,label,subject,fold", *rows]))
    workdir = raw.parent / "crossval"
    thct("crossval", raw, "--skeleton=sbu", "--seeds=0,1", f"--workdir={workdir}", *FLAGS)
    return workdir


def test_crossval_scores_every_clip_once_and_pools_the_folds(folds):
    metrics, rows = metrics_of(folds), table(folds)
    assert metrics["num_clips"] == len({row["clip"] for row in rows}) == len(rows) == 51
    assert [of["num_clips"] for of in metrics["per_class"].values()] == [17] * 3
    assert [run["num_clips"] for run in metrics["runs"]] == [24, 27] * 2
    right = sum(run["top1"] * run["num_clips"] for run in metrics["runs"])
    assert metrics["top1"] == pytest.approx(right / 102)
    assert metrics["top1_by_seed"]["0"] == np.mean([row["correct"] == "1" for row in rows])
    assert (folds / "report.html").read_text().count("-seed1</td>") == 2

    for fold in "01":
        own = [row | {"fold": fold} for row in table(folds / f"fold{fold}-seed0")]
        assert own == [row for row in rows if row["fold"] == fold]


def test_the_table_of_clips_gives_scikit_learn_the_same_figures(tiny_run):
    rows, metrics = table(tiny_run), metrics_of(tiny_run)
    labels, predictions = ([row[column] for row in rows] for column in ("label", "prediction"))
    report = classification_report(labels, predictions, output_dict=True, zero_division=0)
    assert metrics["top1"] == pytest.approx(report["accuracy"])
    assert metrics["mean_class"] == pytest.approx(report["macro avg"]["recall"])
    assert metrics["macro_f1"] == pytest.approx(report["macro avg"]["f1-score"])
    for name in TINY_CLASSES:
        assert [*metrics["per_class"][name].values()] == pytest.approx([*report[name].values()])


def test_a_folds_run_evaluates_predicts_and_resumes(folds, tmp_path, capsys):
    run = shutil.copytree(folds / "fold1-seed0", tmp_path / "run")
    stored, name = metrics_of(run), Run.open(run).config.data.name
    assert evaluate(run)[0] == stored
    assert evaluate(run, data=name)[0]["loss"] == stored["loss"]  # It keeps its fold.
    row = table(run)[0]
    clip = thct_jax.read_clip(folds.parent / "raw" / row["clip"])
    (prediction,) = thct_jax.load(run).predict([clip])
    assert prediction.scores[row["prediction"]] == pytest.approx(float(row["confidence"]), abs=1e-3)

    keys = {"data.name": name, "data.protocol": "folds", "data.fold": 1, "epochs": 13}
    more = (f"--config.{key}={value}" for key, value in keys.items())
    thct("--config=custom", f"--workdir={run}", *FLAGS, *more)
    assert "Resuming" in capsys.readouterr().err and metrics_of(run)["epoch"] == 13


def test_training_on_raw_files_is_prepare_then_train(tiny_raw, tiny_run, tmp_path, capsys):
    command = "train", tiny_raw, "--skeleton=sbu", f"--workdir={tmp_path}", *FLAGS
    thct(*command)
    assert metrics_of(tmp_path)["loss"] == metrics_of(tiny_run)["loss"]
    assert capsys.readouterr().out.splitlines()[-1].startswith("Top-1 ")
    thct(*command, "--config.epochs=13")
    assert "Resuming" in capsys.readouterr().err


def test_eval_scores_all_of_a_folder_with_some_classes(run, tmp_path, capsys):
    raw = write_tiny_clips(tmp_path / "new", seed=1, train=3, test=2, classes=TINY_CLASSES[1:])
    for folder in raw.glob(f"*/{TINY_CLASSES[2]}"):
        folder.rename(folder.with_name(folder.name.upper()))
    write_npy(raw / "test" / TINY_CLASSES[1] / "nobody.npy", np.zeros((9, 2, 15, 3), np.float32))
    before = metrics_of(run)
    thct("eval", run, raw, "--json")
    metrics = json.loads(capsys.readouterr().out)
    (folder,) = (run / "evaluations").iterdir()
    assert metrics == metrics_of(folder) and before == metrics_of(run)
    assert metrics["num_clips"] == 10 and list(metrics["per_class"]) == TINY_CLASSES[1:]
    (caveat,) = metrics["caveats"]
    assert caveat.endswith("nobody.npy.")

    scores, model = Scores.load(folder / "scores.npz"), thct_jax.load(run)
    clips = [thct_jax.read_clip(raw / clip_id) for clip_id in scores.ids]
    np.testing.assert_allclose(model.logits(model.preprocess(clips)), scores.logits, atol=1e-4)
    labels = [clip_id.split("/")[1].lower() for clip_id in scores.ids]
    assert [TINY_CLASSES[label] for label in scores.labels] == labels


def test_eval_recognises_training_clips_and_takes_a_split(run, tiny_raw, capsys):
    thct("eval", run, tiny_raw)
    assert "36 of these 51 clips were training clips" in capsys.readouterr().out
    thct("eval", run, tiny_raw, "--split=test", "--json")
    metrics = json.loads(capsys.readouterr().out)
    assert metrics["loss"] == pytest.approx(metrics_of(run)["loss"]) and not metrics["caveats"]

    thct("compare", *sorted((run / "evaluations").iterdir()))
    assert re.search(r"^Clips +51 +15$", capsys.readouterr().out, re.M)


def test_prepared_data_may_have_only_some_classes(run, tiny_raw, tmp_path):
    ignored = shutil.ignore_patterns(TINY_CLASSES[0])
    prepare("poses", [shutil.copytree(tiny_raw, tmp_path / "raw", ignore=ignored)], "two_classes")
    _, folder = evaluate(run, data="two_classes")
    assert table(folder) == [row for row in table(run) if row["label"] != TINY_CLASSES[0]]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("eval RUN RAW", r"not trained on: wave \(1 of its 1 clips\)\. The run has bow, "),
        ("eval RUN RAW --split=test", "has no split 'test'"),
        ("eval RUN RAW/gone", "gone does not exist"),
        ("eval RUN RAW --data=tiny", "are for prepared data"),
        ("eval RUN --fps=30", "--fps is for raw files"),
        ("train", "Give RAW"),
        ("crossval --config=custom --config.data.name=tiny --folds=1", "Give 2 or more"),
        ("crossval --config=custom --config.data.name=tiny --folds=30", "--folds=17 or fewer"),
        ("crossval --config=custom --config.data.name=few --folds=3", "fixes its folds, at 5"),
        ("compare RUN RAW", "has no results"),
    ],
)
def test_mistakes_are_named(tiny_run, few_sbu_clips, tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    write_npy(tmp_path / "RAW/wave/1.npy", np.ones((9, 2, 15, 3), np.float32))
    with pytest.raises(SystemExit, match=message):
        thct(*(tiny_run if word == "RUN" else word for word in command.split()))
    assert [path.name for path in tmp_path.iterdir()] == ["RAW"]


def test_compare_shows_figures_and_the_keys_that_differ(tiny_run, trained_run, folds, capsys):
    def rows(*runs):
        thct("compare", *runs)
        lines = capsys.readouterr().out.splitlines()
        return {cells[0]: cells[1:] for cells in (re.split("  +", line) for line in lines)}

    two = rows(tiny_run, trained_run)
    assert two["Top-1"] == [f"{metrics_of(run)['top1']:.2%}" for run in (tiny_run, trained_run)]
    assert two["epochs"] == ["12", "100"] and not {"seed", "Top-5"} & two.keys()
    assert not any("trained on different data" in line for line in two)
    mixed = rows(tiny_run, folds)
    assert (mixed["Clips"], mixed["seed"]) == (["15", "51"], ["0", "0, 1"])
    assert any("trained on different data" in line for line in mixed)

"""A user's own stream and loss."""

import re

import flax.linen as nn
import jax
import numpy as np
import pytest

from tests.test_docs import ROOT, follow
from tests.tiny import metrics_of, tiny_config, write_tiny_clips
from thct_jax.errors import UserError
from thct_jax.runs.checkpoints import read_checkpoint
from thct_jax.training.loop import train


class Mean(nn.Module):
    def __call__(self, poses, train):
        return poses.mean(axis=1).reshape(len(poses), -1)


class Unpooled(nn.Module):
    def __call__(self, poses, train):
        return poses


def seven(logits, targets):
    return 7 + 0 * logits.sum(axis=-1)


@pytest.mark.slow
def test_the_page_runs_as_written(tmp_path):
    page = (ROOT / "docs/extending.md").read_text()
    for name, code in re.findall(r'```python title="(.*?)"\n(.*?)```', page, re.S):
        (tmp_path / name).write_text(code)
    write_tiny_clips(tmp_path / "clips", train=3)  # Too few for a trial, which saves its time.
    rows = follow(["extending.md"], tmp_path)[-1].splitlines()[-15:]
    run = tmp_path / "runs/recurrent"
    assert "GRUCell_0" in read_checkpoint(run).variables["params"]["transformer"]["own"]
    assert sum(row.count(row.split("/")[2]) == 2 for row in rows) / 15 == metrics_of(run)["top1"]
    assert metrics_of(run)["streams"]["transformer"]["top1"] > 0.6


def test_a_stream_without_statistics_trains_alone_on_the_named_loss(tiny_raw, tmp_path):
    own = {"model.cnn_module": f"{__name__}:Mean", "loss.function": f"{__name__}:seven"}
    config = tiny_config(epochs=1, **own, **{"model.streams": "cnn"})
    train(config, tmp_path)
    config.epochs = 2
    train(config, tmp_path)
    checkpoint = read_checkpoint(tmp_path)
    assert [row["train/loss"] for row in checkpoint.history["epochs"]] == [7, 7]
    shapes = jax.tree.map(np.shape, checkpoint.variables["params"])
    assert shapes == {"cnn": {"classifier": {"kernel": (90, 3), "bias": (3,)}}}


@pytest.mark.parametrize(
    ("key", "path", "message"),
    [
        ("model.cnn_module", "absent:Stream", "PYTHONPATH"),
        ("model.cnn_module", "math:sqrt", "flax.linen.Module"),
        ("model.cnn_module", f"{__name__}:Unpooled", "a row of features"),
        ("loss.function", f"{__name__}:absent", "cannot be imported"),
    ],
)
def test_a_wrong_name_is_refused_before_the_run_is_written(tiny_raw, tmp_path, key, path, message):
    with pytest.raises(UserError, match=message):
        train(tiny_config(**{key: path}), tmp_path)
    assert not (tmp_path / "run.json").exists()

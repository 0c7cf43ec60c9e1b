"""Scoring a split with a run's weights, and writing the results."""

import dataclasses
import errno
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array
from ml_collections import ConfigDict

from thct_jax import devices
from thct_jax.data.batches import prefetch
from thct_jax.data.dataset import Dataset, Split
from thct_jax.data.folds import folds_asked_by
from thct_jax.data.matching import converter
from thct_jax.data.records import count_folds, open_dataset
from thct_jax.data.replacing import name_for
from thct_jax.data.unprepared import RawFiles, read_unprepared
from thct_jax.errors import UserError
from thct_jax.evaluation.metrics import check_labelled, measure
from thct_jax.evaluation.results import EVALUATIONS, Results, check_results_replaceable
from thct_jax.evaluation.scores import Scores
from thct_jax.evaluation.timelines import TimelineResults, label_split
from thct_jax.formats.labels.spelling import some_of
from thct_jax.model.backends import compile_forward
from thct_jax.model.network import EMBEDDING, FUSED, with_temperature_alone
from thct_jax.progress import Progress
from thct_jax.runs.checkpoints import read_checkpoint
from thct_jax.runs.run import DESCRIPTION, Run
from thct_jax.timeline.metrics import measure_timelines

_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)

Convert = Callable[[np.ndarray], np.ndarray]


def evaluate(
    folder: Path,
    split: str = "",
    data: str = "",
    protocol: str = "",
    data_dir: str | None = None,
    out: Path | None = None,
    raw: RawFiles | None = None,
) -> tuple[dict[str, Any], Path | None]:
    """`thct eval`. Returns the metrics and the results' folder, or None if the run is read-only."""
    run = Run.open(folder)
    if out and (out / DESCRIPTION).exists():
        raise UserError(f"{out} is a run, with results of its own. Give another --out.")
    if raw:
        if data or protocol:
            raise UserError("--data and --protocol are for prepared data. Leave them out, or RAW.")
        folder = folder / EVALUATIONS / "-".join(filter(None, (name_for(raw.paths), split)))
        check_results_replaceable(out or folder)
        dataset = read_unprepared(raw, run.classes, run.layout, split, run.config.model.per_frame)
        convert: Convert = np.asarray
        (chosen,) = dataset.splits.values()
    else:
        dataset = dataset_for(run, data, protocol, data_dir)
        convert = converter_for(run, dataset)
        chosen = named_split(dataset, split) if split else held_out_split(dataset)
        check_labelled(chosen.labels)
        if data or protocol or (split and chosen is not held_out_split(dataset)):
            folder = folder / EVALUATIONS / "-".join(filter(None, (data, protocol, chosen.name)))
        check_results_replaceable(out or folder)

    run = dataclasses.replace(run, seen=run.seen_clips(data_dir))
    checkpoint = read_checkpoint(run.folder)
    history = checkpoint.history.get("epochs", [])
    results = results_on(run, checkpoint.variables, history, dataset, chosen, convert)
    metrics = results.metrics()
    try:
        if devices.is_lead_host():
            results.write(out or folder, metrics)
    except OSError as error:
        if out or error.errno not in _READ_ONLY:
            raise
        return metrics, None
    return metrics, out or folder


def results_on(
    run: Run,
    variables: dict[str, Any],
    history: list[dict[str, Any]],
    dataset: Dataset,
    split: Split,
    convert: Convert = np.asarray,
) -> Results | TimelineResults:
    if not run.config.model.per_frame:
        return Results(run, dataset, split, score_split(run, variables, split, convert), history)
    streams = (FUSED, *run.config.model.streams)
    timelines = label_split(run, variables, dataset, split, streams, convert)
    return TimelineResults(run, dataset, split, timelines, history)


def validation_metrics(run: Run, variables: dict[str, Any], dataset: Dataset) -> dict[str, float]:
    """For the learning curves. The test split is never watched, so nothing is chosen on it."""
    if not (split := labelled_split(dataset, "validation")):
        return {}
    if run.config.model.per_frame:
        metrics = measure_timelines(label_split(run, variables, dataset, split)[FUSED], run.classes)
        return {"validation/top1": metrics["frame_accuracy"], "validation/f1_50": metrics["f1_50"]}
    metrics = measure(score_split(run, variables, split).logits, split.labels)
    return {f"validation/{name}": metrics[name] for name in ("loss", "top1")}


def check_kind(config: ConfigDict, dataset: Dataset) -> None:
    """A model of clips needs clips, and a per-frame model needs whole recordings."""
    if config.model.per_frame and not dataset.holds_recordings:
        raise UserError(
            f"'{dataset.name}' holds clips, and this model labels the frames of recordings. Use "
            "--config=custom, or prepare the data with `thct prepare recordings`."
        )
    if dataset.holds_recordings and not config.model.per_frame:
        raise UserError(
            f"'{dataset.name}' holds whole recordings, and this model labels clips. Use "
            "--config=timeline, or cut the data with `thct prepare poses`."
        )


def dataset_for(run: Run, name: str, protocol: str, data_dir: str | None) -> Dataset:
    """The data that `run` was trained on, or other data that is named, in the run's classes."""
    own = run.config.data
    if not (name or own.name):
        raise UserError(f"{run.folder} names no data. Add --data=NAME, and --protocol if need be.")
    # Other data keeps the run's protocol and fold where it has them: another fold's test clips
    # are this one's training clips.
    folds = count_folds(name or own.name, data_dir)
    prepared_again = name == own.name and folds_asked_by(own.protocol) is not None
    keeps = own.protocol in folds or prepared_again or not name
    chosen = protocol or (own.protocol if keeps else "")
    fold = own.fold if folds.get(chosen, 1) > 1 or folds_asked_by(chosen) is not None else 0
    dataset = open_dataset(name or own.name, chosen, fold, data_dir)
    check_kind(run.config, dataset)
    if not (name or protocol) and run.fingerprint not in ("", dataset.fingerprint):
        raise UserError(
            f"'{own.name}' is not the data that {run.folder} was trained on: it was prepared from "
            f"other files. Prepare those again, or add --data={own.name} to use it as it is now."
        )
    # Imported weights know how many classes they have, but not always their names.
    if not run.fingerprint and len(dataset.classes) == len(run.classes):
        return dataset
    if unknown := set(dataset.classes) - set(run.classes):
        raise UserError(
            f"'{dataset.name}' has classes that {run.folder} was not trained on: "
            f"{some_of(unknown)}. Give data with the run's {len(run.classes)} classes or fewer."
        )
    return dataset.with_classes(run.classes)


def converter_for(run: Run, dataset: Dataset) -> Convert:
    """Puts the joints and entities of other data where the run has them."""
    # Imported weights of an unknown skeleton say nothing but their shape.
    unknown = not (run.fingerprint or run.layout.joint_names)
    if run.fingerprint == dataset.fingerprint or (
        unknown and run.layout.shape == dataset.layout.shape
    ):
        return np.asarray
    return converter(dataset.layout, run.layout, f"'{dataset.name}'")


def labelled_split(dataset: Dataset, name: str) -> Split | None:
    split = dataset.splits.get(name)
    return split if split and (split.labels >= 0).all() else None


def held_out_split(dataset: Dataset) -> Split:
    """The split that results are reported on."""
    if split := labelled_split(dataset, "test") or labelled_split(dataset, "validation"):
        return split
    raise UserError(
        f"'{dataset.name}' has no labelled test or validation clips. Prepare it again with some."
    )


def named_split(dataset: Dataset, name: str) -> Split:
    if name not in dataset.splits:
        raise UserError(
            f"'{dataset.name}' has no clips in a split '{name}', only in "
            f"{', '.join(dataset.splits)}. Choose one of those, or prepare it with that split."
        )
    return dataset.splits[name]


def score_split(
    run: Run, variables: dict[str, Any], split: Split, convert: Convert = np.asarray
) -> Scores:
    streams = forward_split(run, variables, split, convert)
    del streams[EMBEDDING]
    return Scores(split.ids, split.labels, run.classes, streams.pop(FUSED), streams)


def forward_split(
    run: Run,
    variables: dict[str, Any],
    split: Split,
    convert: Convert = np.asarray,
    silent: bool = False,
) -> dict[str, np.ndarray]:
    """The logits and the embedding of each clip, in float32, from all devices."""
    mesh, count = devices.make_mesh(), len(split.ids)
    forward = compile_forward(run.model("float32"), jax.default_backend(), devices.replicated(mesh))
    # A compact model takes longer to compile for another size than to score a whole batch.
    size = run.config.batch_size if run.config.model.compact else min(run.config.batch_size, count)
    size = -(-size // mesh.size) * mesh.size
    variables = devices.replicate(with_temperature_alone(jax.device_get(variables)), mesh)

    def batch(start: int) -> Array:
        # The last batch is filled up with its last clip.
        rows = np.minimum(np.arange(start, start + size), count - 1)[devices.local_rows(size)]
        clips = [convert(poses) for poses in split.poses(rows)]
        return devices.shard(run.preprocessing.of_conformed(clips), mesh)

    parts, silent = [], silent or not devices.is_lead_host()
    with Progress("Evaluating", count, "clips", silent=silent) as progress:
        feed = prefetch(batch, range(0, count, size))
        running = (forward(variables, poses) for poses in feed)
        # Each batch is fetched once the next has been started.
        for logits, _ in itertools.pairwise(itertools.chain(running, [None])):
            parts.append(jax.device_get(logits))
            progress.advance(min(size, count - size * (len(parts) - 1)))
    return {name: np.concatenate([part[name] for part in parts])[:count] for name in parts[0]}

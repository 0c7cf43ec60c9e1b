"""One function for each command. Its docstring is the command's help.

Each imports what it needs when it runs, so that `--help` and `prepare` do not wait for JAX.
"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from thct_jax.errors import UserError
from thct_jax.progress import say

if TYPE_CHECKING:
    from ml_collections import ConfigDict


def demo(workdir: Path, data_dir: str | None) -> None:
    """Generates synthetic two-person clips, then prepares, trains and evaluates on them."""
    from thct_jax.data.synthetic import write_demo_clips

    raw = workdir / "raw"
    say(f"Writing synthetic clips to {raw}.")
    write_demo_clips(raw)
    prepare("poses", [raw], "thct_demo", data_dir, skeleton="sbu", synthetic=True)
    train("demo", {}, workdir, data_dir)


def prepare(
    dataset: str, raw: list[Path], name: str | None, data_dir: str | None, **options: Any
) -> None:
    """Reads raw files once, for every protocol of their data set."""
    from thct_jax.data.prepare import prepare

    given = {option: value for option, value in options.items() if value is not None}
    prepare(dataset, raw, name, data_dir, **given)


def train(
    config: str, overrides: dict[str, str], workdir: Path | None, data_dir: str | None
) -> None:
    """Trains and evaluates. Run it again to resume."""
    from thct_jax.training.loop import train

    values, workdir = _configure(config, overrides, workdir)
    _show(train(values, workdir, data_dir), f"Results and report.html are in {workdir}.")


def crossval(
    config: str,
    overrides: dict[str, str],
    workdir: Path | None,
    seeds: list[int] | None,
    data_dir: str | None,
) -> None:
    """Trains every fold with every seed, and reports the mean."""
    from thct_jax.training.crossval import crossval

    values, workdir = _configure(config, overrides, workdir, suffix="-crossval")
    summary = crossval(values, workdir, seeds or [values.seed], data_dir)
    spread = f"standard deviation {summary['top1_std']:.2%}"
    _show(summary, f"That is the mean of {len(summary['runs'])} runs in {workdir}; {spread}.")


def evaluate(run: Path, split: str, data: str, protocol: str, data_dir: str | None) -> None:
    """Restores a run's checkpoint and evaluates it."""
    from thct_jax.evaluation.evaluate import evaluate
    from thct_jax.runtime import start

    start()
    metrics, folder = evaluate(run, split, data, protocol, data_dir)
    _show(metrics, f"Results and report.html are in {folder}.")


def ensemble(runs: list[Path]) -> None:
    """Fuses the saved scores of several runs, matched by clip id, and prints metrics as JSON."""
    from thct_jax.evaluation.combine import ensemble
    from thct_jax.evaluation.metrics import summarise

    metrics = ensemble(runs)
    say(summarise(metrics))
    print(json.dumps(metrics))


def submit(runs: list[Path], out: Path, data_dir: str | None) -> None:
    """Writes the H2O or Assembly101 challenge archive. Runs of one task are fused."""
    from thct_jax.evaluation.combine import submit
    from thct_jax.runtime import start

    start()
    print(*submit(runs, out, data_dir), f"Wrote {out}.", sep="\n")


def predict(
    run: Path, files: list[str], form: str | None, timeline: bool, min_confidence: float | None
) -> None:
    """Labels raw files, each as a whole or as a timeline."""
    from thct_jax.inference.labelling import print_labels
    from thct_jax.inference.predictor import load
    from thct_jax.inference.timeline import MIN_CONFIDENCE
    from thct_jax.runtime import start

    if min_confidence is not None and not (timeline and 0 <= min_confidence <= 1):
        raise UserError("--min_confidence goes with --timeline, and lies between 0 and 1.")
    if timeline and min_confidence is None:
        min_confidence = MIN_CONFIDENCE
    start()
    print_labels(load(run), files, form or "table", min_confidence)


def view(file: str, run: Path | None, out: Path | None) -> None:
    """Animates a clip as a GIF."""
    from thct_jax.inference.viewing import view

    out = out or Path(f"{Path(file).resolve().stem}.gif")
    view(file, run, out)
    print(f"Wrote {out}.")


def export(run: Path, form: str, out: Path) -> None:
    """Writes a deployable model from [N, T, M, V, C] to logits."""
    from thct_jax.inference.export import export

    print(f"Wrote {out}. Its classes and preprocessing are in {export(run, form, out)}.")


def import_ista(weights: Path, ista_config: Path, workdir: Path) -> None:
    """Makes a run from an ISTA-Net checkpoint and its YAML."""
    from thct_jax.runs.ista import import_ista

    import_ista(weights, ista_config, workdir)
    print(f"Wrote {workdir}.")


def _configure(
    name: str, overrides: dict[str, str], workdir: Path | None, suffix: str = ""
) -> tuple["ConfigDict", Path]:
    from thct_jax.config import load_config, override
    from thct_jax.runs.transfer import inherited_keys
    from thct_jax.runs.workdir import default_workdir
    from thct_jax.runtime import start

    config = load_config(name)
    override(config, overrides)
    if not config.data.name:
        raise UserError(f"'{name}' names no data. Add --config.data.name=NAME.")
    workdir = workdir or Path(f"{default_workdir(name, config)}{suffix}")
    if config.init_from:
        override(config, inherited_keys(config, workdir) | overrides)
    start()
    return config, workdir


def _show(metrics: dict[str, Any], closing: str) -> None:
    from thct_jax.devices import is_lead_host
    from thct_jax.evaluation.metrics import summarise

    if is_lead_host():
        print(summarise(metrics), closing, sep="\n")

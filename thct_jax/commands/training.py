"""The commands that train and evaluate."""

import argparse
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from thct_jax.commands.flags import Subparsers, add_command, add_layout_options, add_reading_options
from thct_jax.commands.preparing import prepare
from thct_jax.errors import UserError
from thct_jax.progress import say

if TYPE_CHECKING:
    from ml_collections import ConfigDict


def add_commands(subparsers: Subparsers, config_flags: Iterable[str]) -> None:
    """`config_flags` are the --config.KEY flags on the command line."""
    add = add_command(subparsers, "demo", demo, data_dir=True).add_argument
    add("--workdir", type=Path, default=Path("runs/demo"), metavar="RUN", help="default: runs/demo")

    for name, function in (("train", train), ("crossval", crossval)):
        sub = add_command(subparsers, name, function, data_dir=True)
        sub.set_defaults(overrides={})
        sub.epilog = "--config.KEY=VALUE changes any key of the config, as in --config.epochs=20."
        add = sub.add_argument
        add("raw", metavar="RAW", type=Path, nargs="*", help="labelled files, to prepare first")
        add("--config", help="a config file or a packaged config's name (default for RAW: custom)")
        add("--workdir", type=Path, help="the folder to write (default: one of its own in runs/)")
        for flag in config_flags:
            add(flag, action=_Override, help=argparse.SUPPRESS)
        preparing = sub.add_argument_group("with RAW, as for `thct prepare`")
        preparing.add_argument("--name", help="the name to store the data under (default: RAW's)")
        add_layout_options(preparing)
        add_reading_options(preparing)
    add("--folds", type=int, help="for your own data (default: the manifest's fold column, or 5)")
    add("--seeds", type=_integers, help="such as 0,1,2 (default: the config's seed)")

    sub = add_command(subparsers, "eval", evaluate, data_dir=True)
    add = sub.add_argument
    add("run", metavar="RUN", type=Path)
    add("raw", metavar="RAW", type=Path, nargs="*", help="class folders or a manifest to score")
    add("--split", default="", help="default: all of RAW, else test if labelled, else validation")
    add("--data", default="", metavar="NAME", help="other prepared data than the run's")
    add("--protocol", default="", help="another protocol than the run's")
    add("--out", type=Path, metavar="DIR", help="where the results go (default: in RUN)")
    add("--json", action="store_true", dest="as_json", help="print the metrics as JSON")
    add_reading_options(sub.add_argument_group("with RAW, as for `thct prepare`"))

    add = add_command(subparsers, "compare", compare).add_argument
    add("runs", metavar="RUN", type=Path, nargs="+", help="runs, cross-validations or evaluations")

    add = add_command(subparsers, "ensemble", ensemble).add_argument
    add("runs", metavar="RUN", type=Path, nargs="+")

    add = add_command(subparsers, "submit", submit, data_dir=True).add_argument
    add("runs", metavar="RUN", type=Path, nargs="+")
    add("--out", type=Path, default=Path("answer.zip"), help="default: answer.zip")


def demo(workdir: Path, data_dir: str | None) -> None:
    """Generates synthetic two-person clips, trains on them, and labels a longer recording."""
    from thct_jax.data.synthetic import write_demo_clips
    from thct_jax.inference.demo import print_demo_timeline

    raw = workdir / "raw"
    say(f"Writing synthetic clips to {raw}.")
    write_demo_clips(raw, alone=True)
    prepare("poses", [raw], "thct_demo", data_dir, skeleton="sbu", synthetic=True)
    train("demo", {}, workdir, data_dir)
    print_demo_timeline(workdir)


def train(
    config: str | None,
    overrides: dict[str, str],
    workdir: Path | None,
    data_dir: str | None,
    raw: Sequence[Path] = (),
    **preparing: Any,
) -> None:
    """Trains and evaluates, on raw files or on prepared data. Run it again to resume."""
    from thct_jax.training.loop import train

    values, workdir = _configure(config, overrides, workdir, data_dir, raw, preparing)
    _show(train(values, workdir, data_dir), f"Results and report.html are in {workdir}.")


def crossval(
    config: str | None,
    overrides: dict[str, str],
    workdir: Path | None,
    folds: int | None,
    seeds: list[int] | None,
    data_dir: str | None,
    raw: Sequence[Path] = (),
    **preparing: Any,
) -> None:
    """Trains a run for every fold and seed, so that every clip is scored, and reports on all."""
    from thct_jax.training.crossval import crossval

    suffix = f"-crossval{folds or ''}"
    values, workdir = _configure(config, overrides, workdir, data_dir, raw, preparing, suffix)
    summary = crossval(values, workdir, seeds or [values.seed], data_dir, folds)
    lines = [f"Results and report.html are in {workdir}."]
    if (count := len(summary["runs"])) > 1:
        key, form = ("top1_std", ".2%") if "top1" in summary else ("f1_50_std", ".3f")
        spread = format(summary[key], form)
        verb = "pools" if summary["pooled"] else "is the mean of"
        lines.append(f"The result {verb} {count} runs, whose standard deviation is {spread}.")
    _show(summary, "\n".join(lines))


def evaluate(
    run: Path,
    raw: list[Path],
    split: str,
    data: str,
    protocol: str,
    data_dir: str | None,
    out: Path | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Scores a run on its held-out clips, on other prepared data, or on labelled raw files."""
    from thct_jax.data.unprepared import RawFiles
    from thct_jax.evaluation.evaluate import evaluate
    from thct_jax.runtime import start

    files = RawFiles(raw, **_given(reading, raw))
    start()
    metrics, folder = evaluate(run, split, data, protocol, data_dir, out, files if raw else None)
    unsaved = f"{run} is read-only, so nothing was saved. Add --out=DIR to get the report."
    _show(metrics, f"Results and report.html are in {folder}." if folder else unsaved, as_json)


def compare(runs: list[Path]) -> None:
    """Prints the results of runs side by side, with the config keys that differ."""
    from thct_jax.evaluation.comparing import compare

    print(compare(runs))


def ensemble(runs: list[Path]) -> None:
    """Fuses the saved scores of several runs, matched by clip id, and prints metrics as JSON."""
    from thct_jax.evaluation.ensemble import ensemble
    from thct_jax.reports.summary import summarise

    metrics = ensemble(runs)
    say(summarise(metrics))
    print(json.dumps(metrics))


def submit(runs: list[Path], out: Path, data_dir: str | None) -> None:
    """Writes the H2O or Assembly101 challenge archive. Runs of one task are fused."""
    from thct_jax.evaluation.submission import submit
    from thct_jax.runtime import start

    start()
    print(*submit(runs, out, data_dir), f"Wrote {out}.", sep="\n")


def _configure(
    name: str | None,
    overrides: dict[str, str],
    workdir: Path | None,
    data_dir: str | None,
    raw: Sequence[Path],
    preparing: dict[str, Any],
    suffix: str = "",
) -> tuple["ConfigDict", Path]:
    from thct_jax.config import check_config, load_config, override
    from thct_jax.data.replacing import name_for
    from thct_jax.runs.transfer import inherit
    from thct_jax.runs.workdir import check_same_length, default_workdir
    from thct_jax.runtime import start

    if not (name or raw):
        raise UserError("Give RAW, a folder or manifest of labelled clips, or --config=CONFIG.")
    name, options = name or "custom", _given(preparing, raw)
    config = load_config(name)
    data_name = options.pop("name", None) or overrides.get("data.name")
    if raw:
        data_name = data_name or name_for(raw, sorted(options.items()))
        overrides = {"data.protocol": "", **overrides, "data.name": data_name}
    override(config, overrides)
    if not config.data.name:
        raise UserError(f"'{name}' names no data. Add RAW, or --config.data.name=NAME.")
    if workdir is None:
        workdir = Path(f"{default_workdir(name, config)}{suffix}")
        check_same_length(workdir, config.epochs)
    if config.init_from:
        inherit(config, workdir, overrides)
    if raw:
        check_config(config)  # Before the slow work.
        builder = "recordings" if config.model.per_frame else "poses"
        prepare(builder, list(raw), data_name, data_dir, **options)
    start()
    return config, workdir


def _given(options: dict[str, Any], raw: Sequence[Path]) -> dict[str, Any]:
    """Those of the options for raw files that the user gave."""
    given = {option: value for option, value in options.items() if value is not None}
    if given and not raw:
        raise UserError(f"--{next(iter(given))} is for raw files. Leave it out, or give RAW.")
    return given


def _show(metrics: dict[str, Any], where: str, as_json: bool = False) -> None:
    """The last line is the result."""
    from thct_jax.devices import is_lead_host
    from thct_jax.reports.summary import summarise

    if is_lead_host():
        (say if as_json else print)(f"{where}\n{summarise(metrics)}")
        if as_json:
            print(json.dumps(metrics))


class _Override(argparse.Action):
    """Collects each --config.KEY=VALUE in `overrides`."""

    def __init__(self, option_strings: list[str], dest: str, help: str):
        super().__init__(option_strings, "overrides", default={}, help=help)
        self._key = dest.removeprefix("config.")

    def __call__(self, _: object, flags: argparse.Namespace, value: object, *__: object) -> None:
        flags.overrides = {**flags.overrides, self._key: value}


def _integers(text: str) -> list[int]:
    return list(dict.fromkeys(int(part) for part in text.split(",")))

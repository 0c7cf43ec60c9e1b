"""`thct prepare`: runs a TFDS builder on raw files."""

import importlib
import inspect
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from thct_jax.data.records import BENCHMARKS
from thct_jax.errors import UserError

BUILDERS = (*BENCHMARKS, "poses", "recordings")


def prepare(
    dataset: str,
    raw: Sequence[Path],
    name: str | None = None,
    data_dir: str | None = None,
    **builder_options: Any,
) -> None:
    """Reads the folders or archives `raw` with the builder `dataset`, and stores them as `name`."""
    if dataset not in BUILDERS:
        raise UserError(
            f"There is no builder '{dataset}'. Choose one of: {', '.join(BUILDERS)}. "
            "`poses` reads your own clips, and `recordings` your own long recordings."
        )
    if not raw:
        raise UserError(f"Name the raw folder or archives: `thct prepare {dataset} RAW`.")
    _check_name(name, dataset)
    module = importlib.import_module(f"thct_jax.tfds_builders.{dataset}.{dataset}_dataset_builder")
    for option in builder_options.keys() - inspect.signature(module.Builder).parameters.keys():
        raise UserError(f"`thct prepare {dataset}` has no option --{option}. Leave it out.")
    builder = module.Builder(raw=raw, name=name, data_dir=data_dir, **builder_options)
    builder.download_and_prepare()


def _check_name(name: str | None, dataset: str) -> None:
    if not name:
        if dataset not in BENCHMARKS:
            raise UserError("Your data needs a name to be stored under. Add --name=NAME.")
    elif not re.fullmatch(r"[A-Za-z]\w{0,99}", name, re.ASCII):
        raise UserError(
            f"'{name}' cannot name a TFDS data set. Start with a letter, and use only letters, "
            "digits and underscores, as in --name=my_clips."
        )
    elif name.lower() in BENCHMARKS and name != dataset:
        raise UserError(f"The name '{name}' is kept for that benchmark. Choose another --name.")

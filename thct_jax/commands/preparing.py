"""The commands that turn videos into poses, and store raw files for training."""

from pathlib import Path
from typing import Any

from thct_jax.commands.flags import (
    Subparsers,
    add_command,
    add_layout_options,
    add_model_flag,
    add_reading_options,
)


def add_commands(subparsers: Subparsers) -> None:
    parser = add_command(subparsers, "poses", poses)
    add = parser.add_argument
    add("videos", metavar="VIDEO", type=Path, nargs="+", help="a video, or a folder of videos")
    add("--out", type=Path, metavar="DIR", required=True, help="gets NAME.npz for each video")
    add_model_flag(parser)

    parser = add_command(subparsers, "prepare", prepare, data_dir=True)
    add = parser.add_argument
    add(
        "dataset",
        metavar="DATASET",
        help="ntu, h2o, assembly101, sbu, or your own poses or recordings",
    )
    add("raw", metavar="RAW", type=Path, nargs="+", help="folders, or the archives as downloaded")
    add("--name", help="the name to store it under; your own data needs one")
    add_layout_options(parser)
    add_reading_options(parser)


def poses(videos: list[Path], out: Path, model: Path | None) -> None:
    """Estimates the poses in videos, and writes files that every other command reads."""
    from thct_jax.formats.pose_files import write_pose_files
    from thct_jax.video.estimator import PoseEstimator

    write_pose_files(videos, out, PoseEstimator(model))


def prepare(
    dataset: str, raw: list[Path], name: str | None, data_dir: str | None, **options: Any
) -> None:
    """Reads raw files once, for every protocol of their data set."""
    from thct_jax.tfds_builders.prepare import prepare

    given = {option: value for option, value in options.items() if value is not None}
    prepare(dataset, raw, name, data_dir, **given)

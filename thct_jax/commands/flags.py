"""What the commands' parsers share."""

import argparse
from collections.abc import Callable
from pathlib import Path

Subparsers = argparse._SubParsersAction


def add_command(
    subparsers: Subparsers, name: str, function: Callable[..., None], data_dir: bool = False
) -> argparse.ArgumentParser:
    """The parser of `thct NAME`, whose flags become the arguments of `function`."""
    description = function.__doc__ or ""
    parser = subparsers.add_parser(
        name, help=description.splitlines()[0], description=description, allow_abbrev=False
    )
    parser.set_defaults(command=function)
    if data_dir:
        text = "where prepared data lives (default: TFDS_DATA_DIR or ~/tensorflow_datasets)"
        parser.add_argument("--data_dir", metavar="DIR", help=text)
    return parser


def add_reading_options(parser: argparse._ActionsContainer) -> None:
    """For the commands that read labelled raw files: prepare, train, crossval and eval."""
    add = parser.add_argument
    add("--skeleton", help="a known skeleton, such as coco17, or a file of bones")
    add("--label_map", type=Path, metavar="FILE", help="the names of numbered classes")
    add("--fps", type=float, help="the frame rate, where no fps column gives it")
    add("--time_unit", choices=("frames", "seconds"), help="of a manifest's start and end")
    add_model_flag(parser)


def add_model_flag(parser: argparse._ActionsContainer) -> None:
    text = "the pose estimator for videos (default: a run's own, or RTMO-s, downloaded once)"
    parser.add_argument("--model", type=Path, metavar="FILE.onnx", help=text)


def add_layout_options(parser: argparse._ActionsContainer) -> None:
    """For the commands that prepare raw files. Elsewhere the run decides these."""
    add = parser.add_argument
    add("--channels", help="xy, xyz, xys or xyzs, where s is a confidence")
    add("--entities", type=int, help="how many people or hands to keep")

"""The commands that label and show raw files."""

from pathlib import Path
from typing import Any

from thct_jax.commands.flags import Subparsers, add_command, add_model_flag
from thct_jax.errors import UserError

_SKELETON_HELP = "the skeleton of files that do not say: a name such as body25b, or a file of bones"


def add_commands(subparsers: Subparsers) -> None:
    sub = add_command(subparsers, "predict", predict)
    add, add_form = sub.add_argument, sub.add_mutually_exclusive_group().add_argument
    add("run", metavar="RUN", type=Path, help="the folder that `thct train` wrote")
    add("files", metavar="FILE", nargs="+", help="a pose file or video, or a folder of them")
    add_form("--json", dest="form", action="store_const", const="json", help="a line for each file")
    add_form("--csv", dest="form", action="store_const", const="csv", help="for a spreadsheet")
    add("--timeline", action="store_true", help="labelled segments of a long recording")
    add("--min_confidence", type=float, help="the least that a segment needs (default: 0.5)")
    add("--fps", type=float, help="the recording's frame rate (default: what the file says)")
    add("--pairs", action="store_true", help="a timeline for every two people who come near")
    add("--elan", type=Path, metavar="DIR", help="also write each timeline as DIR/NAME.eaf")
    add("--skeleton", help=_SKELETON_HELP)
    add_model_flag(sub)

    sub = add_command(subparsers, "view", view)
    add = sub.add_argument
    add("file", metavar="FILE", help="a pose file or a video")
    add("--run", type=Path, metavar="RUN", help="show this run's label, and shade what decided it")
    add("--out", type=Path, help="X.gif (default: the clip's name), or X.mp4 to draw on a video")
    add("--skeleton", help=_SKELETON_HELP)
    add("--channels", help="xy, xyz, xys or xyzs, where s is a confidence")
    add_model_flag(sub)


def predict(
    run: Path,
    files: list[str],
    form: str | None,
    timeline: bool,
    skeleton: str | None,
    model: Path | None,
    **timeline_options: Any,
) -> None:
    """Labels raw files, each as a whole or as a timeline."""
    from thct_jax.formats.bones import choose_skeleton
    from thct_jax.inference.labelling import print_labels, print_timelines
    from thct_jax.inference.quick_start import load_for_command

    given = {flag: v for flag, v in timeline_options.items() if v is not None and v is not False}
    if not 0 <= given.get("min_confidence", 0) <= 1:
        raise UserError("--min_confidence goes with --timeline, and lies between 0 and 1.")
    stated = choose_skeleton(skeleton) if skeleton else None
    predictor = load_for_command(run)
    if timeline or predictor.run.config.model.per_frame:
        print_timelines(predictor, files, form or "table", stated, model=model, **given)
    elif given:
        raise UserError(f"--{next(iter(given))} goes with --timeline. Add that, or leave it out.")
    else:
        print_labels(predictor, files, form or "table", stated, model)


def view(
    file: str,
    run: Path | None,
    out: Path | None,
    skeleton: str | None,
    channels: str | None,
    model: Path | None,
) -> None:
    """Animates a clip as a GIF, or draws on a video."""
    from thct_jax.formats.bones import choose_skeleton
    from thct_jax.formats.labels.spelling import as_unicode
    from thct_jax.inference.viewing import view

    out = out or Path(f"{Path(file).resolve().stem}.gif")
    stated = choose_skeleton(skeleton) if skeleton else None
    description = view(file, run, out, stated, channels, model)
    print(as_unicode(f"Wrote {out}. {description}"))

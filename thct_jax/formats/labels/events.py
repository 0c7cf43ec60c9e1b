"""What annotation tools record: behaviours with times, in a video whose poses lie beside it."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath

from thct_jax.errors import UserError
from thct_jax.formats.labels.example import Example
from thct_jax.formats.labels.spelling import tidy
from thct_jax.formats.labels.times import Seconds
from thct_jax.formats.reading import Reader


def find_poses(names: Iterable[str], clips: Sequence[Path], where: str) -> Path:
    """The one of `clips` that is named after a video: by its stem, or that and an ending."""
    stems = [tidy(PureWindowsPath(name).stem).casefold() for name in names if name]
    own = {clip: tidy(clip.name).casefold() for clip in clips}
    for stem in dict.fromkeys(stems):
        # Estimators add to the name, as in take1DLC_resnet50.h5, but take10 is another video.
        rests = {clip: name[len(stem) :] for clip, name in own.items() if name.startswith(stem)}
        exact = [clip for clip, rest in rests.items() if rest in ("", clip.suffix.casefold())]
        found = exact or [clip for clip, rest in rests.items() if _is_an_ending(rest)]
        if len(found) > 1:
            raise UserError(
                f"{where}: both {found[0]} and {found[1]} could be the poses of {stem!r}. Move one "
                "away, or give the right one just that name."
            )
        if found:
            return found[0]
    raise UserError(
        f"{where}: there are no poses for {' or '.join(map(repr, dict.fromkeys(stems)))}. Put a "
        "pose file of that name in the annotations' folder, or in a folder inside it."
    )


def _is_an_ending(rest: str) -> bool:
    return rest.startswith(("dlc", ".")) or (rest[:1] in "_- " and rest[1:2].isalpha())


def event_example(
    poses: Path,
    root: Path,
    read: Reader,
    label: str,
    span: tuple[Seconds, Seconds],
    subject: str = "",
    video_fps: float | None = None,
) -> Example:
    return Example(
        id=f"{poses.relative_to(root).as_posix()}[{span[0]:g}s:{span[1]:g}s]",
        label=label,
        recording=str(poses.resolve()),
        read=functools.partial(read, poses),
        splits={},
        subject=tidy(subject).casefold(),
        start=span[0],
        end=span[1],
        video_fps=video_fps,
    )

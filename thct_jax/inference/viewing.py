"""`thct view`: a raw file as an animation, with a run's opinion of it."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from thct_jax.clip import Clip, zero_unseen
from thct_jax.data.layouts import SAMPLED_BODIES, guess_channels, infer_skeleton, parse_channels
from thct_jax.data.matching import check_joints, conform, with_skeleton
from thct_jax.data.measures import seen_joints
from thct_jax.errors import UserError
from thct_jax.formats.reading import read_clip
from thct_jax.reports.animation import check_destination, write_animation
from thct_jax.skeletons import Layout, Skeleton, recognise_skeleton

if TYPE_CHECKING:
    from thct_jax.inference.predictor import Predictor

_COLOURS = ("blue", "orange", "green", "purple", "ochre", "pink")  # As `entity_colour` has them.


def view(
    file: str,
    run: Path | None,
    out: Path,
    skeleton: Skeleton | None = None,
    channels: str | None = None,
) -> str:
    """Writes the animation, and returns a sentence on which colour is whom."""
    check_destination(out)
    if run is None:
        clip = read_clip(file)
        clip = _with_channels(with_skeleton(clip, skeleton) if skeleton else clip, channels)
        layout, caption = _layout_of(clip, skeleton), Path(file).name
    else:
        from thct_jax.inference.labelling import read_for, warnings_named  # These two bring JAX.
        from thct_jax.inference.predictor import load

        predictor = load(run)
        layout = predictor.run.layout
        clip = _with_channels(read_for(layout, file, skeleton), channels)
        with warnings_named(file):
            caption = _verdict(predictor, clip)
    poses, entities = conform(clip, layout)
    names = clip.entity_names or [f"entity {entity}" for entity in range(clip.poses.shape[1])]
    present = np.flatnonzero(poses.any(axis=(0, 2, 3))).tolist()
    legend = {slot: names[entities[slot]] for slot in present}
    write_animation(poses, layout, out, caption, legend)
    colours = [f"{_COLOURS[slot % len(_COLOURS)]} is {name}" for slot, name in legend.items()]
    return f"Colours: {', '.join(colours)}." if colours else "There is nobody in it."


def _verdict(predictor: "Predictor", clip: Clip) -> str:
    if predictor.run.config.model.per_frame:
        return ", then ".join(segment.label for segment in predictor.timeline(clip)) or "no label"
    (result,) = predictor.predict([clip])
    return f"{result.label} ({result.scores[result.label]:.0%})" if result.label else "no label"


def _with_channels(clip: Clip, flag: str | None) -> Clip:
    if not (channels := parse_channels(flag)):
        return clip
    has_score = channels.endswith("s")
    if len(channels) != clip.poses.shape[3] or clip.has_score not in (None, has_score):
        raise UserError(
            f"{clip.source}: has {clip.poses.shape[3]} channels"
            f"{', the last a confidence' if clip.has_score else ''}, which are not {channels}. "
            "Choose other --channels, or leave it out."
        )
    return dataclasses.replace(clip, poses=zero_unseen(clip.poses, has_score), has_score=has_score)


def _layout_of(clip: Clip, stated: Skeleton | None) -> Layout:
    _, entities, _, channels = clip.poses.shape
    bodies = clip.poses[clip.poses.any(axis=(2, 3))]
    if not len(bodies):
        raise UserError(f"{clip.source}: there is nobody in it to draw.")
    bodies = bodies[:: -(-len(bodies) // SAMPLED_BODIES)]
    has_score = clip.has_score
    if has_score is None:  # A wrong guess spoils only a picture.
        has_score = guess_channels(bodies) == "xys"
    coordinates = channels - has_score
    if stated:
        check_joints(clip, stated)
    skeleton = (
        stated
        or clip.skeleton
        or recognise_skeleton(clip.joint_names)
        or infer_skeleton(bodies[..., :coordinates], seen_joints(bodies))
    )
    return Layout((skeleton,) * entities, coordinates, has_score)

"""SLEAP's analysis HDF5. Its analysis CSV is a wide table."""

import json
from typing import Any

import numpy as np

from thct_jax.clip import Clip, check_limits
from thct_jax.formats.detections import Detections, NobodyError, add_scores
from thct_jax.formats.hdf5 import read_dataset, read_strings
from thct_jax.formats.tables.grid import complete_joints
from thct_jax.formats.tables.keys import are_tracker_ids
from thct_jax.formats.timing import Timing

_CLIP_AXES = ["frame", "track", "node", "xy"]


def is_sleap(file: Any) -> bool:
    return "tracks" in file and "node_names" in file


def parse_sleap(file: Any, source: str, entities: int) -> Clip:
    nodes = tuple(read_strings(file["node_names"], source))
    axes = _axes(file["tracks"], len(nodes))
    sizes = dict(zip(axes, file["tracks"].shape, strict=True))
    check_limits((sizes["frame"], 1, sizes["node"], sizes["xy"]), source)
    if (sizes["node"], sizes["xy"]) not in ((len(nodes), 2), (len(nodes), 3)):
        raise ValueError(f"tracks has shape {file['tracks'].shape}, for {len(nodes)} nodes")
    points = _in_clip_order(file["tracks"], axes, source)
    frames, ids = np.nonzero(~np.isnan(points[..., 0]).all(axis=2))
    if not len(frames):
        raise NobodyError(source)
    bodies, has_score = points[frames, ids].astype(float), False
    if "point_scores" in file:
        without_xy = [axis for axis in axes if axis != "xy"]
        scores = _in_clip_order(file["point_scores"], without_xy, source)[frames, ids]
        if has_score := bool((scores > 0).any()):  # Labels that were placed by hand have none.
            bodies = add_scores(bodies, scores)
    complete_joints(bodies, has_score)

    names = read_strings(file["track_names"], source) if "track_names" in file else []
    names = names if len(names) == sizes["track"] and all(names) else []
    detections = Detections(source, bodies, Timing(frames, len(points)), has_score, ids, names)
    return detections.every_entity(
        entities, ids_may_change=are_tracker_ids(names), joint_names=nodes, open_ended=True
    )


def _axes(tracks: Any, nodes: int) -> list[str]:
    """SLEAP stores the transpose by default, for MATLAB. sleap-io records the order of the axes."""
    if "dims" in tracks.attrs:
        return json.loads(tracks.attrs["dims"])
    if tracks.shape[1:3] == (nodes, 2) != (2, nodes):
        return ["frame", "node", "xy", "track"]
    return ["track", "xy", "node", "frame"]


def _in_clip_order(dataset: Any, axes: list[str], source: str) -> np.ndarray:
    order = [axes.index(axis) for axis in _CLIP_AXES if axis in axes]
    return read_dataset(dataset, source).transpose(order)

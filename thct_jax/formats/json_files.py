"""Loading the JSON that pose estimators write, and saying what an unknown file holds."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from thct_jax.errors import UserError
from thct_jax.formats.text import decode, read_bytes

_NUMBER_LISTS = frozenset(
    {"keypoints", "keypoint_scores", "joints", "joint_positions", "pose"}
    | {"pose_keypoints", "pose_keypoints_2d", "pose_keypoints_3d"}
)


def read_json(path: Path) -> Any:
    """Parses a file, with its lists of keypoints as arrays, which take a quarter of the memory."""
    text = decode(read_bytes(path))
    try:
        return json.loads(text, object_hook=_pack)
    except (ValueError, RecursionError) as error:
        if "Extra data" in str(error):
            problem = "holds several JSON values one after another. Put them in one list"
        elif text[:1000].lstrip().startswith(("[", "{")) or not text.strip():
            problem = f"is not whole, valid JSON ({str(error)[:120]}). Copy or export it again"
        else:
            problem = f"is not JSON, as it begins with {text[:20]!r}. Give it its own suffix"
        raise UserError(f"{path}: {problem}.") from error


def _pack(record: dict[str, Any]) -> dict[str, Any]:
    for key in _NUMBER_LISTS.intersection(record):
        if isinstance(record[key], list):
            with contextlib.suppress(TypeError, ValueError, OverflowError):  # It may hold names.
                record[key] = np.array(record[key], float)
    return record


def lists_records_with(content: Any, key: str) -> bool:
    first = content[0] if isinstance(content, list) and content else None
    return isinstance(first, dict) and key in first


def describe(content: Any) -> str:
    """What a file of plain data holds, in a few words."""
    if isinstance(content, dict):
        return f"an object with the keys {str(list(content)[:8])[:200]}"
    if isinstance(content, list) and content:
        first = content[0]
        return f"a list that begins with {'a list' if isinstance(first, list) else describe(first)}"
    return "an array" if isinstance(content, np.ndarray) else f"the value {repr(content)[:40]}"


@contextlib.contextmanager
def layout_named(source: str, kind: str) -> Iterator[None]:
    """Turns a missing or mistyped field in a tool's data into a message for the user."""
    try:
        yield
    except UserError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:120]
        raise UserError(
            f"{source}: is not laid out as {kind} ({problem}). Export it in that form."
        ) from error

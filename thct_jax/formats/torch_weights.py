"""The tensors in a file from `torch.save`, read without PyTorch."""

import functools
import io
import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from thct_jax.errors import UserError
from thct_jax.formats.pickles import load_pickle
from thct_jax.formats.text import check_size, damage_named, read_bytes

_STORAGES = {
    "Double": "<f8",
    "Float": "<f4",
    "Half": "<f2",
    "BFloat16": "<u2",  # Widened to float32.
    "Long": "<i8",
    "Int": "<i4",
    "Short": "<i2",
    "Char": "i1",
    "Byte": "u1",
    "Bool": "?",
}
_NESTED_UNDER = ("model", "state_dict", "model_state_dict")


def read_torch_weights(path: Path) -> dict[str, np.ndarray]:
    """A state dict, out of any training checkpoint around it and without "module." prefixes."""
    source = str(path)
    with damage_named(source, "a zip file from torch.save (PyTorch 1.6 or later)"):
        archive = zipfile.ZipFile(io.BytesIO(read_bytes(path)))
        check_size(sum(member.file_size for member in archive.infolist()), source)
        folder = archive.namelist()[0].partition("/")[0]
        pickled = archive.read(f"{folder}/data.pkl")

    @functools.cache
    def load_storage(key: tuple[Any, ...]) -> np.ndarray:
        _, kind, name, _device, _size = key
        storage = np.frombuffer(archive.read(f"{folder}/data/{name}"), _STORAGES[kind])
        return (storage.astype(np.uint32) << 16).view(np.float32) if kind == "BFloat16" else storage

    stand_ins = {
        **{f"torch.{kind}Storage": kind for kind in _STORAGES},
        "torch._utils._rebuild_tensor_v2": _tensor,
        "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    }
    saved = load_pickle(pickled, source, stand_ins, load_storage)
    while isinstance(saved, dict) and (keys := [key for key in _NESTED_UNDER if key in saved]):
        saved = saved[keys[0]]
    entries = saved.items() if isinstance(saved, dict) else ()
    weights = {
        str(name).removeprefix("module."): value
        for name, value in entries
        if isinstance(value, np.ndarray)
    }
    if not weights:
        raise UserError(f"{path}: holds no state dict. Save model.state_dict() with torch.save.")
    check_size(sum(value.nbytes for value in weights.values()), source)
    return {name: np.array(value) for name, value in weights.items()}


def _tensor(storage: np.ndarray, offset: int, shape: Any, strides: Any, *_: object) -> np.ndarray:
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if math.prod(shape) and (min(offset, *strides, 0) < 0 or last >= len(storage)):
        raise ValueError("a tensor reaches outside its storage")
    byte_strides = [stride * storage.itemsize for stride in strides]
    return np.ndarray(shape, storage.dtype, storage, offset * storage.itemsize, byte_strides)

"""Opening HDF5 files, and reading nothing but the plain arrays that lie inside them."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from thct_jax.errors import UserError
from thct_jax.formats.json_files import layout_named
from thct_jax.formats.text import check_signature, check_size, damage_named, decode

_SIGNATURES = (b"\x89HDF\r\n\x1a\n", b"MATLAB 7.3")
_BUILT_IN_FILTERS = {1, 2, 3, 4, 5, 6, 32000}  # HDF5's own, and h5py's LZF.


@contextlib.contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    try:
        import h5py
    except ImportError:
        raise UserError(
            f'{path}: HDF5 needs an extra. In the project\'s folder: pip install ".[hdf5]". '
            "Or give the same recording as CSV."
        ) from None

    source = str(path)
    with path.open("rb") as stream:
        check_signature(stream.read(16), _SIGNATURES, source, "an HDF5 file")
        with damage_named(source, "an HDF5 file"), h5py.File(stream, "r") as file:
            if file.visititems_links(lambda _, link: isinstance(link, h5py.ExternalLink) or None):
                raise _outside(source)
            with layout_named(source, "DeepLabCut's or SLEAP's HDF5"):
                yield file


def read_dataset(dataset: Any, source: str) -> np.ndarray:
    """Checks the size first, because a small compressed file may claim any size."""
    if dataset.external or dataset.is_virtual:
        raise _outside(source)
    if set(dataset.filter_ids) - _BUILT_IN_FILTERS:
        raise UserError(
            f"{source}: is compressed with {', '.join(dataset.filter_names)}, which h5py does not "
            "include. Save it with gzip, without compression, or as CSV."
        )
    check_size(math.prod(dataset.shape) * dataset.dtype.itemsize, source)
    return np.asarray(dataset[()])


def read_strings(dataset: Any, source: str) -> list[str]:
    values = read_dataset(dataset, source).ravel().tolist()
    return [decode(value) if isinstance(value, bytes) else str(value) for value in values]


def _outside(source: str) -> UserError:
    return UserError(f"{source}: refers to data in other files. Save it as one whole file.")

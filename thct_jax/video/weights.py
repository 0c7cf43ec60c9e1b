"""RTMO-s as its makers publish it. This is the product's only use of the network."""

import hashlib
import http.client
import io
import os
import urllib.request
import zipfile
import zlib
from pathlib import Path

from thct_jax.errors import SetupError
from thct_jax.files import atomic_write
from thct_jax.progress import say
from thct_jax.video.cache import cache_folder, sha256_of

URL = (
    "https://download.openmmlab.com/mmpose/v1/projects/rtmo/onnx_sdk/"
    "rtmo-s_8xb32-600e_body7-640x640-dac2bf74_20231211.zip"
)
SHA256 = "d0703d40d19f3921da51ae725402d5fdae4d2478c7442072d3101bd396f370d8"  # Of end2end.onnx.
_MEMBER = "end2end.onnx"
_MAX_BYTES = 2**27  # Over three times the size of the archive, and of the file in it.
_TIMEOUT_SECONDS = 30


def default_weights() -> Path:
    """The ONNX file, which is downloaded the first time."""
    path = cache_folder("models") / "rtmo-s.onnx"
    if path.is_file() and sha256_of(path) == SHA256:
        return path
    url = os.environ.get("THCT_RTMO_URL") or URL
    say(f"Downloading the pose estimator RTMO-s (36 MB) from {url} to {path}.")
    try:
        with atomic_write(path) as temporary:
            temporary.write_bytes(_download(url))
    except (
        OSError,
        ValueError,
        http.client.HTTPException,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise SetupError(
            f"The download failed ({error}). Fetch {url} on any machine, unzip it, and give its "
            f"{_MEMBER} with --model=FILE, or save that as {path}."
        ) from None
    return path


def _download(url: str) -> bytes:
    with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
        archive = zipfile.ZipFile(io.BytesIO(response.read(_MAX_BYTES)))
    for name in archive.namelist():
        if name.endswith(_MEMBER):
            weights = archive.open(name).read(_MAX_BYTES)
            if hashlib.sha256(weights).hexdigest() == SHA256:
                return weights
    raise ValueError(f"the archive has no {_MEMBER} with the expected SHA-256")

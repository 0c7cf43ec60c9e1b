"""The libraries of the `video` extra, which are imported only when a video needs them."""

import importlib
import os
from types import ModuleType

from thct_jax.errors import SetupError

_OPENCV_REMEDY = (
    "Its OpenCV needs the system's graphics libraries. "
    "On Debian or Ubuntu, run: apt-get install libgl1 libglib2.0-0"
)


def require(name: str) -> ModuleType:
    # onnxruntime reports its use to Microsoft, unless this is set before it loads.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise SetupError(
            f"Videos need the `video` extra, and {error.name} is not installed. "
            'In a clone of thct_jax, run: pip install ".[video]"'
        ) from None
    except ImportError as error:
        remedy = _OPENCV_REMEDY if name == "rtmlib" else "Install the `video` extra again."
        raise SetupError(f"{name} cannot be loaded ({error}). {remedy}") from None

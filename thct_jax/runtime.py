"""Settings for a whole process, which the commands make and the library leaves to its caller."""

import logging
import os
import re
import sys
import tempfile
import traceback
import warnings
from pathlib import Path
from typing import Any

import jax

from thct_jax.errors import UserError

_CACHE_BYTES = 2 * 2**30
_BAD_ENTRY = re.compile(r"Error reading persistent compilation cache entry for '(\w+)': (\w+)")


def start() -> None:
    """Call this before JAX's first operation."""
    _cache_compilations()
    for logger in ("absl", "asyncio"):
        logging.getLogger(logger).addFilter(_is_not_a_refused_write)
    _hide_late_results()
    if "THCT_COORDINATOR" in os.environ:
        _join_hosts(os.environ["THCT_COORDINATOR"])


def _cache_compilations() -> None:
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "thct_jax")
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):  # A read-only home, or none. The cache only saves time.
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
    _drop_bad_entries(folder)


def _drop_bad_entries(cache: Path) -> None:
    """JAX warns of an entry that a kill or a full disk cut short, but never replaces it."""
    show_others = warnings.showwarning

    def show(message: Warning | str, *details: Any, **options: Any) -> None:
        found = _BAD_ENTRY.match(str(message))
        if found and found[2] in ("error", "ZstdError"):  # The errors of zlib and Zstandard.
            for entry in cache.glob(f"{found[1]}-*-cache"):
                entry.unlink(missing_ok=True)
        else:
            show_others(message, *details, **options)

    warnings.showwarning = show


def _is_not_a_refused_write(record: logging.LogRecord) -> bool:
    """Orbax's threads and tasks each log the write that the system refused. We report it once."""
    error = record.exc_info[1] if record.exc_info else None
    refused = isinstance(error, OSError) or "os_error_code" in str(error)
    saving = record.module in ("future", "async_checkpointer", "checkpoint_manager")
    abandoned = record.name == "asyncio" and "Error writing" in str(error)
    return not (refused and (saving or abandoned))


def _hide_late_results() -> None:
    """After a failed write, every other array's result finds Orbax's loop closed."""
    show_others = sys.unraisablehook

    def show(report: Any) -> None:
        callers = [frame.f_code.co_name for frame, _ in traceback.walk_tb(report.exc_traceback)]
        if callers != ["call_soon_threadsafe", "_check_closed"]:
            show_others(report)

    sys.unraisablehook = show


def _join_hosts(coordinator: str) -> None:
    try:
        count, index = int(os.environ["THCT_NUM_PROCESSES"]), int(os.environ["THCT_PROCESS_ID"])
    except (KeyError, ValueError) as error:
        raise UserError(
            "THCT_COORDINATOR is set, so set THCT_NUM_PROCESSES and THCT_PROCESS_ID too."
        ) from error
    # JAX's preemption service would catch SIGTERM, which training handles itself.
    jax.config.update("jax_enable_preemption_service", False)
    # By default the coordinator listens on every interface, which only a cluster needs.
    local = coordinator.startswith(("127.0.0.1:", "localhost:"))
    jax.distributed.initialize(
        coordinator,
        num_processes=count,
        process_id=index,
        cluster_detection_method="deactivate",
        coordinator_bind_address=coordinator if local else None,
    )

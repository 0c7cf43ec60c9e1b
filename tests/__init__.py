"""Keeps every test, and every process that one starts, off the network and the user's cache."""

import os
import tempfile

_CACHE = tempfile.TemporaryDirectory()
os.environ["XDG_CACHE_HOME"] = _CACHE.name
os.environ["THCT_RTMO_URL"] = "file:///nowhere/rtmo.zip"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

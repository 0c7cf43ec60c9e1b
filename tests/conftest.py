import os
from pathlib import Path

import pytest

# Before JAX starts. Subprocesses inherit both.
os.environ["JAX_PLATFORMS"] = "cpu"


@pytest.fixture(scope="session")
def real_data():
    if "THCT_TEST_DATA" not in os.environ:
        pytest.skip("THCT_TEST_DATA does not name a folder with sbu/ and assembly101/")
    return Path(os.environ["THCT_TEST_DATA"]).resolve()

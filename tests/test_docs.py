import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from thct_jax.config import default_config, flatten

ROOT = Path(__file__).parents[1]


def test_every_config_key_is_documented():
    table = (ROOT / "docs/config.md").read_text().split("## Keys")[1]
    assert set(re.findall(r"^\| `([\w.]+)` \|", table, re.M)) == set(flatten(default_config()))


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


@pytest.mark.slow
def test_the_guide_runs_as_written(tmp_path):
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    outputs = []
    for language, code in re.findall(
        r"```(\w+)\n(.*?)```", (ROOT / "docs/guide.md").read_text(), re.S
    ):
        command = [sys.executable, "-c", code] if language == "python" else ["sh", "-ec", code]
        outputs.append(subprocess.check_output(command, cwd=tmp_path, env=variables, text=True))
    timeline = next(output for output in outputs if output.startswith("file,start,end"))
    assert "handshake" in timeline and "kick" in timeline
    assert outputs[-1] == "kick\n"

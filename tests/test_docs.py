import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from thct_jax.config import default_config, flatten
from thct_jax.main import main

ROOT = Path(__file__).parents[1]


def test_every_config_key_is_documented():
    table = (ROOT / "docs/config.md").read_text().split("## Keys")[1]
    assert set(re.findall(r"^\| `([\w.]+)` \|", table, re.M)) == set(flatten(default_config()))


def test_every_command_and_flag_is_documented(capsys):
    def help_of(*command):
        with pytest.raises(SystemExit):
            main([*command, "--help"])
        return capsys.readouterr().out

    page = (ROOT / "docs/commands.md").read_text()
    commands = re.findall(r"^    (\S+)", help_of(), re.M)
    assert set(commands) == set(re.findall(r"^\| \[?`thct ([\w-]+)", page, re.M))
    flags = {flag for command in commands for flag in re.findall(r"--\w+", help_of(command))}
    assert flags == set(re.findall(r"--\w+", page))


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (name or page.name)
            assert target.exists(), f"{page.name} links to {name}"
            assert not anchor or anchor in anchors_of(target), f"{page.name}: {name}#{anchor}"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def follow(pages, folder):
    """Runs the pages' commands and programs in order, and returns what each printed."""
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    text = "".join((ROOT / "docs" / page).read_text() for page in pages)
    interpreters = {"python": [sys.executable, "-c"], "sh": ["sh", "-ec"]}
    return [
        subprocess.check_output([*interpreters[kind], code], cwd=folder, env=variables, text=True)
        for kind, code in re.findall(r"```(\w+)\n(.*?)```", text, re.S)
        if kind in interpreters
    ]


@pytest.mark.slow
def test_the_guide_runs_as_written(tmp_path, optimised):
    outputs = follow(["guide.md"], tmp_path)
    timeline = next(output for output in outputs if output.startswith("file,start,end"))
    assert "handshake" in timeline and "kick" in timeline
    assert outputs[-1] == "kick\n"


@pytest.mark.slow
def test_the_pages_on_long_and_live_recordings_run_as_written(tmp_path, optimised):
    *_, timeline, live = follow(["long_recordings.md", "live.md"], tmp_path)
    annotated = re.findall(r"take0.npy,(.*?),", (tmp_path / "meetings/annotations.csv").read_text())
    assert [row.split(",")[3] for row in timeline.splitlines()[1:]] == annotated
    assert live.endswith(f"{len(annotated)} segments\n")
    assert (tmp_path / "labelled/take0.eaf").exists()

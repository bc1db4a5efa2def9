"""The first pages for CUDA and for Python, followed as their readers would."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("page", "heading", "library"),
    [
        ("start-cuda.md", "Too little", "os"),
        ("start-python.md", "Triton", "torch"),
        ("start-python.md", "Numba", "numba"),
    ],
)
def test_the_commands_print_what_is_shown(page, heading, library, tmp_path):
    pytest.importorskip(library)
    opening, *sections = (DOCS / page).read_text().split("\n## ")
    (section,) = (text for text in sections if text.startswith(heading))
    tools = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    folder, words, statuses = tmp_path, [], []
    for language, body in re.findall(r"```(\w+)\n(.*?)```", opening + section, re.DOTALL):
        if language == "diff":
            old, new = ("".join(re.findall(f"(?m)^[ {sign}](.*\n)", body)) for sign in "-+")
            text = (folder / words[-1]).read_text()
            assert old in text
            (folder / words[-1]).write_text(text.replace(old, new))
        for session in body.split("$ ")[1:] if language == "console" else ():
            command, *shown = session.splitlines()
            words = shlex.split(command)
            if words[0] == "cd":
                folder /= words[1]
                continue
            ran = subprocess.run(
                words,
                cwd=folder,
                env=os.environ | tools,
                capture_output=True,
                text=True,
                check=False,
            )
            assert set(shown) - {"..."} <= set(ran.stdout.splitlines()), ran.stdout + ran.stderr
            statuses.append(ran.returncode)
    assert statuses == [0, 1, 0]

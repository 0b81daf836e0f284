"""The code blocks of the docs, so that tests run what readers copy."""

import re
import shlex
from pathlib import Path

from commands import histotune

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.M | re.S)


def run_commands(block, folder):
    for line in block.replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "histotune"
        histotune(*arguments, cwd=folder)

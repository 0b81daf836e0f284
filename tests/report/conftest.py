import base64
import csv
import re
from dataclasses import dataclass
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

import pytest

from histotune.search import report
from histotune.search.reporting import writing


@dataclass
class Written:
    """A report as a reader's programs see it."""

    path: Path
    notes: list[str]

    @property
    def html(self):
        return self.path.read_text("utf-8")

    @property
    def figures(self):
        """Each figure's title, and the texts in it."""
        found = re.findall(r'<img alt="([^"]*)" src="data:image/svg\+xml;base64,([^"]*)"', self.html)
        return {
            title: [text.text for text in ElementTree.fromstring(base64.b64decode(svg)).findall(".//{*}text")]
            for title, svg in found
        }

    def table(self, name):
        with (self.path.parent / f"{name}.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))


@pytest.fixture(scope="session")
def write_report():
    """Without MLflow unless asked, since creating its store takes seconds."""

    def write(run, *, mlflow=False, **options):
        notes = []
        with mock.patch.object(writing, "_attach", writing._attach if mlflow else lambda *_: []):
            return Written(report(run.path, on_note=notes.append, **options), notes)

    return write

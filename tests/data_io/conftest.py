import csv
import itertools

import numpy as np
import pytest

from histotune.data_io.errors import InputError
from histotune.data_io.ingest import ingest_features


class Workshop:
    """Writes a user's files into a scratch folder, and ingests them."""

    def __init__(self, root):
        self.root, self.source = root, root / "source"
        self._numbers = itertools.count()

    def path(self, name):
        path = self.source / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def bag(self, instances=3, width=4, dtype="float32"):
        return np.random.default_rng(next(self._numbers)).normal(size=(instances, width)).astype(dtype)

    def bags(self, *names):
        for name in names:
            np.save(self.path(f"{name}.npy"), self.bag())

    def table(self, content, name=None):
        path = self.root / (name or f"table_{next(self._numbers)}.csv")
        path.parent.mkdir(exist_ok=True)
        if isinstance(content, list):
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def labels(self, *ids):
        return self.table([("slide_id", "label"), *zip(ids, itertools.cycle("ab"))])

    def ingest(self, labels=(), using=ingest_features, source=None, **options):
        labels = self.table(labels) if isinstance(labels, str | bytes) else labels
        return using(source or self.source, self.root / f"out_{next(self._numbers)}", labels=labels, **options)

    def refusal(self, *arguments, **options):
        before = set(self.root.glob("*out_*"))
        with pytest.raises(InputError) as caught:
            self.ingest(*arguments, **options)
        assert set(self.root.glob("*out_*")) == before
        return str(caught.value)


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path)


@pytest.fixture(scope="session")
def new_shop(tmp_path_factory):
    """For property tests, whose examples must not share a folder."""
    return lambda: Workshop(tmp_path_factory.mktemp("shop"))

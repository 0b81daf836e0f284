"""A label correction in a dataset of 10,000 slides: its time beside `inspect`, and what it adds on disk.

    python benchmarks/update.py

Each time is the median of five commands, taken in turns. The table has ten clinical columns, and is given whole or as
the one corrected row. Exits 1 if a correction takes over twice as long as `inspect`, or adds 1% on disk.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from mil_data import ODD_SIZES, skewed_bags

from histotune.data_io.ingest import ingest_features

ROUNDS = 5


def seconds(*words):
    began = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name("histotune"), *words], check=True, capture_output=True)
    return time.perf_counter() - began


def bytes_on_disk(folder):
    return sum(512 * path.stat().st_blocks for path in folder.rglob("*"))


def cohort(folder):
    """Writes the features, and returns the table."""
    folder.mkdir()
    for number, (bag, _) in enumerate(skewed_bags(*ODD_SIZES["many"])):
        np.save(folder / f"slide-{number:05}.npy", bag)
    numbers, random = np.arange(number + 1), np.random.default_rng(0)
    columns = {
        "slide": [f"slide-{number:05}" for number in numbers],
        "patient": [f"P{number // 2}" for number in numbers],
        "hospital": [f"H{number // 2 % 9}" for number in numbers],
        "age": random.integers(30, 90, len(numbers)),
        "months": random.exponential(30, len(numbers)).round(2),
    }
    return pd.DataFrame(
        columns | {f"marker {name}": random.choice(["wild", "mutant", ""], len(numbers)) for name in "ABCDEFG"}
    )


def main():
    with tempfile.TemporaryDirectory() as scratch:
        features, data, file = (Path(scratch, name) for name in ("features", "data", "table.csv"))
        table = cohort(features)
        ingest_features(features, data, labels=table, label_column="marker A")
        before, times = bytes_on_disk(data), {"inspect": [], "update, whole table": [], "update, one row": []}
        for row in range(2 * ROUNDS):
            table.loc[row, "marker A"] = "wild" if table.loc[row, "marker A"] == "mutant" else "mutant"
            (table.loc[[row]] if row % 2 else table).to_csv(file, index=False)
            times["update, one row" if row % 2 else "update, whole table"].append(
                seconds("update", data, "--labels", file)
            )
            times["inspect"].append(seconds("inspect", data))
        growth = (bytes_on_disk(data) - before) / (2 * ROUNDS) / before
    ratios = {name: median(values) / median(times["inspect"]) for name, values in times.items()}
    for name, values in times.items():
        print(f"{name}: {median(values):.2f} s, {ratios[name]:.1f} times `inspect`")
    print(f"A correction adds {growth:.4%} to {before / 1e6:.0f} MB.")
    return 0 if max(ratios.values()) <= 2 and growth < 0.01 else 1


if __name__ == "__main__":
    sys.exit(main())

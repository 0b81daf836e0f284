"""Do heatmaps find a tumour that was planted at a known place?

    HISTOTUNE_DATA=... python -m benchmarks.slides_planted [--keep FOLDER]

Slides are mosaics of Kather's tiles: 4 x 4 regions, each of one tissue. In every other slide, one region is tumour.
They go through the commands as a user's would. The slides that are predicted share no tile with the training ones.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from tests.slides.scans import GLASS, write_slide

TILE, MPP = 150, 0.495
REGIONS, REGION, MARGIN = 4, 3 * TILE, 300
NORMAL = ("02_STROMA", "04_LYMPHO", "05_DEBRIS", "06_MUCOSA")


def write_cohort(folder, count, half, seed):
    """Returns the top left corner of each slide's tumour, or None."""
    root, random = Path(os.environ["HISTOTUNE_DATA"], "kather5000"), np.random.default_rng(seed)
    files = {name: sorted((root / name).iterdir())[half::2] for name in ("01_TUMOR", *NORMAL)}
    tumours = {}
    for number in range(count):
        tissues, name = random.choice(NORMAL, (REGIONS, REGIONS)).astype(object), f"{folder.name}-{number:02}"
        tumours[name] = None
        if number % 2:
            column, row = random.integers(REGIONS, size=2)
            tissues[row, column], tumours[name] = "01_TUMOR", MARGIN + REGION * np.array([column, row])
        pixels = np.full((REGIONS * REGION + 2 * MARGIN,) * 2 + (3,), GLASS, np.uint8)
        for row, column in np.ndindex((REGIONS * REGION // TILE,) * 2):
            choices = files[tissues[row * TILE // REGION, column * TILE // REGION]]
            tile = np.rot90(np.asarray(Image.open(choices[random.integers(len(choices))])), random.integers(4))
            pixels[MARGIN + row * TILE :, MARGIN + column * TILE :][:TILE, :TILE] = tile
        write_slide(folder / f"{name}.tif", pixels, MPP, "jpeg")
    rows = "".join(
        f"{name},patient {name},{'normal' if place is None else 'tumour'}\n" for name, place in tumours.items()
    )
    folder.with_suffix(".csv").write_text(f"slide_id,patient,label\n{rows}")
    return tumours


def study(folder, options):
    write_cohort(folder / "train", options.slides, 0, options.seed)
    tumours = write_cohort(folder / "new", options.new, 1, options.seed + 1)
    for command in (
        "ingest slides train --labels train.csv --out data",
        f"search {options.space} --data data --out runs/search --trials {options.trials}",
        "export runs/search --out best.yaml",
        "rerun best.yaml --out final --seeds 1",
        "predict final new --out predictions.csv --heatmaps heatmaps",
    ):
        subprocess.run([Path(sys.executable).with_name("histotune"), *command.split()], cwd=folder, check=True)

    def table(name):
        return list(csv.DictReader((folder / name).read_text().splitlines()))

    called = {row["id"]: row["predicted"] == "tumour" for row in table("predictions.csv")}
    right = [called[name] == (place is not None) for name, place in tumours.items()]
    print(f"\n{sum(right)} of {len(right)} new slides are classified correctly.")
    # A heatmap is of the predicted class.
    top = [row for row in table("heatmaps/top_patches.csv") if called[row["id"]] and tumours[row["id"]] is not None]
    for ranks in (1, 3, 8):
        rows = [row for row in top if int(row["rank"]) <= ranks]
        centres = np.array([[float(row[axis]) + float(row["side"]) / 2 for axis in "xy"] for row in rows])
        offsets = centres - [tumours[row["id"]] for row in rows]
        hits = ((offsets >= 0) & (offsets < REGION)).all(axis=1).sum()
        print(
            f"Top {ranks}: {hits} of {len(rows)} patches have their centre on the tumour (by chance 1 in {REGIONS**2})."
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slides", type=int, default=40)
    parser.add_argument("--new", type=int, default=20)
    parser.add_argument("--space", default="mil")
    parser.add_argument("--trials", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave everything")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        study(options.keep or Path(scratch), options)


if __name__ == "__main__":
    main()

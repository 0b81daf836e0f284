"""Ingest beside copying the same files, at n and 10n slides, under a memory limit.

    python benchmarks/ingest.py --slides 100 --instances 1000 --memory-mb 1024

Both sides read from the page cache as far as it reaches, and end with their output synced to disk. They
take turns in a fresh process, after one untimed ingest. That process then reads the whole dataset back
under the same limit.
"""

import argparse
import multiprocessing
import os
import resource
import shutil
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py
import numpy as np

from histotune.data_io.ingest import ingest_features


def write_cohort(folder, slides, options):
    (folder / "features").mkdir()
    bag = np.random.default_rng(0).normal(size=(options.instances, options.features)).astype(options.dtype)
    for slide in range(slides):
        bag[0, :2] = divmod(slide, 1000)  # Ingest refuses one content under two patients.
        save(folder / "features" / f"slide_{slide}.{options.format}", bag)
    rows = "".join(f"slide_{slide},{slide % 2}\n" for slide in range(slides))
    (folder / "labels.csv").write_text(f"slide_id,label\n{rows}")
    os.sync()
    return slides * bag.nbytes / 2**20


def save(path, bag):
    if path.suffix == ".npy":
        np.save(path, bag)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["features"], file["coords"] = bag, np.zeros((len(bag), 2), np.int64)
    else:
        import torch

        torch.save(torch.from_numpy(bag), path)


def copy_files(folder):
    shutil.copytree(folder / "features", folder / "out")
    os.sync()


def ingest_files(folder):
    return ingest_features(folder / "features", folder / "out", labels=folder / "labels.csv")


def seconds(job, folder):
    os.sync()
    start = time.perf_counter()
    job(folder)
    elapsed = time.perf_counter() - start
    shutil.rmtree(folder / "out")
    return elapsed


def compare(folder, options):
    resource.setrlimit(resource.RLIMIT_DATA, (options.memory_mb * 2**20,) * 2)
    seconds(ingest_files, folder)  # Libraries load parts of themselves on first use.
    rounds = [(seconds(copy_files, folder), seconds(ingest_files, folder)) for _ in range(options.repeats)]
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    ingest_files(folder).verify()
    return *map(statistics.median, zip(*rounds, strict=True)), peak_mb


def measure(slides, options):
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        size_mb = write_cohort(Path(scratch), slides, options)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            copy, ingest, peak_mb = fresh.submit(compare, Path(scratch), options).result()
    print(f"| {slides} | {size_mb:,.0f} | {copy:.2f} | {ingest:.2f} | {copy / ingest:.2f} | {peak_mb:.0f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--slides", type=int, default=100, help="n; the second run has ten times as many")
    parser.add_argument("--instances", type=int, default=1000)
    parser.add_argument("--features", type=int, default=1024)
    parser.add_argument("--format", choices=["h5", "pt", "npy"], default="h5")
    parser.add_argument("--dtype", choices=["float32", "float16"], default="float32")
    parser.add_argument("--memory-mb", type=int, default=1024, help="RLIMIT_DATA of the ingesting process")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scratch", help="a folder on the disk to measure")
    options = parser.parse_args()
    # Arrow's default allocator reserves 1 GB that it never touches, and that would count against the limit.
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
    print(f"{options.format}, {options.dtype}, limit {options.memory_mb} MB, median of {options.repeats}\n")
    print("| Slides | MB | Copy (s) | Ingest (s) | Ingest speed / copy speed | Peak memory (MB) |")
    print("|---|---|---|---|---|---|")
    for slides in (options.slides, 10 * options.slides):
        measure(slides, options)


if __name__ == "__main__":
    main()

"""`ingest slides` beside a plain OpenSlide and torchvision loop on the same cores, and its memory on a huge slide.

    HISTOTUNE_DATA=... python -m benchmarks.slides speed
    HISTOTUNE_DATA=... python -m benchmarks.slides memory [--patches N] [--flat]

Slides are JPEG pyramids of Kather's tiles at 0.25 microns per pixel, so both sides read 353 pixels and resize to 256.
Ours is the whole command, with its imports, Ray's start, the masks and the writing. The loop is timed on one
slide, with its model ready and our coordinates given, which favours it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from histotune.data_io.dataset import Dataset
from histotune.search.privacy import keep_private
from tests.slides.plain_loop import cosines, plain_features, plain_resnet18
from tests.slides.scans import write_repeating_slide

MPP = 0.25


def kather_pattern():
    files = sorted(Path(os.environ["HISTOTUNE_DATA"], "kather5000", "01_TUMOR").iterdir())
    rows = [np.hstack([np.asarray(Image.open(file)) for file in files[14 * row :][:14]]) for row in range(14)]
    return np.vstack(rows)[:2048, :2048]


def start_ingest(source, out, *options):
    command = [Path(sys.executable).with_name("histotune"), "ingest", "slides", source, "--out", out, *options]
    return psutil.Popen(command, stdout=subprocess.DEVNULL)


def speed(folder, options):
    keep_private()
    model, pattern, rates, datasets = plain_resnet18(), kather_pattern(), {}, {}
    counts = {"bfloat16": options.slides, "float32": options.float32_slides}
    for precision, count in counts.items():
        (folder / precision).mkdir()
        for number in range(count):
            path = folder / precision / f"{number:03}.tif"
            write_repeating_slide(path, np.roll(pattern, 7 * number, axis=0), 30_720, MPP)
    os.sync()
    for precision in counts:
        began = time.perf_counter()
        assert start_ingest(folder / precision, folder / f"{precision}-data", "--precision", precision).wait() == 0
        seconds = time.perf_counter() - began
        datasets[precision] = Dataset(folder / f"{precision}-data")
        rates[precision] = datasets[precision].shapes[:, 0].sum() / seconds
    placed = datasets["float32"].coordinates(0)
    began = time.perf_counter()
    plain = plain_features(model, folder / "float32" / "000.tif", placed.xy, placed.patch_side)
    rate = len(plain) / (time.perf_counter() - began)
    print(f"{len(os.sched_getaffinity(0))} cores. Plain loop: {rate:.1f} patches/s")
    for precision, dataset in datasets.items():
        print(
            f"{precision}, {len(dataset)} slides: {rates[precision]:.1f} patches/s, {rates[precision] / rate:.2f}x; "
            f"largest difference {np.abs(dataset.array(0) - plain).max():.1e}, "
            f"least cosine {cosines(dataset.array(0), plain).min():.5f}"
        )


def memory(folder, options):
    levels = (1,) if options.flat else (1, 4, 16, 64)
    slide = write_repeating_slide(folder / "huge.tif", kather_pattern(), 100_000, MPP, levels)
    command, peaks = start_ingest(slide, folder / "data", "--patches", options.patches), {"worker": 0, "driver": 0}
    while command.poll() is None:
        with suppress(psutil.Error, OSError, IndexError):
            for process in [command, *command.children(recursive=True)]:
                if process is command or process.name().startswith("ray::Bench"):
                    role = "driver" if process is command else "worker"
                    # The kernel's own high-water mark, which no peak between two looks escapes.
                    peak = Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
                    peaks[role] = max(peaks[role], int(peak) * 1024)
        time.sleep(0.2)
    sizes = ", ".join(f"{role} {peak / 1e9:.2f} GB" for role, peak in peaks.items())
    print(f"{Dataset(folder / 'data').shapes[0, 0]:,} patches from {len(levels)} level(s). Peak resident: {sizes}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "memory"])
    parser.add_argument("--slides", type=int, default=14)
    parser.add_argument("--float32-slides", type=int, default=4)
    parser.add_argument("--patches", default="1024")
    parser.add_argument("--flat", action="store_true", help="write no pyramid")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        {"speed": speed, "memory": memory}[options.what](Path(folder), options)


if __name__ == "__main__":
    main()

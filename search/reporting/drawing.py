"""Figures in one style, without pyplot's global state."""

import base64
import io
import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from .content import Picture

BLUE, ORANGE, GREY, INK = "#2563a8", "#d9730d", "#98a2ae", "#1c2530"
COMPLETE = {"color": BLUE, "s": 22, "alpha": 0.75, "linewidths": 0}
PRUNED = {"facecolors": "none", "edgecolors": GREY, "s": 22, "linewidths": 0.9}
WINNER = {"color": ORANGE, "marker": "*", "s": 150, "linewidths": 0, "zorder": 4}
GUIDE = {"color": GREY, "linestyle": "--", "linewidth": 1}
_HALF_INCHES, _FULL_INCHES = 5.3, 11
_PANEL_COLUMNS = 3
_LONGEST_LABEL = 32
_MOST_VECTOR_POINTS = 500
_STYLE: Any = {
    # A class named $x$ is not a formula.
    "text.parse_math": False,
    # The browser draws the text, so every script has its glyphs.
    "svg.fonttype": "none",
    "svg.hashsalt": "histotune",
    "font.size": 9.5,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#eceff3",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.h_pad": 0.09,
    "figure.constrained_layout.w_pad": 0.07,
}


@contextmanager
def report_style() -> Iterator[None]:
    """Whatever the user's matplotlibrc says."""
    with matplotlib.style.context(_STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def canvas(height: float = 3.8, *, wide: bool = False) -> Axes:
    return Figure((_FULL_INCHES if wide else _HALF_INCHES, height)).add_subplot()


def panels(count: int, score: str, height: float = 2.6) -> list[Axes]:
    """A page-wide grid whose panels share their vertical scale."""
    rows = math.ceil(count / _PANEL_COLUMNS)
    figure = Figure((_FULL_INCHES, rows * height))
    grid = list(figure.subplots(rows, _PANEL_COLUMNS, sharey=True, squeeze=False).flat)
    for spare in grid[count:]:
        spare.remove()
    for axes in grid[::_PANEL_COLUMNS]:
        axes.set_ylabel(score)
    return grid[:count]


def picture(axes: Axes, title: str, caption: str) -> Picture:
    """The whole figure that `axes` is part of."""
    figure = axes.get_figure(root=True)
    assert figure is not None
    for points in (collection for panel in figure.axes for collection in panel.collections):
        points.set_rasterized(len(points.get_offsets()) > _MOST_VECTOR_POINTS)  # pyright: ignore[reportArgumentType]
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", dpi=160, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return Picture(title, caption, source, wide=figure.get_figwidth() > _HALF_INCHES)


def label(text: str, longest: int = _LONGEST_LABEL) -> str:
    """Short enough to fit, and without the control characters that SVG forbids."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[-(longest // 2) + 1 :]}"


def legend(axes: Axes, entries: Mapping[str, Any], columns: int = 4) -> None:
    """Below the figure. The names are given outright, since matplotlib hides an artist labelled `_a`."""
    axes.figure.legend(
        list(entries.values()),
        list(map(label, entries)),
        loc="outside lower center",
        ncols=columns,
        columnspacing=1.2,
        handletextpad=0.4,
    )


def series_style(number: int) -> dict[str, Any]:
    """A colour and a marker that together tell 50 series apart."""
    return {"color": mpl.colormaps["tab10"](number % 10), "marker": "os^Dv"[number // 10 % 5]}


def name_ticks(axes: Axes, names: list[str]) -> None:
    """Categories at 0, 1, 2 and so on."""
    slanted = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}
    crowded = len(names) * max(map(len, names)) > 36
    axes.set_xticks(range(len(names)), map(label, names), **(slanted if crowded else {}))
    axes.set_xlim(-0.5, len(names) - 0.5)


def use_log_scale(axes: Axes) -> None:
    """With plain numbers: matplotlib's own labels are formulas, which are switched off."""
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 100 * low else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())

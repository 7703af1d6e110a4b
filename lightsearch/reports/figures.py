"""Figures, by matplotlib, without its global state."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from lightsearch.reports.curves import Curve
from lightsearch.reports.labels import wrap_labels

_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
}
_STYLE |= {"axes.spines.top": False, "axes.spines.right": False, "axes.grid": True, "grid.alpha": 0.25}
_SHARES = ("PassRate", "held-out accuracy")
_WIDTH, _HEIGHT, _LINE = 4.2, 2.8, 0.17  # inches

type Interval = tuple[float, float] | None


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        yield


def _colour(index: int) -> dict[str, Any]:
    return {"color": f"C{index % 10}", "linestyle": ("-", "--", ":", "-.")[index // 10 % 4]}


def _plot(draw: Callable[[Any], dict[str, Any]], x: str, y: str, height: float = _HEIGHT) -> Figure:
    """draw: fills the axes, and gives the legend's artists by their labels."""
    with _styled():
        figure = Figure(layout="constrained")
        axes = figure.subplots()
        artists = draw(axes)
        legend = dict(zip(wrap_labels(list(artists), 55), artists.values(), strict=True))
        axes.set(xlabel=x, ylabel=y)
        columns = max(50 // (max(map(len, legend), default=0) + 6), 1)
        lines = sum(label.count("\n") + 1 for label in legend) / columns
        figure.set_size_inches(_WIDTH, height + _LINE * lines)
        if legend:
            figure.legend(legend.values(), legend, loc="outside lower center", frameon=False, ncols=columns)
    return figure


def curves(lines: dict[str, Curve | None], x: str, y: str) -> Figure:
    def draw(axes: Any) -> dict[str, Any]:
        legend, alone = {}, [curve for curve in lines.values() if curve]
        for index, (label, curve) in enumerate(lines.items()):
            if curve:
                (legend[label],) = axes.plot(curve.x, curve.mean, marker="o" * (len(curve.x) < 4), **_colour(index))
            if curve and curve.margin is not None and len(curve.x) == 1:
                axes.errorbar(curve.x, curve.mean, curve.margin, capsize=3, **_colour(index))
            elif curve and curve.margin is not None:
                band = curve.mean - curve.margin, curve.mean + curve.margin
                axes.fill_between(curve.x, *band, color=_colour(index)["color"], alpha=0.18, linewidth=0)
        values = np.concatenate([curve.mean for curve in alone])
        axes.set_xlim(0, 1.03 * max(curve.x[-1] for curve in alone) or 1)
        if len(values) > len(alone) and (
            reach := np.ptp(values) / 2
        ):  # two seeds' interval is so wide that it would flatten the lines
            axes.set_ylim(np.clip(axes.get_ylim(), values.min() - reach, values.max() + reach))
        if y in _SHARES:
            axes.set_ylim(np.clip(axes.get_ylim(), -0.02, 1.02))
        axes.xaxis.set_major_formatter(EngFormatter(sep="") if axes.get_xlim()[1] > 5000 else "{x:g}")
        return legend

    return _plot(draw, x, y)


def points(lines: dict[str, list[tuple[float, float, float, float]]], x: str, y: str) -> Figure:
    """Each point is (x, y, the low end of y's interval, its high end)."""

    def draw(axes: Any) -> dict[str, Any]:
        legend = {}
        for index, (label, line) in enumerate(lines.items()):
            places, values, low, high = np.array(sorted(line)).T
            reach, nudge = np.abs([values - low, high - values]), 1 + 0.012 * (index - len(lines) / 2)
            legend[label] = axes.errorbar(places * nudge, values, reach, marker="o", capsize=3, **_colour(index))
        axes.set_xlim(0, 1.15 * axes.get_xlim()[1])
        return legend

    return _plot(draw, x, y)


def _rows(axes: Any, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), wrap_labels(labels, 28))
    axes.set_ylim(len(labels) - 0.4, -0.6)


def stacked_bars(bars: dict[str, dict[str, float]], x: str) -> Figure:
    def draw(axes: Any) -> dict[str, Any]:
        legend, left = {}, np.zeros(len(bars))
        for part in dict.fromkeys(part for bar in bars.values() for part, size in bar.items() if size):
            sizes = [bar.get(part, 0) for bar in bars.values()]
            legend[part], left = axes.barh(range(len(bars)), sizes, 0.6, left), left + sizes
        _rows(axes, list(bars))
        return legend

    return _plot(draw, x, "", 0.9 + 0.45 * len(bars))


def intervals(rows: list[tuple[str, float, Interval, Sequence[float]]], x: str) -> Figure:
    """Each row is (label, estimate, its interval, the values behind it)."""

    def draw(axes: Any) -> dict[str, Any]:
        for index, (_, value, interval, values) in enumerate(rows):
            colour = _colour(index)["color"]
            axes.plot(
                interval or [], [index] * len(interval or []), color=colour, lw=12, alpha=0.35, solid_capstyle="butt"
            )
            axes.plot(values, [index] * len(values), ".", color=colour)
            axes.plot(value, index, "k|", markersize=14)
        _rows(axes, [row[0] for row in rows])
        return {}

    return _plot(draw, x, "", 0.9 + 0.45 * len(rows))


def encoded(figure: Figure, kind: str) -> bytes:
    """kind: "svg", "pdf" or "png"."""
    with _styled():
        figure.savefig(file := io.BytesIO(), format=kind, dpi=200)
    return file.getvalue()

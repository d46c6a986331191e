"""The reports' plots, each returned as the source of an <img>."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from edgekit.report.page import data_uri

Series = Mapping[str, tuple[Sequence[float], Sequence[float]]]

STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "svg.fonttype": "none",  # The browser draws the text, so class names in any script show.
    "text.parse_math": False,
}


def lines(
    series: Series, x_label: str, y_label: str, *, marker: str = "", log_x: bool = False, log_from: float = 0
) -> str:
    """log_from: make both axes logarithmic above this value, and linear from there down to zero."""

    def draw(axes: Axes) -> None:
        drawn = [axes.plot(x, y, marker=marker or "o" * (len(x) == 1), markersize=8)[0] for x, y in series.values()]
        axes.legend(drawn, list(series))
        axes.set(xlabel=x_label, ylabel=y_label)
        if log_x:
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axes.xaxis.set_minor_formatter(NullFormatter())
        if log_from:
            for scale, axis in ((axes.set_xscale, axes.xaxis), (axes.set_yscale, axes.yaxis)):
                scale("symlog", linthresh=log_from, linscale=0.4)
                axis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axes.set(xlim=(-log_from / 3, None), ylim=(-log_from / 3, None))

    return _plot(draw, (5.4, 3.8))


def stacked_bars(labels: Sequence[str], parts: Mapping[str, Sequence[float]], x_label: str) -> str:
    def draw(axes: Axes) -> None:
        left = np.zeros(len(labels))
        for name, values in parts.items():
            axes.barh(range(len(labels)), values, left=left, label=name, height=0.6)
            left += values
        axes.set_yticks(range(len(labels)), labels)
        axes.invert_yaxis()
        axes.set(xlabel=x_label)
        axes.legend(ncols=len(parts), loc="lower left", bbox_to_anchor=(0, 1))

    return _plot(draw, (11, 1.3 + 0.35 * len(labels)))


def _plot(draw: Callable[[Axes], None], inches: tuple[float, float]) -> str:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(inches, layout="constrained")
        draw(figure.add_subplot())
        encoded = io.BytesIO()
        figure.savefig(encoded, format="svg", metadata={"Date": None, "Creator": None})
    return data_uri(encoded.getvalue(), "svg+xml")

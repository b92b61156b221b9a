"""The colours, fonts and axes that all charts share.

Colours are mid-tones and scales fade to transparent, so one figure is legible in the light and
the dark theme, and switching themes needs no rerun.
"""

import colorsys
import hashlib
import html
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from plotly.io.json import to_json_plotly

from finml_app.plotting.margins import estimate_margins

Trace = dict[str, Any]

# Okabe and Ito's colour-blind-safe set, extended from Paul Tol's.
PALETTE = (
    "#3d7fd9", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00",
    "#8c6bd6", "#a3a31f", "#44c2b0", "#b5479b", "#a6761d", "#ee6677",
)  # fmt: skip
BLUE, ORANGE, GREEN, PINK, SKY, RED = PALETTE[:6]
GREY = "#8592a6"
REGIME_COLORS = {
    "Calm": BLUE,
    "Quiet": SKY,
    "Normal": GREY,
    "Elevated": ORANGE,
    "Turbulent": RED,
    "Bull": BLUE,
    "Bear": RED,
}
DIVERGING = [[0, RED], [0.5, "rgba(213,94,0,0)"], [0.5, "rgba(61,127,217,0)"], [1, "#2f6fd8"]]
HEAT = [[0, "rgba(230,159,0,0)"], [0.45, "rgba(230,159,0,0.75)"], [0.75, RED], [1, "#c2185b"]]
HEIGHT = 420
MAX_TICKS = 40
FONT_SIZE = 14
_GOLDEN_ANGLE = 0.381966  # as a share of a turn


class _Chart(go.Figure):
    """A figure that every rerun and session renders, but that is converted to a dict only once.

    It must not change after its first ``to_dict``.
    """

    @cached_property
    def _spec(self) -> dict[str, Any]:
        spec = super().to_dict()
        # Streamlit copies each new chart to theme it, which Plotly would treat as new data.
        digest = hashlib.blake2b(to_json_plotly(spec).encode(), digest_size=8)
        spec["layout"]["datarevision"] = digest.hexdigest()
        return spec

    def to_dict(self) -> dict[str, Any]:
        return self._spec | {"layout": dict(self._spec["layout"])}


def make_figure(
    traces: Iterable[Trace],
    title: str = "",
    *,
    x: dict[str, Any] | None = None,
    y: dict[str, Any] | None = None,
    height: int = HEIGHT,
    **layout: Any,
) -> go.Figure:
    """Assemble a figure. ``x``, ``y`` and any ``xaxis2=`` take the result of ``make_axis``."""
    base: dict[str, Any] = {
        "title": {"text": title, "font": {"size": 16}, "x": 0, "y": 1, "pad": {"t": 8}},
        "height": height,
        "margin": {"t": 36 if title else 12},
        "font": {"size": FONT_SIZE},
        "legend": {"font": {"size": FONT_SIZE}, "itemsizing": "constant", "tracegroupgap": 0},
        "hoverlabel": {"font": {"size": FONT_SIZE}, "namelength": -1},
        "xaxis": x or make_axis(),
        "yaxis": y or make_axis(),
    }
    for key, value in layout.items():
        is_mergeable = isinstance(value, dict) and isinstance(base.get(key), dict)
        base[key] = base[key] | value if is_mergeable else value
    data = list(traces)
    base["margin"] = estimate_margins(data, base) | base["margin"]
    return _Chart({"data": data, "layout": base})


LEGEND_BELOW = {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom", "x": 0}


def make_axis(title: str = "", tickformat: str | None = None, **options: Any) -> dict[str, Any]:
    """Return an axis layout. Pass a user's text in ``title`` through ``escape_label`` first."""
    # Plotly reserves space for a title even if its text is empty.
    heading = {"title": {"text": title, "font": {"size": FONT_SIZE}, "standoff": 16}}
    return {
        **(heading if title else {}),
        "tickfont": {"size": FONT_SIZE - 1},
        "tickformat": tickformat,
        "hoverformat": ".1%" if tickformat and tickformat.endswith("%") else None,
        "automargin": True,
        **options,
    }


def make_date_axis(**options: Any) -> dict[str, Any]:
    return make_axis(type="date", **options)


def make_category_axis(title: str = "", **options: Any) -> dict[str, Any]:
    """Return a categorical axis, so that a label such as 000001 is not parsed as a number."""
    return make_axis(title, type="category", showgrid=False, **options)


def make_panel_title(text: str, top: float, left: float = 0) -> dict[str, Any]:
    """Return a subplot's title annotation. ``top`` and ``left`` are paper coordinates."""
    position = {"xref": "paper", "yref": "paper", "x": left, "y": top}
    anchors = {"xanchor": "left", "yanchor": "bottom", "showarrow": False}
    return {
        "text": f"<b>{escape_label(text)}</b>",
        "font": {"size": FONT_SIZE + 1},
        **position,
        **anchors,
    }


def escape_label(text: object) -> str:
    """Escape ``text``, because Plotly interprets HTML tags and ``%{...}`` templates."""
    return html.escape(str(text), quote=False).replace("%{", "%&#123;")


def escape_labels(texts: Iterable[object]) -> list[str]:
    return [escape_label(text) for text in texts]


def get_color(index: int) -> str:
    """Return a distinct mid-tone. Past the palette, hues are a golden angle apart."""
    if index < len(PALETTE):
        return PALETTE[index]
    lightness, saturation = ((0.38, 0.75), (0.68, 0.6), (0.5, 0.35))[index % 3]
    channels = colorsys.hls_to_rgb(index * _GOLDEN_ANGLE % 1, lightness, saturation)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


def to_rgba(hex_color: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(hex_color[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def map_group_colors(groups: pd.Series) -> dict[Any, str]:
    """Map each sector or cluster to a colour that does not depend on the selection."""
    if isinstance(groups.dtype, pd.CategoricalDtype):
        present = set(groups)
        return {
            name: get_color(i) for i, name in enumerate(groups.cat.categories) if name in present
        }
    return {number: get_color(number - 1) if number > 0 else GREY for number in sorted(set(groups))}

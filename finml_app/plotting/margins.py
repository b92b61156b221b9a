"""Margins for a chart's axes and legend, from estimated text sizes in pixels.

Plotly's ``automargin`` draws the chart a second time if a margin is too narrow. A sufficient
estimate avoids that, and an insufficient one is still corrected.
"""

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

type _Spec = Mapping[str, Any]

# For the fonts of `theme.make_axis`.
_TICK_FONT_SIZE, _PADDING, _RIGHT_PADDING = 13, 8, 16
_CHAR_WIDTH, _NUMERIC_TICK_WIDTH, _MAX_TEXT_WIDTH = 7, 42, 260
_TICK_HEIGHT, _CATEGORY_TICK_HEIGHT, _AXIS_TITLE_HEIGHT = 23, 28, 34
_LEGEND_HEIGHT, _LEGEND_SYMBOL_WIDTH, _COLORBAR_WIDTH = 32, 76, 112


def estimate_margins(traces: Sequence[_Spec], layout: _Spec) -> dict[str, int]:
    """Estimate the left, right and bottom margins of a figure."""
    left = bottom = 0
    for name, axis in layout.items():
        if name.startswith("xaxis"):
            height = _CATEGORY_TICK_HEIGHT if axis.get("type") == "category" else _TICK_HEIGHT
            bottom = max(bottom, _estimate_axis_size(axis, height))
        elif name.startswith("yaxis") and axis.get("anchor", "x") == "x":
            axis_traces = [t for t in traces if t.get("yaxis", "y") == name.replace("axis", "")]
            left = max(left, _estimate_axis_size(axis, _estimate_tick_width(axis, axis_traces)))
    right = _COLORBAR_WIDTH if any(map(_has_colorbar, traces)) else _RIGHT_PADDING
    names = [
        trace.get("name", "")
        for trace in traces
        if trace.get("showlegend", trace.get("type") != "heatmap")
    ]
    if layout.get("showlegend", len(names) > 1):
        if layout["legend"].get("yref") == "container" and layout["legend"]["y"] == 0:
            bottom += _LEGEND_HEIGHT
        elif not layout["legend"].keys() & {"x", "orientation"}:
            right = max(right, _LEGEND_SYMBOL_WIDTH + _estimate_text_width(names))
    return {"l": _PADDING + left, "r": right, "b": _PADDING + bottom}


def _has_colorbar(trace: _Spec) -> bool:
    return any(
        "colorbar" in part and part.get("showscale", True)
        for part in (trace, trace.get("marker", {}))
    )


def _estimate_axis_size(axis: _Spec, tick_size: int) -> int:
    if axis.get("visible") is False or axis.get("side") in ("top", "right"):
        return 0
    scale = axis.get("tickfont", {}).get("size", _TICK_FONT_SIZE) / _TICK_FONT_SIZE
    has_title = bool(axis.get("title", {}).get("text"))
    return (
        round(scale * tick_size * axis.get("showticklabels", True)) + _AXIS_TITLE_HEIGHT * has_title
    )


def _estimate_tick_width(axis: _Spec, traces: Sequence[_Spec]) -> int:
    labels = axis.get("ticktext")
    if labels is None and axis.get("type") == "category":
        labels = [label for trace in traces for label in trace.get("y", ())]
    return _NUMERIC_TICK_WIDTH if labels is None else _estimate_text_width(labels)


def _estimate_text_width(labels: Iterable[object]) -> int:
    lines = (line for label in set(labels) for line in str(label).split("<br>"))
    max_length = max((len(html.unescape(line)) for line in lines), default=0)
    # Short labels get extra width, because they are usually tickers in capitals.
    return min(_CHAR_WIDTH * max_length + max(18 - max_length, 0), _MAX_TEXT_WIDTH)

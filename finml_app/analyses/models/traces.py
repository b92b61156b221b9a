"""Traces and shapes that the charts of several tabs share."""

from typing import Any

import numpy as np

from finml_app.plotting import theme


def make_scatter(
    x: Any, y: Any, name: object, color: str, mode: str = "lines", **trace: Any
) -> theme.Trace:
    """Return a scatter trace. ``name`` is escaped here, and ``x`` and ``y`` are not."""
    return {
        "type": "scatter",
        "mode": mode,
        "x": np.asarray(x),
        "y": np.asarray(y),
        "name": theme.escape_label(name),
        "line": {"color": color} | trace.pop("line", {}),
        "marker": {"color": color} | trace.pop("marker", {}),
        **trace,
    }


def make_reference_line(x: Any, y: Any, name: str, dash: str = "dot") -> theme.Trace:
    return make_scatter(x, y, name, theme.GREY, line={"dash": dash})


def make_rule(axis: str, value: float, dash: str) -> theme.Trace:
    """Return a line across the plot, where ``axis`` ("x" or "y") equals ``value``."""
    other_axis = "y" if axis == "x" else "x"
    ends = {f"{axis}0": value, f"{axis}1": value, f"{other_axis}0": 0, f"{other_axis}1": 1}
    line = {"color": theme.GREY, "dash": dash}
    return {"type": "line", f"{other_axis}ref": "paper", "line": line, **ends}

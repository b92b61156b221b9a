"""The biplot of a market or a table."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

import finml_core as fm
from finml_app.analyses.risk.charts import Decomposition, group_by_sector
from finml_app.formatting import format_label
from finml_app.plotting import theme
from finml_app.plotting.label_layout import layout_leader_labels
from finml_app.plotting.labels import shorten_label
from finml_app.plotting.theme import Trace

_HEIGHT, _MAX_LABELS, _MAX_LABEL_LENGTH = 560, 30, 24
_SCORE_SIGMAS = 8  # a score of this many standard deviations is drawn at 1
_MAX_SCORE = 0.6  # so that a few extreme rows do not crowd the labels
_EXTREME_ROW_COUNT, _SAMPLED_ROW_COUNT = 100, 400
_PLOT_SIZE = np.array([600, 450])  # in pixels, beside the legend at 1280 × 720


def plot_biplot(
    result: Decomposition, scores: pd.DataFrame, x_component: str, y_component: str
) -> go.Figure:
    """Plot the variables' correlations with two components, over the rows' scaled scores."""
    keys, is_table = [x_component, y_component], isinstance(result, fm.TableDecomposition)
    correlations = result.compute_correlations(scores.shape[1])[keys].set_axis(["x", "y"], axis=1)
    rows = _sample_scores(scores[keys].set_axis(["x", "y"], axis=1))
    traces: list[Trace] = [
        {
            "type": "scatter",
            "mode": "markers",
            "x": rows["x"].to_numpy(np.float32),
            "y": rows["y"].to_numpy(np.float32),
            "text": theme.escape_labels(map(format_label, rows.index)),
            "name": f"{'Rows' if is_table else 'Dates'} (1 is {_SCORE_SIGMAS}σ)",
            "marker": {"color": theme.GREY, "size": 4, "opacity": 0.35},
            "hovertemplate": "%{text}<extra></extra>",
        }
    ]
    is_crowded = len(correlations) > _MAX_LABELS
    for name, color, members in group_by_sector(result, correlations.index):
        x, y = correlations.loc[members].to_numpy().T
        shared = {"type": "scatter", "legendgroup": name, "name": name}
        if not is_crowded:
            rays = {"x": _make_rays(x), "y": _make_rays(y), "mode": "lines", "hoverinfo": "skip"}
            line = {"color": theme.to_rgba(color, 0.25), "width": 1}
            traces.append(shared | rays | {"line": line, "showlegend": False})
        markers = {"mode": "markers", "marker": {"color": color, "size": 6 if is_crowded else 9}}
        hover = {
            "text": theme.escape_labels(members),
            "hovertemplate": "%{text}: %{x:.2f}, %{y:.2f}",
        }
        traces.append(shared | markers | hover | {"x": x, "y": y})

    points = np.vstack([correlations, rows])
    limits = np.array([points.min(0) - 0.05, points.max(0) + 0.15])
    labelled = correlations
    title = f"Biplot: each {'column' if is_table else 'asset'}'s correlation with two components"
    if is_crowded:
        distances = ((correlations - correlations.median()) ** 2).sum(axis=1)
        labelled = correlations.loc[distances.nlargest(_MAX_LABELS // 2).index]
        title += f" ({len(labelled)} of {len(correlations):,} labelled)"
    x_axis, y_axis = (
        theme.make_axis(
            theme.escape_label(shorten_label(result.label(key), 60)),
            range=axis_limits,
            zeroline=True,
            zerolinecolor=theme.GREY,
        )
        for key, axis_limits in zip(keys, limits.T, strict=True)
    )
    annotations = _make_labels(labelled, limits)
    return theme.make_figure(
        traces, title, x=x_axis, y=y_axis, height=_HEIGHT, annotations=annotations
    )


def _sample_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """Scale the scores, and keep the most extreme rows and an evenly spaced sample."""
    scores = scores.dropna()
    scores = scores / (_SCORE_SIGMAS * scores.std()).clip(lower=1e-300)
    extreme_rows = np.argsort((scores.to_numpy() ** 2).sum(1))[-_EXTREME_ROW_COUNT:]
    sampled_rows = np.arange(0, len(scores), len(scores) // _SAMPLED_ROW_COUNT + 1)
    return scores.iloc[np.union1d(extreme_rows, sampled_rows)].clip(-_MAX_SCORE, _MAX_SCORE)


def _make_rays(coordinates: np.ndarray) -> np.ndarray:
    return np.column_stack([0 * coordinates, coordinates, np.nan * coordinates]).ravel()


def _make_labels(points: pd.DataFrame, limits: np.ndarray) -> list[Trace]:
    """Make annotations with leader lines. Data coordinates keep them apart on a wider screen."""
    texts = [shorten_label(str(name), _MAX_LABEL_LENGTH) for name in points.index]
    scale = _PLOT_SIZE / (limits[1] - limits[0])
    centers = layout_leader_labels((points.to_numpy() - limits[0]) * scale, texts, _PLOT_SIZE)
    style = {"axref": "x", "ayref": "y", "font": {"size": 12}, "borderpad": 0, "standoff": 4}
    style |= {"arrowhead": 0, "arrowwidth": 1, "arrowcolor": theme.GREY}
    return [
        style | {"text": theme.escape_label(text), "x": x, "y": y, "ax": label_x, "ay": label_y}
        for text, (x, y), (label_x, label_y) in zip(
            texts, points.to_numpy(), centers / scale + limits[0], strict=True
        )
    ]

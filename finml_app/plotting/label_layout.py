"""Positions of chart labels, computed from estimated text sizes in pixels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from finml_app.formatting import format_label

# Labels of points, in a font of 12. The width is that of a capital, as in a ticker.
_POINT_CHAR_WIDTH, _POINT_LABEL_HEIGHT, _MARKER_RADIUS = 7.6, 13, 5
_NEIGHBORHOOD = (45, 25)
_MAX_OVERLAP_AREA = 10
_TEXT_POSITIONS = {
    "top center": (0, 1), "bottom center": (0, -1), "middle right": (1, 0), "middle left": (-1, 0),
    "top right": (1, 1), "top left": (-1, 1), "bottom right": (1, -1), "bottom left": (-1, -1),
}  # fmt: skip
_LEADER_LENGTHS = np.array([0, 8, 18, 30, 45, 65, 90, 120])
_LEADER_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_LEADER_PADDING = 2


def layout_point_labels(points: pd.DataFrame, width: int, height: int) -> pd.DataFrame:
    """Return each point's ``text`` and ``textposition``. The text is empty if it has no room.

    ``points`` has two columns of coordinates, which span ``width`` × ``height`` pixels, and the
    labels as its index.
    """
    coordinates = np.nan_to_num(points.to_numpy(dtype=float))
    ranges = np.ptp(coordinates, axis=0)
    pixels = (width, height) * coordinates / np.where(ranges > 0, ranges, 1)
    texts = list(map(format_label, points.index))
    half_sizes = _estimate_half_sizes(texts)
    offsets = np.array(list(_TEXT_POSITIONS.values())) * (half_sizes[:, None] + _MARKER_RADIUS + 1)
    choices = _choose_candidates(pixels, half_sizes, pixels[:, None] + offsets, _MAX_OVERLAP_AREA)
    return pd.DataFrame(
        {
            "text": np.where(choices < 0, "", texts),
            "textposition": np.array(list(_TEXT_POSITIONS))[choices],
        }
    )


def layout_leader_labels(
    pixels: np.ndarray, texts: Sequence[str], plot_size: np.ndarray
) -> np.ndarray:
    """Return the centre of each point's label: the nearest free one within ``plot_size``.

    ``pixels`` and the result are points × (x, y). No label is omitted, so each needs a leader line.
    """
    half_sizes = _estimate_half_sizes(texts) + _LEADER_PADDING
    directions = np.column_stack([np.cos(_LEADER_ANGLES), np.sin(_LEADER_ANGLES)])
    to_edge = directions / np.abs(directions).max(1, keepdims=True)
    adjacent = pixels[:, None] + to_edge * (half_sizes[:, None] + _MARKER_RADIUS)
    candidates = np.hstack([adjacent + length * directions for length in _LEADER_LENGTHS])
    candidates = candidates.clip(half_sizes[:, None], plot_size - half_sizes[:, None])
    return candidates[np.arange(len(pixels)), _choose_candidates(pixels, half_sizes, candidates)]


def _estimate_half_sizes(texts: Sequence[str]) -> np.ndarray:
    return np.array([(_POINT_CHAR_WIDTH * len(text), _POINT_LABEL_HEIGHT) for text in texts]) / 2


def _choose_candidates(
    pixels: np.ndarray, half_sizes: np.ndarray, candidates: np.ndarray, max_overlap: float = np.inf
) -> np.ndarray:
    """Return each label's first candidate with the least overlap, or −1 above ``max_overlap``.

    ``candidates`` holds centres, points × candidates × (x, y). The most crowded points choose
    first, and avoid every marker and the labels before them.
    """
    neighbor_counts = (np.abs(pixels[:, None] - pixels) < _NEIGHBORHOOD).all(2).sum(1)
    box_centers, box_half_sizes = pixels, np.full(pixels.shape, float(_MARKER_RADIUS))
    choices = np.full(len(pixels), -1)
    for index in np.argsort(-neighbor_counts, kind="stable"):
        distances = np.abs(candidates[index, :, None] - box_centers)
        overlaps = (half_sizes[index] + box_half_sizes - distances).clip(min=0)
        areas = (overlaps[..., 0] * overlaps[..., 1]).sum(1).round()
        if areas.min() <= max_overlap:
            choices[index] = areas.argmin()
            box_centers = np.vstack([box_centers, candidates[index, choices[index]]])
            box_half_sizes = np.vstack([box_half_sizes, half_sizes[index]])
    return choices


def separate_positions(positions: np.ndarray, gap: float, low: float, high: float) -> np.ndarray:
    """Shift ascending ``positions`` to be at least ``gap`` apart, within ``low`` and ``high``."""
    offsets = min(gap, (high - low) / max(len(positions) - 1, 1)) * np.arange(len(positions))
    slack = positions - offsets
    forward, backward = np.maximum.accumulate(slack), np.minimum.accumulate(slack[::-1])[::-1]
    return ((forward + backward) / 2).clip(low, high - offsets.max(initial=0)) + offsets


def compute_tree_layout(parents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the offset and depth of each node, from the parent indices in depth-first order.

    Leaves are evenly spaced, and each parent is midway between its outer children.
    """
    is_leaf = ~np.isin(np.arange(len(parents)), parents)
    offsets, depths = np.cumsum(is_leaf) - 1.0, np.zeros(len(parents))
    for node in np.flatnonzero(~is_leaf)[::-1]:
        child_offsets = offsets[parents == node]
        offsets[node] = (child_offsets.min() + child_offsets.max()) / 2
    for child in range(1, len(parents)):
        depths[child] = depths[parents[child]] + 1
    return offsets, depths

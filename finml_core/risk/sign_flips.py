"""Critical values of a residual panel's largest eigenvalue, from copies with random signs."""

import numpy as np

from finml_core.risk.deflation import FactorResiduals
from finml_core.stats.inference import ALPHA
from finml_core.stats.linalg import (
    approximate_top_eigenvalue,
    approximate_top_eigenvalues,
    compute_gram_matrix,
    sum_column_squares,
)

_MIN_LARGE_VALUES = 500_000
_SMALL_PANEL_DRAWS, _LARGE_PANEL_DRAWS, _EARLY_STOP_DRAWS = 39, 19, 5
_SCREEN_DRAWS = _SCREEN_SUBSETS = 8
_SCREEN_DEVIATIONS = 4  # by Student's t, a null eigenvalue exceeds this with a probability of 0.4%
_MAX_LAG = 5


def simulate_thresholds(
    fit: FactorResiduals, observed: float, groups: np.ndarray | None, rng: np.random.Generator
) -> tuple[float, float]:
    """Draw until the test of the eigenvalue ``observed`` is decided (Besag and Clifford 1991).

    Return the critical value, and the level above which later eigenvalues need no test of their
    own. Rows of one of ``groups`` share a sign. None is a time series, which is flipped in blocks.
    """
    length, width = fit.noise.shape
    is_large = fit.noise.size >= _MIN_LARGE_VALUES
    if groups is None:
        groups = np.arange(length) // _choose_block_length(fit.noise)
        if is_large and length >= width:
            screen = _draw_screening_eigenvalues(fit, groups, rng)
            bound = screen.mean() + _SCREEN_DEVIATIONS * screen.std(ddof=1)
            if observed > (early_stop := max(bound, screen.max() + length**-0.5)):
                return screen.max(), early_stop

    draw_count = _LARGE_PANEL_DRAWS if is_large else _SMALL_PANEL_DRAWS
    # After the first component, require the maximum draw, to limit overcounting.
    critical_rank = 1 if fit.loadings.size else round(ALPHA * (draw_count + 1))

    def draw_eigenvalue() -> float:
        flipped = fit.residualize_noise(fit.noise * _draw_signs(groups, width, rng))
        return approximate_top_eigenvalue(compute_gram_matrix(flipped))

    draws = [draw_eigenvalue() for _ in range(_EARLY_STOP_DRAWS)]
    early_stop = max(draws) + max(5 * float(np.ptp(draws)), length**-0.5)
    if observed > early_stop and length > 20:
        return max(draws), early_stop
    while (critical := sorted(draws)[-critical_rank] * (1 + 1e-5)) < observed:
        if len(draws) == draw_count:
            break
        draws.append(draw_eigenvalue())
    return critical, max(early_stop, *draws)


def _draw_signs(groups: np.ndarray, width: int, rng: np.random.Generator) -> np.ndarray:
    """Draw ±1 for each group and column, and return them as rows × ``width``."""
    random_bytes = rng.integers(256, size=(groups.max() + 1, -(-width // 8)), dtype=np.uint8)
    return 1 - 2 * np.unpackbits(random_bytes[groups], 1, count=width).view(np.int8)


def _draw_screening_eigenvalues(
    fit: FactorResiduals, groups: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw a few null eigenvalues for the cost of one Gram matrix.

    The signs are flipped once by group, and then in each draw by interleaved subset of the groups,
    which only changes the signs within each subset's Gram matrix. The factors are not regressed
    out again, so the draws err on the high side.
    """
    width, subsets = fit.noise.shape[1], np.arange(_SCREEN_SUBSETS)
    flipped = fit.noise * _draw_signs(groups, width, rng)
    parts = (flipped[groups % len(subsets) == subset] for subset in subsets)
    grams = np.stack([part.T @ part for part in parts])
    signs = _draw_signs(np.arange(len(grams) * _SCREEN_DRAWS), width, rng)
    scales = signs.reshape(len(grams), _SCREEN_DRAWS, width) * fit.panel.counts**-0.5
    return approximate_top_eigenvalues(
        lambda vectors: (scales * ((scales * vectors) @ grams)).sum(0),
        rng.standard_normal((_SCREEN_DRAWS, width), np.float32),
    )


def _choose_block_length(values: np.ndarray) -> int:
    """Choose how many dates share a sign, so that correlations lose under 1% of variance."""
    values = values[:, :: -(-values.shape[1] // 100)]
    values = values / np.sqrt(sum_column_squares(values).clip(min=1e-20))
    variance_loss = 0.0
    for lag in range(1, _MAX_LAG + 1):
        products = values[lag:] * values[:-lag]
        # The bias-corrected squared autocorrelation.
        variance_loss += (
            2 * lag * float(np.mean(products.sum(0) ** 2 - sum_column_squares(products)))
        )
    return int(np.clip(variance_loss / 0.01, 1, max(1, len(values) // 8)))

"""Find the columns that other columns determine: totals, differences, ratios, products, logs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np

type Term = tuple[str, int, int]  # a key of _OPERATIONS and two column indices

_OPERATIONS = {
    "value": lambda x, _: x,
    "log": lambda x, _: np.log(np.abs(x)),
    "log1p": lambda x, _: np.log1p(np.abs(x)),
    "inverse": lambda x, _: 1 / x,
    "absolute": lambda x, _: np.abs(x),
    "square": lambda x, _: x * x,
    "product": lambda x, y: x * y,
    "ratio": lambda x, y: x / y,
    "share": lambda x, y: x / (x + y),
    "odds": lambda x, y: x / (y - x),
}
_MAX_UNEXPLAINED = 0.01  # share of the variance; leaves room for rounding
_MAX_TERMS = 4
_MAX_PAIRED_COLUMNS = 8  # products and ratios use the columns most related to the target
_MAX_COLUMNS = 60
_MAX_ROWS = 300
_ORDER_COUNT = 6


@dataclass(frozen=True, eq=False)
class Formula:
    """A column, or its logarithm, as a linear combination of terms in other columns."""

    column: int
    terms: list[Term]
    coefficients: np.ndarray  # the intercept first
    is_log: bool
    residuals: np.ndarray

    def simulate_column(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Apply the formula to rows × columns ``values``, and add resampled residuals."""
        terms = np.nan_to_num(_evaluate_terms(self.terms, values), posinf=0, neginf=0)
        result = self.coefficients[0] + terms @ self.coefficients[1:]
        result += rng.choice(self.residuals, len(values))
        return np.exp(result.clip(max=700)) if self.is_log else result


def find_formulas(values: np.ndarray, rng: np.random.Generator) -> list[Formula]:
    """Express as many columns as possible through the others.

    Among ``a``, ``b``, their ratio and their total, any two may determine the rest. Several orders
    of elimination are tried, and the base columns closest to a Gaussian copula are kept.

    Parameters
    ----------
    values
        Rows × columns in their own units, NaN where missing.

    Returns
    -------
    list of Formula
        In order of evaluation: each uses only base columns and the results of earlier formulas.
    """
    values = values[np.isfinite(values).all(axis=1)][:_MAX_ROWS, :_MAX_COLUMNS]
    if len(values) < 5 * _MAX_TERMS:
        return []
    scores = compute_normal_scores(values)
    columns = [index for index in range(values.shape[1]) if np.ptp(values[:, index]) > 0]
    fitted: dict[tuple[int, ...], Formula | None] = {}

    def fit_cached(target: int, remaining: list[int]) -> Formula | None:
        sources = [index for index in remaining if index != target]
        if (key := (target, *sources)) not in fitted:
            fitted[key] = _fit_formula(values, scores, target, sources) if sources else None
        return fitted[key]

    determined = [index for index in columns if fit_cached(index, columns)]
    orders = [determined[::-1], determined]
    orders += [rng.permutation(determined).tolist() for _ in range(_ORDER_COUNT - 2)]
    candidates = []
    for order in orders:
        remaining, formulas = list(columns), []
        for target in order:
            if formula := fit_cached(target, remaining):
                remaining.remove(target)
                formulas.append(formula)
        candidates.append((len(remaining), _measure_coskewness(scores[:, remaining]), formulas))
    return min(candidates, key=lambda candidate: candidate[:2])[2][::-1]


def compute_normal_scores(values: np.ndarray) -> np.ndarray:
    from scipy.special import ndtri

    return ndtri((values.argsort(0).argsort(0) + 0.5) / len(values))


def _measure_coskewness(scores: np.ndarray) -> float:
    """Sum the squared third co-moments, which are zero under a Gaussian copula."""
    return float(np.sum(((scores**2).T @ scores / len(scores)) ** 2))


def _evaluate_terms(terms: list[Term], values: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.column_stack([_OPERATIONS[op](values[:, i], values[:, j]) for op, i, j in terms])


def _fit_formula(
    values: np.ndarray, scores: np.ndarray, target: int, sources: list[int]
) -> Formula | None:
    column = values[:, target]
    slopes = np.linalg.lstsq(scores[:, sources], scores[:, target], rcond=1e-3)[0]
    related = [sources[index] for index in np.argsort(-np.abs(slopes))[:_MAX_PAIRED_COLUMNS]]
    terms: list[Term] = [
        (operation, index, index)
        for operation in ("value", "log", "log1p", "inverse", "absolute", "square")
        for index in sources
    ]
    terms += [(op, i, j) for i, j in combinations(related, 2) for op in ("product", "share")]
    terms += [(op, i, j) for i, j in permutations(related, 2) for op in ("ratio", "odds")]
    design = _evaluate_terms(terms, values)
    with np.errstate(all="ignore"):
        deviations = design.std(0)
        is_usable = np.isfinite(deviations) & (deviations > 1e-12 * np.abs(design).max(0))
    terms = [term for term, usable in zip(terms, is_usable, strict=True) if usable]
    means, deviations = design[:, is_usable].mean(0), deviations[is_usable]
    design = (design[:, is_usable] - means) / deviations

    best, best_error = None, _MAX_UNEXPLAINED
    for is_log in (False, True) if column.min() > 0 else (False,):
        response = np.log(column) if is_log else column
        centred = response - response.mean()
        # Outliers can dominate the variance, so the median residual must be small too.
        typical_deviation = np.median(np.abs(response - np.median(response))) or centred.std()
        for selected in _iter_term_subsets(terms, design, centred):
            slopes = np.linalg.lstsq(design[:, selected], centred)[0]
            residuals = centred - design[:, selected] @ slopes
            error = max(
                residuals.var() / centred.var(),
                (np.median(np.abs(residuals)) / typical_deviation) ** 2,
            )
            # A later proposal must be clearly better, so that simple formulas are preferred.
            if error < best_error / (1 if best is None else 2) and best_error > 1e-16:
                slopes = slopes / deviations[selected]
                coefficients = np.r_[response.mean() - means[selected] @ slopes, slopes]
                selected_terms = [terms[index] for index in selected]
                best, best_error = (
                    Formula(target, selected_terms, coefficients, is_log, residuals),
                    error,
                )
    return best


def _iter_term_subsets(
    terms: list[Term], design: np.ndarray, response: np.ndarray
) -> Iterator[list[int]]:
    """Yield all values, all logarithms, and each step of a forward selection."""
    for operation in ("value", "log"):
        indices = [index for index, term in enumerate(terms) if term[0] == operation]
        if 0 < len(indices) <= len(response) / 4:
            yield indices
    selected: list[int] = []
    remainder = design.copy()
    for _ in range(min(_MAX_TERMS, len(terms))):
        norms = np.einsum("ij,ij->j", remainder, remainder)
        index = int(np.argmax((response @ remainder) ** 2 / np.maximum(norms, 1e-9)))
        if norms[index] < 1e-9:
            return
        selected = [*selected, index]
        yield selected
        direction = remainder[:, index] / np.sqrt(norms[index])
        remainder -= np.outer(direction, direction @ remainder)

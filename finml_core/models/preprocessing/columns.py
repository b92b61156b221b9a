"""The columns of a design matrix, and the imputers and encoders that feed them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import combinations, permutations
from typing import Any, cast

import numpy as np
import pandas as pd

from finml_core.models.tasks.preprocessing_options import MAX_COMBINED_FEATURES

_MAX_CATEGORIES = 30
_MIN_SKEW = 1.0
MISSING_LABEL, OTHER_LABEL = "(missing)", "(other)"
# Each takes a feature's finite values in ascending order.
_IMPUTERS: dict[str, Callable[[np.ndarray], Any]] = {
    "median": lambda ordered: (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2,
    "mean": np.mean,
    "zero": lambda _: 0,
}

CleanedFeatures = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class NumericImputer:
    """Replaces missing values by ``fill_value``, and clips to ``bounds``."""

    fill_value: float
    bounds: tuple[float, float] | None = None

    def __call__(self, values: pd.Series) -> np.ndarray:
        numbers = _to_floats(values)
        if not (finite := np.isfinite(numbers)).all():
            numbers = np.where(finite, numbers, self.fill_value)
        return numbers.clip(*self.bounds) if self.bounds else numbers


@dataclass(frozen=True)
class MissingIndicator:
    """Flags the missing values of a numeric feature."""

    def __call__(self, values: pd.Series) -> np.ndarray:
        return ~np.isfinite(_to_floats(values))


@dataclass(frozen=True)
class CategoryEncoder:
    """Encodes a category as its index in ``categories``. Rare and unseen levels get -1."""

    categories: tuple[str, ...]

    def __call__(self, values: pd.Series) -> np.ndarray:
        codes, labels = _factorize_labels(values)
        indices = {category: index for index, category in enumerate(self.categories)}
        return np.array([indices.get(label, -1) for label in labels])[codes]


@dataclass(frozen=True)
class DesignColumn:
    """One output column: ``formula`` applied to the cleaned features named by ``inputs``."""

    name: str
    source: str
    inputs: tuple[str, ...]
    formula: Callable[..., np.ndarray] = np.asarray
    is_indicator: bool = False  # 0 or 1, and so left unscaled
    reference: str = ""  # the level or bin with which an indicator is compared

    def __call__(self, cleaned: CleanedFeatures) -> np.ndarray:
        return self.formula(*(cleaned[name] for name in self.inputs))


class DesignMatrixBuilder:
    """Fits each feature's imputer or encoder, and lists the output columns."""

    def __init__(
        self, frame: pd.DataFrame, y: np.ndarray, n_classes: int, options: Mapping[str, Any]
    ) -> None:
        self.options = options
        self.cleaners: dict[str, tuple[str, Callable[[pd.Series], np.ndarray]]] = {}
        self.cleaned: dict[str, np.ndarray] = {}
        self.columns: list[DesignColumn] = []
        numeric = []
        for name, values in frame.items():
            if values.dtype.kind in "fiub":
                numeric.append(str(name))
                self.columns += self._make_numeric_columns(str(name), values)
            else:
                self.columns += self._make_categorical_columns(str(name), values)
        if options["ratios"] or options["interactions"]:
            scores = [score_feature(self.cleaned[name], y, n_classes) for name in numeric]
            self.columns += self._make_pair_columns(
                [numeric[i] for i in select_top_indices(scores, MAX_COMBINED_FEATURES)]
            )

    def _add_cleaner(
        self, key: str, values: pd.Series, cleaner: Callable[[pd.Series], np.ndarray]
    ) -> np.ndarray:
        self.cleaners[key] = str(values.name), cleaner
        self.cleaned[key] = cleaner(values)
        return self.cleaned[key]

    def _make_numeric_columns(self, name: str, values: pd.Series) -> Iterator[DesignColumn]:
        options, raw = self.options, _to_floats(values)
        finite = np.sort(raw[np.isfinite(raw)])
        has_missing = len(finite) < len(raw)
        finite = finite if len(finite) else np.zeros(1)
        is_binary = finite.searchsorted(finite[0], "right") >= finite.searchsorted(finite[-1])
        bounds = None
        if options["winsorise"] and not is_binary:
            bounds = tuple(
                np.percentile(finite, [options["winsorise"], 100 - options["winsorise"]])
            )
        fill = _IMPUTERS[options["impute"]](finite)
        numbers = self._add_cleaner(name, values, NumericImputer(float(fill), bounds))

        if options["bins"] > 1 and not is_binary:
            yield from _make_bin_columns(name, numbers, options["bins"])
        elif options["logs"] and not is_binary and _should_take_log(numbers):
            minimum = numbers[numbers > 0].min()
            # The offset is in the feature's own units, so that dollars and millions agree.
            offset = minimum if numbers.min() == 0 else 0.0
            label = f"log({name} + {offset:.3g})" if offset else f"log({name})"
            yield DesignColumn(label, name, (name,), partial(_compute_log, offset, minimum / 2))
        else:
            yield DesignColumn(name, name, (name,))
        if options["mark_gaps"] and has_missing:
            self._add_cleaner(flag := f"{name} is missing", values, MissingIndicator())
            yield DesignColumn(flag, name, (flag,), is_indicator=True)

    def _make_categorical_columns(self, name: str, values: pd.Series) -> Iterator[DesignColumn]:
        counts = count_levels(values)
        min_rows = min(self.options["rare"] / 100 * len(values), max(counts.values()))
        categories = select_frequent_levels(counts, _MAX_CATEGORIES, min_rows)
        if self.options["encode"] == "ordinal":
            is_ordered = isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered
            order = (
                [*map(str, values.cat.categories), MISSING_LABEL]
                if is_ordered
                else sorted(categories)
            )
            ordered = tuple(level for level in order if level in categories)
            self._add_cleaner(name, values, CategoryEncoder(ordered))
            yield DesignColumn(name, name, (name,))
            return
        self._add_cleaner(name, values, CategoryEncoder(tuple(categories)))
        # The most frequent level is the reference, and has no column.
        levels = dict(enumerate(categories[1:], start=1))
        if len(categories) < len(counts) or not levels:
            levels[-1] = OTHER_LABEL
        for code, level in levels.items():
            # Without an "(other)" column, an unseen level would pass for the reference level.
            fill_value = 0.0 if -1 in levels else counts[level] / len(values)
            formula = partial(_indicate_level, code, fill_value)
            yield DesignColumn(f"{name} = {level}", name, (name,), formula, True, categories[0])

    def _make_pair_columns(self, names: list[str]) -> Iterator[DesignColumn]:
        if self.options["interactions"]:
            for first, second in combinations(names, 2):
                yield DesignColumn(f"{first} × {second}", first, (first, second), np.multiply)
        if self.options["ratios"]:
            for first, second in permutations(names, 2):
                if (minimum := self.cleaned[second].min()) > 0:
                    formula = partial(_compute_ratio, minimum)
                    yield DesignColumn(f"{first} / {second}", first, (first, second), formula)


def score_feature(values: np.ndarray, y: np.ndarray, n_classes: int) -> float:
    """Return the R² between a column and the target, which ranks as the F statistic does."""
    if np.ptp(values := values.astype(float)) == 0 or np.ptp(y) == 0:
        return 0.0
    values -= values.mean()
    if n_classes:
        explained = (np.bincount(y, values) ** 2 / np.bincount(y).clip(min=1)).sum()
    else:
        explained = (values @ y) ** 2 / (len(y) * y.var())
    return float(explained / (values @ values))


def select_top_indices(scores: list[float], count: int) -> np.ndarray:
    """Return the indices of the ``count`` highest scores, in ascending order."""
    return np.sort(np.argsort(np.negative(scores), kind="stable")[:count])


def _to_floats(values: pd.Series) -> np.ndarray:
    if values.dtype in (np.float32, np.float64):  # a copy would double a large task's memory
        return values.to_numpy()
    return pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)


def count_levels(values: pd.Series) -> dict[str, int]:
    """Return the number of rows by level, most frequent first and then by name."""
    codes, labels = _factorize_labels(values)
    counts: Counter[str] = Counter()
    for label, count in zip(labels, np.bincount(codes % len(labels)).tolist(), strict=False):
        counts[label] += count
    return dict(sorted((+counts).items(), key=lambda item: (-item[1], item[0])))


def select_frequent_levels(counts: dict[str, int], max_count: int, min_rows: float) -> list[str]:
    """Return the first ``max_count`` levels of ``counts`` that have ``min_rows`` rows.

    If that leaves out a single level, it is returned too, so that it keeps its name.
    """
    kept_count = min(sum(count >= min_rows for count in counts.values()), max_count)
    return list(counts)[: kept_count + (len(counts) == kept_count + 1)]


def _factorize_labels(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    cells = values.array
    codes, levels = (
        (cells.codes, cells.categories)
        if isinstance(cells, pd.Categorical)
        else pd.factorize(values)
    )
    return codes.astype(np.intp), [*map(str, levels.tolist()), MISSING_LABEL]  # NaN has the code -1


def _should_take_log(numbers: np.ndarray) -> bool:
    if numbers.min() < 0:
        return False
    return cast(float, pd.Series(numbers / (numbers.max() or 1)).skew()) > _MIN_SKEW


def _make_bin_columns(name: str, numbers: np.ndarray, count: int) -> Iterator[DesignColumn]:
    edges = np.unique(np.quantile(numbers, np.arange(1, count) / count, method="lower"))
    edges = edges[edges < numbers.max()] if edges[0] < numbers.max() else numbers.min(keepdims=True)
    for low, high in zip(edges, [*edges[1:], np.inf], strict=True):
        label = f"{name} in ({low:.6g}, {high:.6g}]" if high < np.inf else f"{name} > {low:.6g}"
        formula = partial(_is_between, low, high)
        yield DesignColumn(label, name, (name,), formula, True, f"≤ {edges[0]:.6g}")


def _indicate_level(code: int, fill_value: float, codes: np.ndarray) -> np.ndarray:
    """Return 1 where ``codes`` equals ``code``, ``fill_value`` where it is −1, and otherwise 0."""
    return np.where(codes == code, 1.0, (codes == -1) * fill_value)


def _is_between(low: float, high: float, values: np.ndarray) -> np.ndarray:
    return (values > low) & (values <= high)


def _compute_log(offset: float, minimum: float, values: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(values + offset, minimum))


def _compute_ratio(minimum: float, numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.maximum(denominator, minimum)

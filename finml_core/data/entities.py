"""Find the column that identifies the entity (firm, customer, account) of each row."""

import re

import numpy as np

from finml_core.data.duplicates import (
    EncodedColumn,
    combine_codes,
    count_tied_pairs,
    mask_point_masses,
)

_MIN_LEVELS = 15  # without dates or an identifier's name, fewer levels are a category
_MAX_SAMPLED_PAIRS = 5000
_MAX_COLUMNS = 40  # candidates, and columns compared with each
_IDENTIFIER_NAME = re.compile(
    r"(^|[\W_])(id|uid|uuid|identifier|permno|permco|gvkey|cusip|isin|sedol|cik|ticker|symbol)$"
    r"|^id[\W_]|^(entity|firm|company|customer|client|account|borrower|household|fund|user)$"
    r"|^(firma|unternehmen|kunde|konto|haushalt|empresa|compa[ñn][ií]a|companhia|cliente|cuenta"
    r"|hogar|entreprise|soci[ée]t[ée]|firme|compte|m[ée]nage|azienda|impresa|societ[àa]|bedrijf"
    r"|onderneming|klant|f[öo]retag|virksomhed|selskap|yritys|sp[óo][łl]ka|klient|[şs]irket"
    r"|perusahaan|компания|фирма|клиент|公司|企业|企業|会社|客户|顧客|회사|기업|고객)$"
    r"|^(firmen|unternehmens|kunden|konto)[\W_]?(name|nr|nummer)$",
    re.IGNORECASE,
)
_CATEGORY_NAME = re.compile(
    r"region|purpose|sector|industry|type|categor|class|segment|status|grade|group", re.IGNORECASE
)


def find_panel_entity(columns: list[EncodedColumn], periods: np.ndarray) -> str | None:
    """Name the column whose values recur across periods but, beyond chance, not within one."""
    dated_rows = np.flatnonzero(periods >= 0)
    period_pairs = count_tied_pairs(periods[dated_rows])
    candidates = []
    for column in columns if period_pairs else ():
        if not _has_repeated_labels(column) or (column.codes < 0).mean() > 0.2:
            continue
        rows = dated_rows[column.codes[dated_rows] >= 0]
        expected = period_pairs * column.take_rows(rows).collision_probability
        observed = count_tied_pairs(combine_codes(periods[rows], column.codes[rows]))
        if expected >= 8 and observed <= 0.1 * expected:
            # A rank within each date has the same pattern, so names and text take precedence.
            priority = (not has_identifier_name(column), column.levels is not None)
            candidates.append((priority, column.name))
    return min(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def find_repeated_entity(
    columns: list[EncodedColumn], shared_groups: np.ndarray | None
) -> str | None:
    """Name the column that identifies entities with several rows, without using dates.

    Parameters
    ----------
    shared_groups
        Groups of rows that share continuous values, if any. A column with far fewer levels is an
        attribute of those entities, not their identifier.
    """
    candidates = []
    labels = sorted(
        filter(_has_repeated_labels, columns),
        key=lambda column: (not has_identifier_name(column), column.collision_probability),
    )
    shared_count = 0
    if shared_groups is not None and shared_groups.max() < 0.8 * len(shared_groups):
        shared_count = shared_groups.max() + 1
    for column in labels[:_MAX_COLUMNS]:
        level_count, row_count = np.count_nonzero(column.counts), column.counts.sum()
        is_named = has_identifier_name(column)
        if level_count < (5 if is_named else _MIN_LEVELS) or column.counts.max() > 0.3 * row_count:
            continue
        if not is_named:
            if level_count < 0.8 * shared_count:
                continue
            if column.levels is not None and not _has_identifier_values(
                column, strict=shared_count > 0
            ):
                continue
        similarities = _measure_similarities(column, columns)
        is_fine = level_count**2 >= row_count
        if is_fine:
            is_entity = similarities.max(initial=0) >= 0.25 or _has_name_like_values(column)
        else:
            is_entity = len(similarities) > 1 and np.mean(similarities >= 0.25) >= 0.5
        if is_named or is_entity:
            score = (is_named, round(float(similarities.sum()), 1), column.levels is None)
            candidates.append((score, column.name))
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def find_shared_attribute(columns: list[EncodedColumn]) -> tuple[np.ndarray, list[str]] | None:
    """Group rows by one continuous column whose ties determine another column.

    Returns
    -------
    tuple or None
        A group code per row and the column's name, as ``find_shared_values`` returns them.
    """
    for column in sorted(columns, key=lambda column: column.collision_probability)[:_MAX_COLUMNS]:
        if column.levels is None or not column.collision_probability:
            continue
        key, row_count = mask_point_masses(column), len(column.codes)
        level_count = np.count_nonzero(key.counts)
        if (
            max(2 * _MIN_LEVELS, 2 * row_count**0.5) <= level_count <= 0.8 * key.counts.sum()
            and _measure_similarities(key, columns).max(initial=0) >= 0.7
        ):
            codes = np.where(key.codes >= 0, key.codes, -2 - np.arange(row_count))
            return np.unique(codes, return_inverse=True)[1], [column.name]
    return None


def _has_repeated_labels(column: EncodedColumn) -> bool:
    level_count = np.count_nonzero(column.counts)
    return column.is_label and bool(2 <= level_count <= 0.98 * column.counts.sum())


def has_identifier_name(column: EncodedColumn) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", column.name.strip())
    return bool(_IDENTIFIER_NAME.search(words)) and not _CATEGORY_NAME.search(words)


def _has_name_like_values(column: EncodedColumn) -> bool:
    """Whether text has too many levels for a category, and more than a few of them repeat."""
    counts = column.counts[column.counts > 0]
    is_scattered = len(counts) >= 100 or counts.mean() <= 10
    return column.levels is None and is_scattered and bool(np.mean(counts > 1) >= 0.05)


def _has_identifier_values(column: EncodedColumn, *, strict: bool) -> bool:
    """Whether integers are in row order, or uniform like serial numbers and unlike amounts.

    ``strict`` also requires mostly equal steps, which a uniformly distributed amount lacks.
    """
    codes = column.codes[column.codes >= 0]
    if (np.diff(codes) >= 0).all():
        return True
    assert column.levels is not None
    levels = column.levels[np.flatnonzero(column.counts)]
    if strict and np.mean(np.diff(levels) == np.diff(levels).min()) < 0.5:
        return False
    scaled = (levels - levels[0]) / np.ptp(levels)
    distance = np.abs(scaled - np.linspace(0, 1, len(levels))).max()
    return bool(distance < 1.7 / np.sqrt(len(levels)))  # Kolmogorov's bound at about 1%


def _measure_similarities(key: EncodedColumn, columns: list[EncodedColumn]) -> np.ndarray:
    """Estimate each other column's intraclass correlation within ``key``; 0 if not significant.

    Rows of one level are compared with rows of adjacent levels, so that a smooth dependence on a
    numeric ``key``, such as income on age, does not count.
    """
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.flatnonzero(key.codes >= 0))
    rows = rows[np.argsort(key.codes[rows], kind="stable")]
    starts = np.r_[0, np.cumsum(key.counts[key.counts > 0])]
    level = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    tied = np.flatnonzero(np.diff(level) == 0)
    tied = tied[:: len(tied) // _MAX_SAMPLED_PAIRS + 1]
    adjacent = np.where(level[tied] + 2 < len(starts), level[tied] + 1, level[tied] - 1)
    first, same = rows[tied], rows[tied + 1]
    other = rows[rng.integers(starts[adjacent], starts[adjacent + 1])]
    pair_level = np.unique(level[tied], return_inverse=True)[1]
    similarities = []
    for column in columns[:_MAX_COLUMNS]:
        if column.name == key.name or column.collision_probability == 1:
            continue
        values = column.codes.astype(float)
        within, between = (
            (values[first] != values[second]).astype(float)
            if column.levels is None
            else (values[first] - values[second]) ** 2
            for second in (same, other)
        )
        gain = np.bincount(pair_level, between - within) / np.bincount(pair_level)
        # Bins or a monotone transform of the key differ only at a few adjacent levels.
        total = 2 * values.var() if column.levels is not None else 1 - column.collision_probability
        is_significant = len(gain) > 4 and gain.mean() > 3.5 * gain.std() / np.sqrt(len(gain))
        similarities.append(min(gain.mean() / total, 1.0) if is_significant else 0.0)
    return np.array(similarities)

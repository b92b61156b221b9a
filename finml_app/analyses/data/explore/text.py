"""The conclusions of the Data page's exploration tabs."""

import math

from finml_app.formatting import (
    SignificanceSummary,
    escape_markdown,
    format_fixed,
    format_number,
    format_p_value,
    format_percent,
)
from finml_core.explore.correlation import ColumnRelation, CorrelationEstimate, CorrelationMatrix
from finml_core.explore.counts import BasketCounts, CrossTab, Frequencies
from finml_core.explore.distribution import BoxPlots, Distribution, GroupComparison
from finml_core.explore.summary import ColumnSummary
from finml_core.explore.time_series import Autocorrelation, UnitRootTests
from finml_core.formatting import format_count
from finml_core.stats.inference import ALPHA

_NEGLIGIBLE_CORRELATION = 0.1
_METHOD_PHRASES = {
    "chi-square": "",
    "simulation": " by simulation, as some cells are sparse",
    "rotation": " against rotations in time",
    "clustered": " with errors clustered by entity and date",
}
_BASIS_PHRASES = {
    "rows": "",
    "within dates": " within dates",
    "within entities": " within entities",
    "changes": " in changes between dates",
}


def summarize_normality(summary: ColumnSummary) -> SignificanceSummary:
    numbers = summary.numbers
    gaps = f"{_format_share(summary.missing_share)} missing" if summary.missing_share else "no gaps"
    size = f"{format_count(summary.rows, 'row')} with {gaps}"
    tested = numbers["p_normal"].dropna()
    if tested.empty:
        return SignificanceSummary(
            False,
            f"{size}, and no test of normality:",
            "that needs a column of eight numbers or more that vary without trending.",
        )
    rejected_count, expected_count = int((tested <= ALPHA).sum()), ALPHA * len(tested)
    # Require two standard deviations more rejections than expected under the null.
    is_significant = rejected_count > expected_count + 2 * math.sqrt(expected_count * (1 - ALPHA))
    # Correlated columns fail together, so one must also fail after Bonferroni's correction.
    is_significant = is_significant and bool(tested.min() * len(tested) <= ALPHA)
    outliers = numbers["outliers"].sum() / numbers["count"].sum()
    return SignificanceSummary(
        is_significant,
        f"The {summary.unit} fail a test of normality in {rejected_count:,} of "
        f"{format_count(len(tested), 'column')}{'' if len(tested) == len(numbers) else ' tested'},",
        f"where luck would fail 1 in 20; in {size}, {_format_share(outliers)} are outliers by the "
        "IQR rule, against 0.7% under a normal law.",
    )


def summarize_distribution(distribution: Distribution) -> SignificanceSummary:
    statistics, subject = distribution.statistics, _format_subject(distribution.boxes)
    if distribution.is_persistent:
        return SignificanceSummary(
            False,
            f"The {subject} trend or wander, so they have no fixed distribution:",
            "these charts show where the series happened to go. Look at its changes.",
        )
    moments = (
        f"skewness {format_fixed(statistics['skewness'])}, "
        f"excess kurtosis {format_fixed(statistics['kurtosis'])}"
    )
    if math.isnan(statistics["p_normal"]):
        return SignificanceSummary(
            False, f"Too few {subject} to test for normality:", f"{moments}."
        )
    detail = f"{moments} (Jarque–Bera, {format_p_value(statistics['p_normal'])})."
    if statistics["p_normal"] > ALPHA:
        return SignificanceSummary(False, f"The {subject} could be normal:", detail)
    # Name the moments that contribute most to the Jarque–Bera statistic.
    skew, tails = statistics["skewness"] ** 2 / 6, statistics["kurtosis"] ** 2 / 24
    traits = []
    if skew > tails or abs(statistics["skewness"]) > 1:
        traits.append(f"skewed to the {'right' if statistics['skewness'] > 0 else 'left'}")
    if skew <= tails or abs(statistics["kurtosis"]) > 1:
        traits.append("fat-tailed" if statistics["kurtosis"] > 0 else "thin-tailed")
    return SignificanceSummary(
        True, f"The {subject} are {' and '.join(traits)} beyond chance:", detail
    )


def describe_outliers(distribution: Distribution) -> str:
    box = distribution.boxes.table.iloc[0]
    return (
        f"The IQR rule marks **{format_count(int(box['outliers']), 'outlier')}** "
        f"({_format_share(box['outliers'] / box['count'])}), where a normal law would have "
        f"{_format_share(distribution.normal_outlier_share)}."
    )


def summarize_groups(comparison: GroupComparison) -> SignificanceSummary:
    medians, test = comparison.boxes.table["median"], comparison.test
    subject, by = _format_subject(comparison.boxes), escape_markdown(comparison.by)
    detail = (
        f"medians run from {format_number(medians.min())} ({escape_markdown(medians.idxmin())}) to "
        f"{format_number(medians.max())} ({escape_markdown(medians.idxmax())})"
    )
    if math.isnan(test.p_value):
        return SignificanceSummary(False, f"{_describe_untested(test)}:", f"{detail}.")
    is_significant = test.p_value <= ALPHA
    headline = (
        f"The {subject} differ by {by} beyond chance:"
        if is_significant
        else f"There is too little evidence that the {subject} differ by {by}:"
    )
    evidence = (
        f"chi-square on quartiles{_BASIS_PHRASES[test.basis]}, {format_p_value(test.p_value)}"
    )
    return SignificanceSummary(is_significant, headline, f"{detail}; {evidence}.")


def summarize_autocorrelation(autocorrelation: Autocorrelation) -> SignificanceSummary:
    subject = f"{autocorrelation.unit} of {escape_markdown(autocorrelation.column)}"
    first = format_fixed(autocorrelation.values.table["correlation"].iloc[0])
    if autocorrelation.is_persistent:
        return SignificanceSummary(
            False,
            f"The {subject} trend or wander,",
            f"which alone gives an autocorrelation of {first} at lag 1. Look at the changes.",
        )
    has_autocorrelation, has_clustering = (
        autocorrelation.values.p_value <= ALPHA,
        autocorrelation.squares.p_value <= ALPHA,
    )
    conclusion = "are autocorrelated" if has_autocorrelation else "show no autocorrelation"
    headline = f"The {subject} {conclusion}"
    detail = f"({first} at lag 1; {format_p_value(autocorrelation.values.p_value)} over "
    detail += f"{format_count(len(autocorrelation.values.table), 'lag')})"
    if not math.isnan(autocorrelation.squares.p_value):
        conjunction = "and" if has_autocorrelation == has_clustering else "but"
        clustering_phrase = (
            "**large moves cluster**"
            if has_clustering
            else "any clustering of large moves could be luck"
        )
        p_value = format_p_value(autocorrelation.squares.p_value)
        detail += f", {conjunction} {clustering_phrase} ({p_value})"
    return SignificanceSummary(
        has_autocorrelation or has_clustering, f"{headline} beyond chance", f"{detail}."
    )


def summarize_unit_roots(roots: UnitRootTests) -> SignificanceSummary:
    tests = roots.tests.to_dict("index")
    level, changes = tests["level", "ADF"], tests["changes", "ADF"]
    subject = f"The {roots.level} of {escape_markdown(roots.column)}"
    evidence = f"(ADF, {format_p_value(level['p_value'])})"
    if level["stationary"]:
        kpss_agrees = tests["level", "KPSS"]["stationary"]
        return SignificanceSummary(
            True,
            f"{subject} reverts to {'a trend' if roots.trend else 'a mean'} beyond chance",
            f"{evidence}, and KPSS agrees."
            if kpss_agrees
            else f"{evidence}, but KPSS rejects stationarity: it reverts slowly, or to a mean "
            "that shifts.",
        )
    rest = (
        "while its changes are stationary"
        if changes["stationary"]
        else "and so could its changes, or the series is too short to tell"
    )
    return SignificanceSummary(
        False,
        f"{subject} could have a unit root, as a random walk does",
        f"{evidence}, {rest} ({format_p_value(changes['p_value'])}).",
    )


def summarize_relation(relation: ColumnRelation) -> SignificanceSummary:
    pair = relation.correlation
    if pair.of_changes is not None:
        return _describe_spurious(pair)
    if math.isnan(pair.p_value):
        return _describe_untestable(pair)
    is_significant, basis = pair.p_value <= ALPHA, _BASIS_PHRASES[pair.basis]
    value = pair.value if pair.basis_value is None else pair.basis_value
    if is_significant:
        link = "move together" if value > 0 else "move in opposite directions"
        headline = f"{_format_pair(pair)} {link}{basis} beyond chance:"
    elif max(-pair.low, pair.high) <= _NEGLIGIBLE_CORRELATION:
        headline = f"{_format_pair(pair)} show little or no correlation{basis}:"
    else:
        headline = f"There is too little evidence that {_format_pair(pair)} are correlated:"
    tested = f" over all rows, and {format_fixed(value)}{basis}" if basis else ""
    return SignificanceSummary(
        is_significant,
        headline,
        f"the correlation of their {relation.unit} is {format_fixed(pair.value)}{tested} (95% "
        f"interval {format_fixed(pair.low)} to {format_fixed(pair.high)}; "
        f"{format_p_value(pair.p_value)}).",
    )


def summarize_correlations(correlations: CorrelationMatrix) -> SignificanceSummary:
    pair = correlations.strongest
    if pair.of_changes is not None:
        return _describe_spurious(pair)
    if math.isnan(correlations.p_value):
        return _describe_untestable(pair)
    is_significant = correlations.p_value <= ALPHA
    return SignificanceSummary(
        is_significant,
        f"The clearest link, {_format_pair(pair)} at {format_fixed(pair.value)}, "
        f"{'is more than noise' if is_significant else 'could be luck'}",
        f"({format_p_value(correlations.p_value)}{_BASIS_PHRASES[pair.basis]}, allowing for "
        f"{format_count(correlations.pairs, 'pair')}); the average correlation is "
        f"{format_fixed(correlations.mean)}.",
    )


def summarize_frequencies(frequencies: Frequencies) -> SignificanceSummary:
    shares, column = frequencies.table["share"], escape_markdown(frequencies.column)
    if not frequencies.leaders:
        return SignificanceSummary(
            False,
            f"The {frequencies.unit} of {column} are cut into {len(shares)} groups,",
            "as equal in size as ties allow, so their counts need no test.",
        )
    leaders = [(name, shares[name]) for name in frequencies.leaders]
    return _summarize_leaders(f"class of {column}", leaders, frequencies.p_value)


def summarize_cross_tab(table: CrossTab) -> SignificanceSummary:
    rows, columns = (
        escape_markdown(table.counts.index.name),
        escape_markdown(table.counts.columns.name),
    )
    strength = f"Cramér's V is {table.cramers_v:.2f}"
    if math.isnan(table.p_value):
        return SignificanceSummary(False, f"{_describe_untested(table)}:", f"{strength}.")
    detail = (
        f"{strength} (χ² = {format_number(table.chi_square)}, "
        f"{format_p_value(table.p_value)}{_BASIS_PHRASES[table.basis]}{_METHOD_PHRASES[table.method]})"
    )
    if table.p_value > ALPHA:
        return SignificanceSummary(
            False, f"{rows} and {columns} could be independent:", f"{detail}."
        )
    row, column = table.excess
    return SignificanceSummary(
        True,
        f"{rows} and {columns} are linked beyond chance:",
        f"{detail}, and “{escape_markdown(row)}” meets “{escape_markdown(column)}” "
        f"{format_count(table.counts[column][row], 'time')}, against "
        f"{format_number(table.expected[column][row], 2)} if they were independent.",
    )


def summarize_item_counts(counts: BasketCounts) -> SignificanceSummary:
    leaders = [(str(item), share) for item, share in counts.items["share"].iloc[:2].items()]
    return _summarize_leaders("item", leaders, counts.lead_p_value)


def summarize_basket_sizes(counts: BasketCounts) -> SignificanceSummary:
    is_significant = counts.dispersion_p_value <= ALPHA
    average = f"A basket holds {format_number(counts.mean_size)} items on average"
    dispersion = (
        f"a standard deviation of {format_number(counts.size_std)}, against "
        f"{format_number(counts.independent_std)} if items were bought independently"
    )
    if math.isnan(counts.dispersion_p_value):
        return SignificanceSummary(
            False, f"{average},", f"with {dispersion}; that cannot be tested here."
        )
    direction = "more" if counts.size_std > counts.independent_std else "less"
    vary = f"vary {direction} than" if is_significant else "could vary as"
    return SignificanceSummary(
        is_significant,
        f"{average}, and sizes {vary} chance would have it:",
        f"{dispersion} ({format_p_value(counts.dispersion_p_value)}).",
    )


def _summarize_leaders(
    noun: str, leaders: list[tuple[str, float]], p_value: float
) -> SignificanceSummary:
    first, *others = (
        f"“{escape_markdown(name)}” ({_format_share(share)})" for name, share in leaders
    )
    if not others:
        return SignificanceSummary(False, f"The only {noun} is {first}.", "")
    headline = f"The commonest {noun} is {first},"
    if math.isnan(p_value):
        return SignificanceSummary(
            False, headline, f"then {others[0]}, with too few independent rows to test the lead."
        )
    conclusion = "is more than noise" if p_value <= ALPHA else "could be luck"
    return SignificanceSummary(
        p_value <= ALPHA,
        headline,
        f"and its lead over {others[0]} {conclusion} ({format_p_value(p_value)}).",
    )


def _describe_untestable(pair: CorrelationEstimate) -> SignificanceSummary:
    return SignificanceSummary(
        False,
        f"The correlation of {_format_pair(pair)}, {format_fixed(pair.value)}, cannot be tested:",
        "both follow slow movements over time, which leave too few independent dates.",
    )


def _describe_spurious(pair: CorrelationEstimate) -> SignificanceSummary:
    changes = math.nan if pair.of_changes is None else pair.of_changes
    instead = (
        ""
        if math.isnan(changes)
        else f", and the changes of these two correlate at {format_fixed(changes)}"
    )
    return SignificanceSummary(
        False,
        f"{_format_pair(pair)} both trend or wander, so their correlation of "
        f"{format_fixed(pair.value)} is no evidence of a link:",
        f"unrelated random walks often correlate strongly{instead}.",
    )


def _describe_untested(test: CrossTab) -> str:
    if test.is_persistent:
        return "Both columns trend or wander, so a pattern here is no evidence of a link"
    return "Too few independent rows to tell a link from noise"


def _format_pair(pair: CorrelationEstimate) -> str:
    return f"{escape_markdown(pair.x)} and {escape_markdown(pair.y)}"


def _format_subject(boxes: BoxPlots) -> str:
    return f"{'logged ' if boxes.log else ''}{boxes.unit} of {escape_markdown(boxes.column)}"


def _format_share(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.0005 else format_percent(share, 1)

"""Faults are injected into real prices, so the expected result is the original data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal, assert_series_equal

import finml_core as fm
from finml_core.data.quality import FAULTS, check_health, repair_market
from tests.helpers import make_prices

BAR_FIELDS = ["close", "open", "high", "low"]
DAY = pd.Timestamp("2017-06-14")


@pytest.fixture(scope="module")
def tech():
    return fm.load_sample("tech_ohlcv").select(start="2016-01-01", end="2019-12-31")


def replace_values(market, asset, rows, change, names=("close",)):
    frames = {"close": market.frame, **market.fields}
    for name in names:
        frames[name] = frames[name].copy()
        frames[name].loc[rows, asset] = change(frames[name].loc[rows, asset])
    return market.replace(frame=frames.pop("close"), fields=frames)


def inject_split(market, asset, date, ratio):
    before = market.dates < date
    market = replace_values(
        market, asset, before, lambda p: p * ratio, BAR_FIELDS if market.fields else BAR_FIELDS[:1]
    )
    if not market.fields:
        return market
    return replace_values(market, asset, before, lambda volume: volume / ratio, ["volume"])


def as_returns(market):
    return fm.Market(market.returns().iloc[1:], "returns")


def list_findings(market):
    findings = check_health(market).findings
    return list(zip(findings["fault"], findings["asset"], findings["date"], strict=True))


def add_seven_day_asset(frame):
    frame = frame.asfreq("D")
    walk = np.random.default_rng(0).normal(0, 0.04, len(frame)).cumsum()
    return frame.assign(COIN=100 * np.exp(walk))


@pytest.mark.parametrize(
    "name", ["etfs", "tech_ohlcv", "nasdaq_ohlcv", "industries", "us_macro", "simulated"]
)
def test_clean_samples_have_no_findings(name):
    assert list_findings(fm.load_sample(name)) == []


def test_real_crashes_are_not_faults_but_rrcs_early_prices_are():
    findings = check_health(fm.load_sample("us_stocks")).findings
    assert set(findings["fault"]) == {"stale"}  # Apple halved on 29 September 2000
    assert (findings["asset"] == "RRC").mean() > 0.9
    assert findings["date"].max() < pd.Timestamp("2001")


@pytest.mark.parametrize("ratio", [1.5, 2, 3, 7, 20, 100, 1 / 2, 1 / 8, 1 / 10])
def test_a_split_is_found_and_its_remedy_restores_every_field(tech, ratio):
    raw = inject_split(tech, "AAPL", DAY, ratio)
    assert list_findings(raw) == [("splits", "AAPL", DAY)]
    repaired = repair_market(raw, ["splits"])
    assert_frame_equal(repaired.frame, tech.frame)
    for name, field in tech.fields.items():
        assert_frame_equal(repaired.fields[name], field)
    assert "1 likely unadjusted split in AAPL" in repaired.notes[-1]


def test_splits_are_repaired_in_returns_and_in_monthly_prices(stocks):
    raw = inject_split(inject_split(stocks, "KO", DAY, 2), "KO", "2012-08-13", 0.2)
    assert_frame_equal(repair_market(as_returns(raw), "splits").frame, as_returns(stocks).frame)
    monthly, expected_data = (market.frame.resample("ME").last() for market in (raw, stocks))
    assert_frame_equal(
        repair_market(fm.Market(monthly), "splits").frame, expected_data, check_freq=False
    )


def test_a_halving_on_heavy_volume_is_news(tech):
    crash = replace_values(tech, "AAPL", tech.dates < DAY, lambda p: p * 2, BAR_FIELDS)
    assert list_findings(crash) == [("splits", "AAPL", DAY)]
    assert (
        list_findings(replace_values(crash, "AAPL", DAY, lambda volume: volume * 15, ["volume"]))
        == []
    )


@pytest.mark.parametrize(
    ("with_bars", "max_false_negatives", "max_false_positives"), [(False, 1, 5), (True, 0, 2)]
)
def test_real_splits_are_found_with_their_ratios(
    real_data, with_bars, max_false_negatives, max_false_positives
):
    raw = pd.read_parquet(real_data("sp500_ohlcv_long.parquet"))
    true_ratios = raw[raw["split_coefficient"] > 1.25].set_index(["ticker", "date"])[
        "split_coefficient"
    ]
    wide = raw.pivot(index="date", columns="ticker")
    fields = {name: wide[name] for name in [*BAR_FIELDS[1:], "volume"] if with_bars}
    market = fm.Market(wide["close"], fields=fields)
    ratios = (1 + repair_market(market, "splits").returns()) / (1 + market.returns())
    ratios = ratios.unstack().dropna()
    assert (
        ~np.isclose(ratios[true_ratios.index], true_ratios, rtol=1e-3)
    ).sum() <= max_false_negatives
    assert (~np.isclose(ratios.drop(true_ratios.index), 1)).sum() <= max_false_positives


def test_known_adjustment_errors_stand_out_among_500_adjusted_stocks(real_data):
    findings = list_findings(fm.Market(pd.read_parquet(real_data("sp500_prices.parquet"))))
    assert ("spikes", "TRMB", pd.Timestamp("2007-02-23")) in findings
    assert ("splits", "ANTM", pd.Timestamp("2005-06-02")) in findings
    jumps = [date for fault, _, date in findings if fault != "stale"]
    assert len(jumps) < 20
    assert not {2008, 2009, 2020} & {date.year for date in jumps}


@pytest.mark.parametrize(("factor", "days"), [(2, 1), (0.1, 1), (1.3, 2), (100, 3)])
def test_a_spike_is_not_a_split_and_its_remedy_keeps_the_true_return(stocks, factor, days):
    rows = stocks.dates[stocks.dates >= DAY][:days]
    spiked = replace_values(stocks, "KO", rows, lambda p: p * factor)
    assert list_findings(spiked) == [("spikes", "KO", DAY)]
    expected_data = replace_values(stocks, "KO", rows, lambda p: np.nan)
    assert_frame_equal(repair_market(spiked, FAULTS).frame, expected_data.frame)
    assert_frame_equal(
        repair_market(as_returns(spiked), FAULTS).frame, as_returns(expected_data).frame
    )


def test_the_good_price_between_two_spikes_is_kept(stocks):
    rows = stocks.dates[[500, 502]]
    findings = list_findings(replace_values(stocks, "KO", rows, lambda p: p * 2))
    assert sorted(findings) == [("spikes", "KO", date) for date in rows]


def test_a_row_that_is_wrong_for_every_asset_is_found(stocks):
    frame = stocks.frame.copy()
    frame.loc[DAY] *= 100
    repaired = repair_market(fm.Market(frame), "spikes")
    assert_frame_equal(repaired.frame, stocks.frame.drop(DAY))
    assert repaired.dropped == (("1 date", "No values left after repairs"),)


def test_yields_can_have_spikes_and_gaps_but_are_not_stale_when_constant():
    yields = fm.load_sample("treasury_yields")
    day = pd.Timestamp("2005-03-09")
    yields = replace_values(yields, "10year", day, lambda level: level * 10)
    yields = replace_values(yields, "3month", slice("2011", "2013"), lambda level: 0.0001)
    # The Treasury did not issue the 30-year bond from February 2002 to February 2006.
    last = pd.Timestamp("2002-02-15")
    assert list_findings(yields) == [("spikes", "10year", day), ("gaps", "30year", last)]
    remaining = repair_market(yields, "gaps").frame["30year"].dropna()
    assert_series_equal(remaining, yields.frame["30year"][:last].dropna())


def test_a_stale_price_is_masked_with_its_bar_and_no_return_is_lost(tech):
    rows = tech.dates[300:312]
    frozen = replace_values(tech, "AMZN", tech.dates[299:312], lambda p: p.iloc[0], BAR_FIELDS)
    assert list_findings(frozen) == [("stale", "AMZN", rows[0])]
    repaired = repair_market(frozen, FAULTS)
    expected_data = replace_values(tech, "AMZN", rows, lambda p: np.nan, [*BAR_FIELDS, "volume"])
    assert_frame_equal(repaired.frame, expected_data.frame)
    assert_frame_equal(repaired.fields["volume"], expected_data.fields["volume"])
    assert_frame_equal(
        repair_market(as_returns(frozen), "stale").frame, as_returns(expected_data).frame
    )


def test_prices_filled_before_a_listing_and_after_a_delisting_are_removed(stocks):
    expected_data = stocks.frame.assign(AAPL=stocks.frame["AAPL"].iloc[400:-300])
    repaired = repair_market(fm.Market(expected_data.ffill().bfill()), "stale")
    assert_frame_equal(repaired.frame, expected_data)


def test_a_listing_on_a_friday_keeps_its_first_price_in_a_filled_file(stocks):
    expected_data = stocks.frame.assign(AAPL=stocks.frame["AAPL"]["2017-06-09":])
    repaired = repair_market(fm.Market(expected_data.asfreq("D").ffill().bfill()), "stale")
    assert_frame_equal(repaired.frame, expected_data, check_freq=False)


def test_forward_filled_weekends_and_holidays_are_masked_in_a_mixed_panel(stocks):
    expected_data = add_seven_day_asset(stocks.frame[["AAPL", "JPM", "MSFT", "UNH", "HD"]])
    assert list_findings(fm.Market(expected_data)) == []
    filled = fm.Market(expected_data.ffill())
    findings = check_health(filled).findings
    assert sorted(findings["asset"]) == sorted(expected_data.columns.drop("COIN"))
    assert findings["detail"].str.contains("Saturdays, Sundays and holidays").all()
    repaired = repair_market(filled, "stale")
    assert_frame_equal(repaired.frame, expected_data, check_freq=False)
    np.testing.assert_allclose(repaired.asset_periods_per_year[["AAPL", "COIN"]], [252, 365])


@pytest.mark.parametrize("calendar", ["D", "B"])
def test_repair_restores_the_calendar_of_a_forward_filled_file(stocks, calendar):
    repaired = repair_market(fm.Market(stocks.frame.asfreq(calendar).ffill()), "stale")
    assert_frame_equal(repaired.frame, stocks.frame, check_freq=False)
    assert repaired.periods_per_year == 252


def test_a_split_and_a_spike_are_found_across_a_filled_weekend(stocks):
    monday, friday = pd.Timestamp("2017-06-12"), pd.Timestamp("2015-05-08")
    raw = replace_values(inject_split(stocks, "KO", monday, 2), "PG", friday, lambda p: p * 2)
    findings = list_findings(fm.Market(add_seven_day_asset(raw.frame).ffill()))
    jumps = [finding for finding in findings if finding[0] != "stale"]
    assert jumps == [("splits", "KO", monday), ("spikes", "PG", friday)]


def test_a_coarse_price_grid_and_a_cash_fund_are_not_stale():
    rng = np.random.default_rng(0)
    penny = (0.5 * np.exp(rng.normal(0, 0.01, 1000).cumsum())).round(2)
    accrual = np.r_[np.full(400, 1e-4), np.zeros(200), np.full(400, 1e-4)]
    assert (np.diff(penny) == 0).mean() > 0.4
    findings = check_health(fm.Market(make_prices(PENNY=penny, CASH=1 + accrual.cumsum()))).findings
    assert findings[(findings["asset"] == "CASH") | (findings["periods"] < 15)].empty


def test_a_constant_asset_is_dropped_with_its_reason_unless_it_is_all_there_is(stocks):
    market = stocks.replace(frame=stocks.frame.assign(FLAT=5.0))
    repaired = repair_market(market, "stale")
    assert list(repaired.assets) == list(stocks.assets)
    assert repaired.dropped == (("FLAT", "No returns left after repairs"),)
    assert check_health(market).within(repaired).findings["asset"].tolist() == ["FLAT"]
    single_asset = repair_market(market.select(assets=["FLAT"]), "stale")
    assert (single_asset.frame["FLAT"] == 5).all()
    assert "Not repaired" in single_asset.notes[-1]


@pytest.mark.parametrize(
    ("field", "factor", "message_part"),
    [
        ("high", 0.5, "high is below the low"),
        ("open", 1.2, "open is outside"),
        ("close", 1.06, "close is outside"),
        ("low", 0, "zero or less"),
        ("volume", -1, "Negative volume"),
    ],
)
def test_an_impossible_bar_keeps_only_its_close(tech, field, factor, message_part):
    market = replace_values(tech, "NFLX", DAY, lambda value: value * factor, [field])
    assert list_findings(market) == [("bars", "NFLX", DAY)]
    assert message_part in check_health(market).findings.at[0, "detail"]
    repaired = repair_market(market, "bars")
    assert_frame_equal(repaired.frame, market.frame)
    assert all(np.isnan(repaired.fields[name].at[DAY, "NFLX"]) for name in BAR_FIELDS[1:])
    assert repaired.fields["high"].count().sum() == tech.fields["high"].count().sum() - 1
    assert list_findings(repaired) == []


def test_non_positive_prices_are_one_finding_per_run_and_are_masked_with_their_bars(tech):
    rows = tech.dates[[100, 101, 400]]
    market = replace_values(tech, "META", rows, lambda p: [0, 0, -1], BAR_FIELDS)
    assert list_findings(market) == [
        ("non_positive", "META", rows[0]),
        ("non_positive", "META", rows[2]),
    ]
    repaired = repair_market(market, "non_positive")
    assert_frame_equal(repaired.returns(), market.returns())
    assert repaired.fields["low"].loc[rows, "META"].isna().all()
    losses = replace_values(as_returns(tech), "META", DAY, lambda r: -1.5)
    assert list_findings(losses) == [("non_positive", "META", DAY)]


@pytest.mark.parametrize("missing", [3, 200])
def test_a_gaps_remedy_removes_the_return_across_it_and_no_other(stocks, missing):
    with_gap = replace_values(stocks, "AMD", stocks.dates[1500 : 1500 + missing], lambda p: np.nan)
    assert list_findings(with_gap) == [("gaps", "AMD", stocks.dates[1499])]
    assert check_health(with_gap).findings.at[0, "periods"] == missing
    repaired = repair_market(with_gap, "gaps")
    expected_data = stocks.returns()
    expected_data.loc[stocks.dates[1500 : 1501 + missing], "AMD"] = np.nan
    assert_frame_equal(repaired.returns(), expected_data)
    assert_series_equal(repaired.frame.iloc[-1], stocks.frame.iloc[-1])


def test_dates_missing_from_the_whole_file_are_a_gap(stocks):
    frame = stocks.frame[["KO"]].drop(stocks.frame.loc["2015-03":"2015-04"].index)
    assert list_findings(fm.Market(frame)) == [("gaps", "KO", pd.Timestamp("2015-02-27"))]


def test_other_calendars_are_not_gaps(stocks):
    frame = stocks.frame[["KO", "PG", "XOM", "JPM"]].copy()
    day = frame.index
    golden_weeks = day.month.isin([2, 10]) & (day.day <= 8)
    frame.loc[golden_weeks | (day.month.isin([4, 5, 6]) & (day.day == 5)), "PG"] = np.nan
    frame["XOM"] = frame["XOM"].groupby(day.to_period("Q")).tail(1)
    frame["JPM"] = frame["JPM"].iloc[700:2000]
    assert list_findings(fm.Market(frame)) == []
    assert list_findings(fm.Market(add_seven_day_asset(frame))) == []
    frame.loc["2016-06-01":"2016-07-15", "PG"] = np.nan
    assert list_findings(fm.Market(add_seven_day_asset(frame))) == [
        ("gaps", "PG", pd.Timestamp("2016-05-31"))
    ]


def test_nights_are_not_gaps_in_intraday_bars():
    times = pd.date_range("2024-01-01", "2024-03-01", freq="5min")
    walks = np.random.default_rng(0).normal(0, 0.001, (len(times), 2)).cumsum(axis=0)
    frame = pd.DataFrame(np.exp(walks), times, ["STOCK", "COIN"])
    frame["STOCK"] = frame["STOCK"][times.day_of_week < 5].between_time("09:30", "16:00")
    assert list_findings(fm.Market(frame)) == []


def test_a_remedy_for_one_asset_changes_only_that_asset_and_its_benchmark_copy(stocks):
    raw = inject_split(inject_split(stocks, "KO", DAY, 2), "PG", DAY, 3).frame
    market = fm.Market(raw.rename(columns={"KO": "NYSE:KO"}), benchmark="NYSE:KO")
    repaired = repair_market(market, ["splits:NYSE:KO"])
    np.testing.assert_allclose(repaired.benchmark, stocks.frame["KO"])
    assert list_findings(repaired) == [("splits", "PG", DAY)]
    health = check_health(market)
    assert health.findings["asset"][health.flag_repaired(["splits:NYSE:KO"])].tolist() == [
        "NYSE:KO"
    ]
    assert len(list_findings(market)) == 2


def test_remedies_together_give_true_returns_in_any_order(stocks):
    market = inject_split(stocks, "KO", DAY, 4)
    market = replace_values(market, "KO", stocks.dates[200:230], lambda p: p.iloc[0])
    market = replace_values(market, "KO", stocks.dates[600], lambda p: p * 10)
    market = replace_values(market, "KO", stocks.dates[900], lambda p: 0)
    market = replace_values(market, "KO", stocks.dates[1200:1260], lambda p: np.nan)
    repaired = repair_market(market, list(FAULTS))
    assert_frame_equal(repaired.frame, repair_market(market, list(FAULTS)[::-1]).frame)
    expected_data = stocks.frame["KO"].drop(
        stocks.dates[[*range(201, 230), 600, 900, *range(1200, 1260)]]
    )
    expected = expected_data.pct_change().drop(stocks.dates[1260]).dropna()
    assert_series_equal(repaired.returns()["KO"].dropna(), expected)


def test_a_preview_shows_what_the_remedy_does(tech):
    health = check_health(inject_split(tech, "AAPL", DAY, 4))
    preview = health.preview(0)
    np.testing.assert_allclose(preview["after"], tech.frame.loc[preview.index, "AAPL"])
    np.testing.assert_allclose(preview["before"] / preview["after"], 1 + 3 * (preview.index < DAY))
    assert preview.index[preview["at_fault"]].tolist() == [DAY]


def test_findings_are_filtered_by_a_selection_and_stay_listed_after_repair(stocks):
    market = replace_values(stocks, "KO", stocks.dates[-1], lambda p: 0)
    health = check_health(market)
    assert health.within(market.select(end="2020")).findings.empty
    assert health.within(market.select(assets=["PG"])).findings.empty
    repaired = repair_market(market, "non_positive").select(assets=["KO"])
    assert len(health.within(repaired).findings) == 1


@pytest.mark.parametrize(
    ("remedy", "message_part"), [("split", "'splits', 'stale'"), ("gaps:NOPE", "names no asset")]
)
def test_an_unknown_remedy_raises_an_error_with_the_choices(stocks, remedy, message_part):
    with pytest.raises(fm.InputError, match=message_part):
        repair_market(stocks, [remedy])


RUNS = st.lists(
    st.tuples(
        st.sampled_from([np.nan, 0, -2, -1, 0.01, 1, 1.01, 2, 1e6]), st.sampled_from([1, 20])
    ),
    min_size=1,
    max_size=8,
)


@pytest.mark.parametrize("kind", ["prices", "returns", "levels"])
@given(st.lists(RUNS, min_size=1, max_size=3), st.sampled_from(["min", "D", "B", "ME"]))
def test_repairs_never_add_a_value_or_a_zero_return(kind, columns, frequency):
    frame = pd.DataFrame([pd.Series(np.repeat(*zip(*runs, strict=True))) for runs in columns]).T
    frame.index = pd.date_range("2020-01-01", periods=len(frame), freq=frequency)
    market = fm.Market(frame, kind, fields={"high": frame[::-1].set_axis(frame.index)})
    health = check_health(market)
    assert all(len(health.preview(finding)) for finding in health.findings.index)
    repaired = repair_market(market, ["gaps", "stale", "bars", "non_positive"])
    assert (
        not (repaired.frame.notna() & market.frame.reindex_like(repaired.frame).isna()).any().any()
    )
    assert (repaired.returns() == 0).sum().sum() <= (market.returns() == 0).sum().sum()

import numpy as np
import pandas as pd
import pytest

import finml_core as fm
from finml_app.analyses.signals import charts, text
from finml_app.formatting import format_fixed, format_percent
from tests.app.helpers import restore_analysis, save_analysis, upload_file

SELECTION = {"start": "2019-01-01", "tab": "years"}


def get_text(app):
    return " ".join(element.value for element in app.main.markdown)


def get_check(app):
    return app.script.variables["check"]


def test_the_growth_chart_starts_at_one(stocks):
    evaluation = fm.evaluate_signal(stocks, "momentum_252_21", start="2022-01-01")
    gross = charts.plot_growth(evaluation).data[0]
    first_return = evaluation.long_short_returns.iloc[0]
    assert list(gross.y[:2]) == pytest.approx([1, 1 + first_return])


def test_answer_and_verdict_quote_the_result_after_a_warm_up(visit):
    app = visit("signals", **SELECTION)
    expected = fm.evaluate_signal(fm.load_sample(), "momentum_252_21", start="2019-01-01")
    gross, net = expected.long_short_returns, expected.net_returns
    assert gross.index[0] == pd.Timestamp("2019-01-03")
    page_text = get_text(app)
    assert f"**{format_percent(252 * gross.mean(), 1)}** a year before costs" in page_text
    assert f"**{format_percent(252 * net.mean(), 1)}** after" in page_text
    assert f"Sharpe ratio is {format_fixed(gross.mean() / gross.std() * 252**0.5)}" in page_text
    gains = ((1 + net).groupby(net.index.year).prod() > 1).sum()
    assert f"**{gains} of 4** calendar years" in page_text
    assert "Survivors only" in page_text


@pytest.mark.slow
def test_variants_are_counted_once_and_kept_in_links_and_saved_analyses(visit):
    app = visit("signals", **SELECTION)
    counts = [get_check(app).n_trials]
    for key, value in (("horizon", 5), ("cost_bps", 30.0), ("horizon", 21), ("delay", 1)):
        counts.append(get_check(app.number_input(f"signals.{key}").set_value(value).run()).n_trials)
    assert counts == [1, 2, 2, 2, 3]
    assert len(restore_analysis(save_analysis(app))[1].annotations["us_stocks"].trial_keys) == 3

    linked = visit("signals", **app.query_params)
    assert get_check(linked).n_trials == 3
    linked.number_input("signals.n_trials").set_value(50).run()
    assert "For 50 variants tried" in get_text(linked)


@pytest.mark.slow
def test_compared_signals_count_as_variants_once(visit):
    app = visit("signals", start="2019-01-01", tab="compare")
    table = app.script.variables["comparison"]
    assert table["n_trials"].tolist() == [3, 3, 3]
    assert "For 3 variants tried" in get_text(app)
    reversal = fm.evaluate_signal(fm.load_sample(), "reversal_5", start="2019-01-01")
    assert table["gross_return"].iloc[1] == pytest.approx(252 * reversal.long_short_returns.mean())
    assert get_check(app.selectbox("signals.signal").select("reversal_5").run()).n_trials == 3


@pytest.mark.slow
def test_an_uploaded_characteristic_is_the_default_signal(visit):
    market = fm.simulate_market(40, 600, characteristic_premium=0.6, ohlcv=False)
    rows = pd.DataFrame({"close": market.frame.stack()})
    rows["*value*"] = market.characteristics["planted"].stack()
    app = visit("signals", tab="ranking")
    upload_file(app, "panel.csv", rows.rename_axis(["date", "ticker"]).to_csv())
    assert r"**\*value\*** paid" in get_text(app)
    assert get_check(app).significant


@pytest.mark.slow
def test_a_factor_file_in_percent_gives_the_exposures(visit):
    app = visit("signals", start="2019-01-01", tab="factors", factors="file")
    returns = app.script.variables["result"].long_short_returns
    noise = np.random.default_rng(0).normal(size=len(returns))
    factors = pd.DataFrame({"Mkt-RF": noise, "Mom": 50 * returns, "RF": 0.01}).round(2)
    upload_file(app, "factors.csv", factors.to_csv(), uploader=app.main.file_uploader[0])
    fit = app.script.variables["exposures"]
    assert fit.betas.to_dict() == pytest.approx({"Mkt-RF": 0, "Mom": 2}, abs=0.01)
    assert "2.00 to Mom" in get_text(app)


@pytest.mark.parametrize(
    ("start", "options", "n_trials", "headline"),
    [
        ("1950", {}, 1, "More than noise."),
        ("1950", {"reverse": True}, 1, "More than noise, in the opposite direction."),
        ("1985", {}, 1000, "It could be the luckiest of 1,000 variants."),
        ("2010", {}, 1, "It could be noise: there is too little evidence either way."),
        ("2000", {"reverse": True}, 1, "It could be noise, and a large premium is ruled out."),
        ("2016-06", {}, 1, "There is too little history to test."),
    ],
)
def test_each_verdict(start, options, n_trials, headline):
    market = fm.load_sample("industries")
    result = fm.evaluate_signal(market, "momentum_12_1", start=start, **options)
    summary = text.summarize_check(
        fm.check_signal(result, n_trials=n_trials), can_have_delistings=False
    )
    assert summary.headline == headline
    assert summary.is_significant == headline.startswith("More")


def test_a_signal_from_the_future_is_questioned(stocks):
    result = fm.evaluate_signal(stocks, stocks.returns().shift(-1), horizon=1)
    summary = text.summarize_check(fm.check_signal(result), can_have_delistings=True)
    assert "known on its date" in summary.detail

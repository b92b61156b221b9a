import numpy as np
import pandas as pd
import pytest

import finml_core as fm
from finml_app.analyses.models.single_predictors.text import summarize_predictors
from finml_app.analyses.models.text import summarize_comparison, summarize_significance
from finml_app.formatting import format_p_value, format_percent
from finml_app.ui.page import Page


def get_fitted_keys(app):
    return set(app.script.variables["contest"].fits)


@pytest.fixture
def fit_calls(monkeypatch):
    """The keys of the models passed to ``fit_model``, in order."""
    calls, fit = [], fm.fit_model

    def fit_model(task, model, **options):
        calls.append(model)
        return fit(task, model, **options)

    monkeypatch.setattr(fm, "fit_model", fit_model)
    return calls


def test_adding_a_model_fits_only_that_one(visit, fit_calls):
    app = visit("models", data="german_credit", models=["lda", "tree"])
    app.multiselect(key="models.models").select("qda").run()
    assert get_fitted_keys(app) == {"lda", "tree", "qda"}
    assert fit_calls[2:] == ["qda"]


def test_slow_model_shows_its_duration_and_waits_for_a_click(visit, fit_calls, monkeypatch):
    monkeypatch.setattr(fm, "estimate_seconds", lambda _, key: 300 if key == "knn" else 0.1)
    app = visit("models", data="german_credit", models=["logistic", "knn"])
    assert get_fitted_keys(app) == {"logistic"}
    assert any("about 5 minutes" in text.value for text in app.markdown)
    next(button for button in app.button if button.label == "Fit 1 model").click().run()
    assert get_fitted_keys(app) == {"logistic", "knn"}


def test_the_fastest_model_is_plotted_before_the_others_are_fitted(visit, fit_calls, monkeypatch):
    monkeypatch.setattr(fm, "estimate_seconds", lambda _, key: 1 if key == "qda" else 0.1)
    monkeypatch.setattr(
        Page, "render_preview_chart", lambda _, plot, *args: fit_calls.append(plot(*args))
    )
    visit("models", data="credit_default", models=["qda", "lda"])
    first_key, figure, second_key = fit_calls
    assert (first_key, second_key) == ("lda", "qda") and len(figure.data[0].x) == 1


def test_selecting_the_stack_adds_the_plain_average(visit, monkeypatch):
    monkeypatch.setattr(fm, "estimate_seconds", lambda *_: 10)
    app = visit("models", data="german_credit", models="stack")
    assert any("Stack and Plain average" in text.value for text in app.markdown)


def test_summary_reports_insignificant_skill():
    table = pd.DataFrame(np.random.default_rng(0).standard_normal((200, 2)), columns=["x", "y"])
    task = fm.table_task(table.assign(y=table["y"] + 0.3 * table["x"]), "y")
    comparison = fm.compare_models(task, ["ols"])
    skill = comparison.leaderboard.loc["ols", "skill"]
    assert comparison.winner is None
    assert f"{skill:.1%} less squared error" in summarize_comparison(comparison)
    assert "not significant" in summarize_comparison(comparison)


def test_signal_without_significant_skill_is_reported():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"date": pd.bdate_range("2020", periods=900), "x": rng.normal(size=900)})
    task = fm.table_task(table.assign(next_y=0.2 * table["x"] + rng.normal(size=900)), "next_y")
    overshoot = fm.ModelFit("ols", 0.5 * task.features["x"].to_numpy()[task.test_indices])
    comparison = fm.compare_models(task, [overshoot])
    assert "carries a signal" in summarize_comparison(comparison)
    p_value = format_p_value(comparison.leaderboard.loc["ols", "p_signal"])
    assert f"Clark–West test, {p_value}" in summarize_significance(comparison).detail


def test_timing_control_sets_the_publication_lag(visit):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"date": pd.date_range("2000", periods=120, freq="MS"), "kind": "a"})
    table = table.assign(kind=rng.choice(["a", "b"], 120), x=rng.normal(size=120))
    content = table.assign(y=table["x"] + rng.normal(0, 0.5, 120)).to_csv(index=False).encode()
    app = visit("models")
    app.sidebar.file_uploader[0].set_value([("series.csv", content, "text/csv")]).run()
    app.multiselect(key="models.models").set_value(["ols"]).run()
    assert app.script.variables["contest"].winner is None
    app.selectbox(key="models.task.timing").select("before").run()
    assert app.script.variables["contest"].winner == "ols"
    assert any("a forecast only if" in text.value for text in app.markdown)


@pytest.fixture
def downloads(monkeypatch):
    """The functions that make the last run's downloads, by name."""
    functions = {}
    monkeypatch.setattr(
        Page, "add_download", lambda _, name, make, *args: functions.update({name: make})
    )
    return functions


def test_closed_tabs_keep_their_costs_in_the_url_and_the_downloads(visit, downloads):
    app = visit("models", data="german_credit", models="logistic", confusion_miss_cost="4")
    comparison = app.script.variables["contest"]
    expected = pd.crosstab(comparison.actual, comparison.predictions["logistic"] > 0.2)
    np.testing.assert_array_equal(downloads["Confusion matrix"](), expected)
    assert downloads["Predictions"]().index[0] == 1
    assert downloads["Folds"]()["test_rows"].sum() == 1000
    assert downloads["ROC curves"]()["recall"].iloc[-1] == 1
    assert float(np.ravel(app.query_params["confusion_miss_cost"])[0]) == 4


def test_a_variant_has_its_own_predictors(visit):
    query = {"variants": "logistic", "logistic_2.columns": "income"}
    app = visit("models", data="credit_default", models="logistic", **query)
    auc = app.script.variables["contest"].leaderboard.set_index("model")["auc"]
    assert auc["Logistic regression"] == pytest.approx(0.95, abs=0.005)
    assert auc["Logistic regression (income)"] < 0.6


@pytest.mark.slow
def test_uploaded_forecasts_join_the_leaderboard_or_say_why_not(visit):
    app = visit("models", data="german_credit", models="logistic")
    predictions = app.script.variables["contest"].tabulate_predictions()

    def upload_forecasts(table):
        uploader = next(item for item in app.file_uploader if item.label == "Your own forecasts")
        uploader.set_value([("mine.csv", table.to_csv().encode(), "text/csv")]).run()
        return app.script.variables["contest"].leaderboard["log_loss"]

    losses = upload_forecasts(predictions[["logistic"]].rename(columns={"logistic": "mine"}))
    assert losses["mine"] == pytest.approx(losses["logistic"])
    losses = upload_forecasts(100 * predictions[["logistic"]].rename(columns={"logistic": "mine"}))
    assert "mine" not in losses
    assert "from 0 to 1" in app.warning[0].value


def test_the_portfolio_is_forecast_from_the_first_selected_date(visit, stocks):
    query = {"task.asset": "(portfolio)", "start": "2020-01-02", "end": "2020-12-31"}
    actual = visit("models", models="har", **query).script.variables["contest"].actual
    returns = np.log1p(stocks.frame.pct_change().mean(axis=1))["2020-01-03":].iloc[:21]
    assert actual.index[0][0] == pd.Timestamp("2020-01-02")
    assert actual.iloc[0] == pytest.approx((252 * (returns**2).mean()) ** 0.5)


def test_single_predictor_summary_gives_the_best_and_the_average():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(120, 2)), columns=["a", "b"])
    table = table.assign(date=pd.date_range("2000", periods=120, freq="MS"))
    task = fm.table_task(table.assign(next_y=table["a"] + rng.normal(size=120)), "next_y")
    result = fm.compare_predictors(task)
    summary, r2 = summarize_predictors(result), result.table["r2_oos"]
    assert f"{(r2.iloc[:2] > 0).sum()} of 2 predictors" in summary
    assert f"best is a, with an out-of-sample R² of **{format_percent(r2['a'], 2)}**" in summary
    assert f"average forecast has an R² of **{format_percent(r2.iloc[-1], 2)}**" in summary

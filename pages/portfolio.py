from functools import partial

from finml_app.analyses.portfolio import charts, text, view
from finml_app.analyses.portfolio.allocations import view as allocations
from finml_app.analyses.portfolio.tail_risk import view as tail_risk
from finml_app.ui.annotations import render_annotations_tab
from finml_app.ui.factors import add_factor_downloads, render_factor_regression
from finml_app.ui.page import open_page
from finml_app.ui.regime_split import (
    add_regime_split_download,
    has_regime_history,
    render_regime_split,
)

with open_page("portfolio") as page:
    portfolio = view.choose_portfolio(page)
    report, risk_free = portfolio.report, portfolio.options["risk_free"]
    returns = page.call_log.get_attribute(report, "returns")
    page.render_chart(charts.plot_growth, report)
    tail = tail_risk.find_tail_risk(page, portfolio)
    page.render_answer(text.format_portfolio_summary(report, tail))
    page.render_significance(lambda: view.assess_performance(page, report))
    view.add_performance_exports(page, report)
    add_factor_downloads(page, returns, risk_free=risk_free)
    tail_risk.add_tail_risk_exports(page, portfolio, tail)

    tabs = {
        "performance": ("Performance", partial(view.render_performance, page, report)),
        "rolling": ("Rolling", partial(view.render_rolling, page, report)),
        "attribution": ("Attribution", partial(view.render_attribution, page, report)),
        "factors": (
            "Factors",
            partial(render_factor_regression, page, returns, risk_free=risk_free),
        ),
        "var": ("Value at risk", partial(tail_risk.render_value_at_risk, page, portfolio)),
        "stress": ("Stress tests", partial(tail_risk.render_stress_tests, page, portfolio)),
        "allocations": ("Allocations", partial(allocations.render_allocations, page, portfolio)),
        "estimators": ("Estimators", partial(allocations.render_estimators, page, portfolio)),
        "regimes": ("By regime", partial(render_regime_split, page, returns)),
        "weights": ("Weights", partial(render_annotations_tab, page)),
    }
    if len(report.weights) == 1:
        del tabs["attribution"]
    if not report.weights.any():
        del tabs["var"], tabs["stress"]
    elif len(report.source.assets) == 1 and not tail_risk.has_crises(portfolio):
        del tabs["stress"]
    if allocations.has_allocations(portfolio):
        allocations.add_allocation_downloads(page, portfolio)
    else:
        del tabs["allocations"], tabs["estimators"]
    if has_regime_history(page):
        add_regime_split_download(page, returns)
    else:
        del tabs["regimes"]
    page.render_tabs(tabs)

from dataclasses import replace

from finml_app.analyses.features import charts, view
from finml_app.analyses.features.controls import choose_features
from finml_app.analyses.features.evidence import view as evidence_view
from finml_app.analyses.features.orderbook.view import add_book_download, render_order_book
from finml_app.ui.controls import render_control
from finml_app.ui.page import open_page
from finml_core.features.targets import HORIZON, TARGET

with open_page("features") as page:
    market = page.require_market()
    feature_sets = choose_features(page)
    frames = page.run_queued("Computing", "frames", feature_sets.charted.frames)
    page.render_chart(charts.plot_features, feature_sets.charted, frames)

    with page.render_significance(
        lambda: evidence_view.render_answer(page, feature_sets, target, horizon)  # type: ignore[has-type]
    ):
        target = render_control(replace(TARGET, default="return"))
        horizon = render_control(replace(HORIZON, default=market.window(21)), width=130)

    page.render_tabs(
        {
            **evidence_view.make_tabs(page, feature_sets.tested, target, horizon),
            **view.make_tabs(page, feature_sets),
            "book": ("Order book", lambda: render_order_book(page)),
        }
    )
    view.add_downloads(page, feature_sets)
    page.defer_render(lambda: add_book_download(page))
    page.add_notes([*market.notes, *market.characteristics.describe_timing()])

import finml_core as fm
from finml_app.analyses.regimes import view
from finml_app.ui.page import open_page
from finml_app.ui.regime_split import get_regime_history

with open_page("regimes") as page:
    market = page.require_market()
    with (control_row := page.make_control_row()):
        options = view.select_method_options(market)
    history, start = get_regime_history(page)
    if start is not None:
        options["start"] = start
    regimes = page.run_queued("Fitting", "regimes", fm.detect_regimes, history, **options)
    profile = page.run("profile", fm.describe_regimes, regimes)

    delays = view.render_overview(page, regimes, profile)
    page.render_significance(lambda: view.assess_regimes(page, regimes))
    view.add_tables(page, regimes, profile, delays)
    page.render_tabs(
        view.build_tabs(page, regimes, profile, delays)
        | view.build_portfolio_tab(page, regimes, control_row)
    )
    page.add_notes([*regimes.notes, *profile.notes])

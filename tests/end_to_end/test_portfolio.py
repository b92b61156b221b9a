"""The Portfolio page in a browser."""

from playwright.sync_api import expect

import finml_core as fm
from tests import browser as web


def test_an_adopted_allocation_changes_the_answer_until_it_is_undone(browser, base_url):
    market = fm.load_sample().select(start="2021-01-01")
    adopted = fm.compare_allocations(fm.load_sample(), start="2021-01-01").current_weights
    equal_return, adopted_return = (
        f"returned {fm.evaluate_portfolio(market, weights).statistics['annual_return']:.1%}"
        for weights in ("equal", adopted["minimum_variance"])
    )
    tab = web.open_tab(browser)
    tab.goto(f"{base_url}/portfolio?start=2021-01-01")
    answer = tab.locator(".st-key-answer")
    expect(answer).to_contain_text(equal_return)
    web.wait_until_rendered(tab)

    tab.get_by_role("tab", name="Allocations").click()
    tab.get_by_role("button", name="Use these weights").click()
    expect(answer).to_contain_text(adopted_return)
    web.wait_until_rendered(tab)

    tab.get_by_role("button", name="Undo").click()
    expect(answer).to_contain_text(equal_return)

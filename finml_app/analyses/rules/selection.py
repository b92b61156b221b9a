"""The selected rule, which a click on the chart and a tick in the table both set."""

from dataclasses import dataclass
from typing import Any

import streamlit as st

_STATE_KEY = "rule_selection"


@dataclass
class RuleSelection:
    """The rule that was chosen last.

    Each widget keeps its own selection, so a choice in one gives the other a new key to reset it.

    Attributes
    ----------
    rules_key
        The digest of the rules to which ``row`` refers.
    row
        The position of the selected rule.
    clicked_row
        The chart's selection in the previous run.
    """

    rules_key: str
    row: int = 0
    clicked_row: int | None = None
    chart_version: int = 0
    table_version: int = 0

    @property
    def chart_key(self) -> str:
        return f"rules_{self.chart_version}"

    @property
    def table_key(self) -> str:
        return f"rule_table_{self.rules_key}_{self.table_version}"

    def apply_click(self, points: list[dict[str, Any]], rule_count: int) -> None:
        """Select the rule of the chart's selected ``points``, if those have changed."""
        rows = (point.get("customdata") for point in points)
        clicked_row = next((row for row in rows if row in range(rule_count)), None)
        if clicked_row not in {None, self.clicked_row}:
            self.row, self.table_version = int(clicked_row or 0), self.table_version + 1
        self.clicked_row = clicked_row

    def apply_tick(self) -> None:
        """Select the ticked rule. This is the table's callback."""
        event = st.session_state.get(self.table_key)
        if event and event["selection"]["rows"]:
            self.row = event["selection"]["rows"][0]
            if self.clicked_row is not None:
                self.chart_version, self.clicked_row = self.chart_version + 1, None
                st.rerun()  # the table is in the tabs' fragment, and the chart is not


def get_rule_selection(rules_key: str) -> RuleSelection:
    """Return the session's selection, which returns to the first rule when the rules change."""
    selection = st.session_state.get(_STATE_KEY)
    if selection is None or selection.rules_key != rules_key:
        # A chart that was clicked needs a new key, or its old point would select a new rule.
        version = selection.chart_version + (selection.clicked_row is not None) if selection else 0
        selection = st.session_state[_STATE_KEY] = RuleSelection(rules_key, chart_version=version)
    return selection

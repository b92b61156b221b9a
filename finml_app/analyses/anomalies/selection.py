"""The dates and assets that the Anomalies page shows, and the results for them."""

from dataclasses import dataclass
from typing import Any

import finml_core as fm
from finml_app.formatting import format_label
from finml_app.ui.page import Page


@dataclass(frozen=True, eq=False)
class Selection:
    """The sidebar's dates, narrowed by Zoom and by the chosen sector or cluster.

    Attributes
    ----------
    scored
        The alarms at the chosen rate for all assets, with the warm-up and perhaps later dates.
    period_alarms
        The same for the sidebar's dates. Tests are corrected for these cells.
    dates
        The ``start`` and ``end`` of the selection, where they differ from those of ``scored``.
    group, assets
        The chosen sector or cluster, and its members. None for all assets.
    alarms
        ``period_alarms`` within the selection.
    turbulence
        Of the selected assets, on all dates.
    """

    scored: fm.Alarms
    period_alarms: fm.Alarms
    dates: dict[str, str]
    group: str | None
    assets: list[str] | None
    alarms: fm.Alarms
    turbulence: fm.Turbulence

    @property
    def options(self) -> dict[str, Any]:
        """The arguments of ``Alarms.select`` that give this selection."""
        return {**self.dates, **({"assets": self.assets} if self.assets else {})}

    @property
    def history_end(self) -> dict[str, str]:
        """The argument of ``select`` that drops the dates after the sidebar's, if there are any."""
        end = self.period_alarms.scores.index[-1]
        return {"end": format_label(end)} if end < self.scored.market.dates[-1] else {}

    def select_turbulence(self, page: Page) -> fm.Turbulence:
        return select_result(page, "turbulence", self.turbulence, **self.dates)


def select_result[T: (fm.Alarms, fm.Turbulence)](
    page: Page, name: str, result: T, **options: Any
) -> T:
    """Run ``result.select(**options)``, or return ``result`` if there is nothing to select."""
    return page.run(name, result.select, **options) if options else result

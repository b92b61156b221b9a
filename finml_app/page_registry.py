"""The dashboard's pages, and the paths of its resources."""

import re
from dataclasses import dataclass
from pathlib import Path

_PACKAGE = Path(__file__).parent
ROOT = _PACKAGE / "_site" if (_PACKAGE / "_site").is_dir() else _PACKAGE.parent
LOGO = _PACKAGE / "logo.svg"


@dataclass(frozen=True)
class PageInfo:
    key: str
    question: str  # empty if the page asks several
    icon: str
    samples: tuple[str, ...]  # offered when the page cannot serve the current data

    @property
    def name(self) -> str:
        return self.key.capitalize()

    @property
    def script(self) -> str:
        return f"pages/{self.key}.py"

    def read_method_text(self) -> str:
        """Read the page's chapter in ``docs/methods``, without its title and Reference section."""
        text = (ROOT / "docs" / "methods" / f"{self.key}.md").read_text(encoding="utf-8")
        text = re.sub(r"\[([^]]+)\]\((?!https?:)[^)]+\)", r"\1", text)  # the app serves no docs
        return text.split("\n", 1)[1].split("\n## Reference")[0].replace("\n## ", "\n#### ")


PAGES = {
    page.key: page
    for page in (
        PageInfo(
            "overview", "How have these assets done?", ":material/monitoring:", ("us_stocks",)
        ),
        PageInfo(
            "data", "What is in this data, and is it sound?", ":material/table:", ("us_stocks",)
        ),
        PageInfo(
            "features",
            "What does the past say about what comes next?",
            ":material/ssid_chart:",
            ("us_stocks", "tech_ohlcv"),
        ),
        PageInfo(
            "risk",
            "What drives these assets, and my portfolio?",
            ":material/donut_small:",
            ("us_stocks", "treasury_yields"),
        ),
        PageInfo(
            "clusters", "Which ones belong together?", ":material/hub:", ("us_stocks", "households")
        ),
        PageInfo(
            "rules",
            "What goes with what?",
            ":material/shopping_basket:",
            ("grocery_baskets", "us_stocks"),
        ),
        PageInfo(
            "anomalies",
            "What was unusual, and when?",
            ":material/crisis_alert:",
            ("us_stocks", "credit_default"),
        ),
        PageInfo(
            "models",
            "Does any model beat a simple guess?",
            ":material/trophy:",
            ("credit_default", "us_stocks"),
        ),
        PageInfo(
            "signals", "Would this signal have paid?", ":material/leaderboard:", ("us_stocks",)
        ),
        PageInfo(
            "portfolio",
            "How has my portfolio done?",
            ":material/account_balance_wallet:",
            ("us_stocks",),
        ),
        PageInfo(
            "regimes",
            "Which state is the market in?",
            ":material/stacked_line_chart:",
            ("us_stocks", "us_macro"),
        ),
        PageInfo("labs", "", ":material/science:", ("us_stocks",)),
    )
}
MENU = {
    "": ("overview", "data", "labs"),
    "Explore": ("features", "clusters", "rules", "anomalies", "regimes"),
    "Predict": ("models", "signals"),
    "Invest": ("portfolio", "risk"),
}
"""The pages of each menu section. Twelve links would not fit in one row at 1280 pixels."""

PAGES_BY_SHAPE = {
    "table": ("data", "models", "anomalies", "clusters", "risk", "rules"),
    "baskets": ("rules", "data"),
}
"""The pages that analyse data other than a market, the usual first step first."""

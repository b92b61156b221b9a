"""The options of the readers."""

from collections.abc import Mapping
from dataclasses import dataclass

from finml_core.data.io.names import ROLES
from finml_core.errors import InputError
from finml_core.formatting import format_list
from finml_core.methods import ChoiceParameter

SHAPE = ChoiceParameter(
    "shape", "Read as", None, {"market": "Market", "table": "Table", "baskets": "Baskets"}
)
DECIMAL = ChoiceParameter("decimal", "Decimal mark", None, {".": "Point", ",": "Comma"})


@dataclass(frozen=True)
class ReadOptions:
    shape: str | None
    kind: str | None
    percent: bool | None
    day_first: bool | None
    decimal: str | None
    roles: Mapping[str, str]

    @property
    def needs_market(self) -> bool:
        """Whether a market is asked for, or an option is given that only a market has."""
        has_market_role = bool(set(self.market_roles.values()) - {"date", "ignore"})
        has_market_option = self.kind is not None or self.percent is not None or has_market_role
        return self.shape == "market" or (self.shape is None and has_market_option)

    @property
    def market_roles(self) -> dict[str, str]:
        return {label: role for label, role in self.roles.items() if role in ROLES}

    def check_roles(self, known_roles: Mapping[str, str]) -> None:
        for label, role in self.roles.items():
            ChoiceParameter(f"The role of {label}", "", None, known_roles).check(role)

    def check_labels(self, labels: Mapping[str, str]) -> None:
        if unknown := [label for label in self.roles if label not in labels]:
            raise InputError(
                f"There is no column {format_list(unknown)} "
                f"among {format_list(labels, max_count=12)}."
            )

"""A table with its header name kinds and the roles that the user assigned."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from finml_core.data.io.baskets.names import classify_name
from finml_core.data.io.baskets.table import CellTable, Column
from finml_core.errors import AmbiguousError

Roles = dict[int, str]
ITEM_KINDS = ("item", "description", "code", "group")


@dataclass(frozen=True, eq=False)
class Schema:
    """A table with the roles that the user assigned, by column index."""

    table: CellTable
    overrides: Roles

    @cached_property
    def kinds(self) -> list[str]:
        """``classify_name`` of each header name."""
        kinds = list(map(classify_name, self.table.header))
        return kinds + [""] * (self.table.column_count - len(kinds))

    @cached_property
    def columns(self) -> list[Column]:
        """The non-empty leading columns whose role is to be inferred."""
        columns = self.table.leading_columns
        return [c for c in columns if c.index not in self.overrides and len(c.values)]

    def find_named(self, *kinds: str) -> list[Column]:
        return [c for kind in kinds for c in self.columns if self.kinds[c.index] == kind]

    def find_assigned(self, role: str) -> list[Column]:
        return [self.table.get_column(i) for i, value in self.overrides.items() if value == role]

    def get_name(self, column: Column) -> str:
        return self.table.names[column.index]

    def make_error(self, question: str, answers: Mapping[str, Roles]) -> AmbiguousError:
        names = self.table.names
        return AmbiguousError(
            question,
            {
                label: {
                    "shape": "baskets",
                    "roles": {names[i]: role for i, role in (self.overrides | roles).items()},
                }
                for label, roles in answers.items()
            },
        )


def infer_row_identifier(schema: Schema, roles: Roles) -> Roles:
    """Return the column that labels baskets that have a row each, if there is one."""
    if schema.find_assigned("basket"):
        return {}
    for column in [*schema.find_named("basket", "identifier"), *schema.columns[:2]]:
        is_named = schema.kinds[column.index] == "basket"
        if column.index not in roles and (column.is_unique or (is_named and column.is_grouped)):
            return {column.index: "basket"}
    return {}

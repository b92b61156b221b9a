"""The rows of a table that have an outcome, and the selection of their predictors."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from finml_core.data.steps.lineage import TableLineage
from finml_core.data.structure import TableStructure
from finml_core.errors import InputError
from finml_core.formatting import format_list
from finml_core.models.tasks.predictors import (
    drop_target_copies,
    select_usable_predictors,
)
from finml_core.models.tasks.source import TableSource
from finml_core.models.tasks.table_columns import (
    is_free_text,
    list_target_relatives,
)
from finml_core.models.tasks.table_target import (
    encode_target,
)

MIN_ROWS = 30


@dataclass(frozen=True, eq=False)
class LabeledTable:
    """The rows that have an outcome, sorted by any date, before predictors are selected."""

    target: pd.Series
    predictors: pd.DataFrame
    groups: np.ndarray  # shared by the rows of an entity, and by duplicates
    row_labels: pd.Index
    origin: TableSource
    structure: TableStructure
    lineage: TableLineage
    problem: str
    excluded: dict[str, str]  # the reason, by column
    requested_columns: list[str] | None
    requested_texts: list[str] | None
    notes: list[str]

    def drop_target_relatives(self) -> LabeledTable:
        """Exclude the columns that share a formula with the target of their own row."""
        names = list(self.predictors.columns)
        reasons = list_target_relatives(self.lineage, str(self.target.name), names)
        if self.requested_columns is not None:
            if reasons:
                self.notes.append(
                    f"Kept {format_list(reasons)} as asked, though a step computed the target from "
                    "it, or it from the target: the scores will flatter."
                )
            return self
        return self.drop_predictors(reasons)

    def drop_predictors(self, reasons: dict[str, str]) -> LabeledTable:
        """Exclude the keys of ``reasons``."""
        predictors = self.predictors.drop(columns=list(reasons))
        return replace(self, predictors=predictors, excluded=self.excluded | reasons)

    def delay_predictors(self, rows: np.ndarray, current_names: list[str]) -> LabeledTable:
        """Take each row's predictors but ``current_names`` from ``rows``. -1 drops the row."""
        is_published = rows >= 0
        target, rows = self.target[is_published], rows[is_published]
        predictors = self.predictors.iloc[rows].set_axis(target.index)
        for name in predictors.columns.intersection(current_names):
            predictors[name] = self.predictors[name].array[is_published]
        return replace(
            self,
            target=target,
            predictors=predictors,
            groups=self.groups[is_published],
            row_labels=self.row_labels[is_published],
            # An unlabelled row's own predictors would forecast a later row's outcome.
            origin=TableSource(
                self.origin.table, self.origin.predictor_indices[rows], np.empty(0, int)
            ),
        )

    def encode_columns(
        self, initial_count: int, leak_check_count: int, previous_rows: np.ndarray | None
    ) -> tuple[pd.DataFrame, pd.Series, tuple[str, ...] | None]:
        """Return the features, the target and its classes, and extend ``notes``."""
        outcome, classes = encode_target(self.target, self.problem, initial_count, self.notes)
        requested = self.requested_columns
        texts = self.predictors[self._list_text_columns(initial_count)]
        inputs = select_usable_predictors(
            self.predictors.drop(columns=texts.columns),
            initial_count,
            self.excluded,
            is_requested=requested is not None,
        )
        # Text can copy the target only by being present for one class.
        presence = {str(name): np.where(texts[name].notna(), 1.0, np.nan) for name in texts}
        inputs = replace(inputs, table=inputs.table.assign(**presence))
        features = drop_target_copies(
            inputs, outcome, classes, leak_check_count, previous_rows, requested, self.notes
        ).table
        if names := [name for name in texts.columns if name in features]:
            features = features.assign(
                **{str(name): texts[name].astype(object).astype("str").array for name in names}
            )
            self.notes.append(
                f"Read as free text, and given TF-IDF features: {format_list(names)}."
            )
        if names := self.origin.list_peer_columns(features):
            self.notes.append(f"Each fold learns the medians or quantiles of {format_list(names)}.")
        return features, outcome, classes

    def make_source(self, features: pd.DataFrame) -> TableSource:
        """Record the text columns of ``features``. The others hold numbers or categories."""
        return replace(self.origin, text_columns=tuple(features.select_dtypes("str").columns))

    def _list_text_columns(self, initial_count: int) -> list[str]:
        if self.requested_texts is None:
            is_requested = self.requested_columns is not None
            columns = self.predictors.iloc[:initial_count].items()
            return [
                str(n) for n, cells in columns if is_free_text(cells, is_requested=is_requested)
            ]
        names = [name for name in self.requested_texts if name in self.predictors]
        if numeric := [name for name in names if self.predictors[name].dtype.kind != "O"]:
            raise InputError(f"text_columns has {format_list(numeric)}, which holds no text.")
        return names

"""The tab on the words and word pairs that count most."""

from collections.abc import Callable
from functools import partial
from itertools import batched

import streamlit as st

import finml_core as fm
from finml_app.analyses.models.trained import (
    defer_training,
    get_selected_fit,
    list_trainable_fits,
    render_skill_warning,
    select_fit,
    train_on_all_rows,
)
from finml_app.analyses.models.words.charts import plot_terms
from finml_app.columns import Column
from finml_app.formatting import escape_markdown
from finml_app.ui.controls import get_control_value, render_control
from finml_app.ui.page import Page
from finml_core.models.terms import TERM_COUNT

_PREFIX = "words."
_CHARTS_PER_ROW, _MAX_NAMED_OUTCOMES = 3, 4
_COLUMNS = {
    "outcome": Column("Towards"),
    "term": Column("Term"),
    "column": Column("Column"),
    "coefficient": Column("Coefficient"),
    "weight": Column("Weight"),
    "documents": Column("Documents", "integer"),
}


def make_tabs(
    page: Page, comparison: fm.ModelComparison
) -> dict[str, tuple[str, Callable[[], None]]]:
    """Make the tab if a model has a weight for each term, and add its download."""
    names = set(comparison.task.text_columns)
    fits = {
        key: fit
        for key, fit in list_trainable_fits(comparison).items()
        if fit.spec and fit.spec.text_function and names & set(fit.options.get("columns", names))
    }
    if not fits:
        return {}
    train = defer_training(comparison, get_selected_fit(fits))
    count = get_control_value(TERM_COUNT, prefix=_PREFIX)
    page.add_download("Words", lambda: fm.rank_terms(train(), n_terms=count).table, _COLUMNS)
    return {"words": ("Words", partial(_render_words, page, comparison, fits))}


def summarize_terms(ranking: fm.TermRanking) -> str:
    leaders = ranking.table.groupby(level="outcome", sort=False).head(1).index
    phrases = [
        f"**“{escape_markdown(term)}”** towards {escape_markdown(outcome)}"
        for outcome, term in leaders[:_MAX_NAMED_OUTCOMES]
    ]
    if not phrases:
        return "**No term has any weight** in this model."
    return (
        f"Of {ranking.vocabulary_size:,} words and word pairs, these count most: "
        f"{'; '.join(phrases)}. A weight is the coefficient per standard deviation of TF-IDF."
    )


def _render_words(page: Page, comparison: fm.ModelComparison, fits: dict[str, fm.ModelFit]) -> None:
    with page.make_control_row():
        fit, count = select_fit(fits), render_control(TERM_COUNT, prefix=_PREFIX)
    render_skill_warning(comparison, fit.key)
    trained = train_on_all_rows(page, comparison, fit)
    ranking = page.run("terms", fm.rank_terms, trained, n_terms=count)
    page.render_text(summarize_terms(ranking))
    outcomes = list(ranking.table.index.unique("outcome"))
    for batch in batched(enumerate(outcomes), _CHARTS_PER_ROW, strict=False):
        containers = st.columns(min(len(outcomes), _CHARTS_PER_ROW))
        for container, (index, outcome) in zip(containers, batch, strict=False):
            with container:
                page.render_chart(plot_terms, ranking, outcome, index)
    page.add_notes(ranking.notes)

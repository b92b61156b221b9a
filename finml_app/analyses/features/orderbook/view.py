"""The Features page's Order book tab, whose data is independent of the sidebar's."""

from dataclasses import replace
from functools import partial

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.features.columns import BOOK_COLUMNS
from finml_app.analyses.features.orderbook import charts, text
from finml_app.formatting import escape_markdown
from finml_app.runtime.runner import Runner
from finml_app.state.session import get_session_data
from finml_app.state.uploads import BookFiles
from finml_app.ui.controls import get_control_value, render_control, select_option
from finml_app.ui.page import Page
from finml_app.ui.uploads import render_uploader
from finml_core.features.orderbook.book import BAR_LENGTHS, IncompleteBookError, OrderBook
from finml_core.features.orderbook.measures import BOOK_FEATURES, LEVELS, WINDOW, book_features
from finml_core.features.orderbook.read import read_book
from finml_core.features.orderbook.significance import BookCheck, check_book
from finml_core.features.orderbook.simulate import IMPACT, SIGNAL, simulate_book
from finml_core.methods import ChoiceParameter, NumberParameter

_PREFIX = "book."
_SEED = NumberParameter("seed", "Simulated day", 0, 0, 99, help="Another draw with the same truth.")
_SIMULATION_PARAMETERS = (IMPACT, SIGNAL, _SEED)
_FILE_FORMAT_HELP = (
    "A LOBSTER message file with its order-book file. Or quotes with the columns time, bid, ask, "
    "bid_size and ask_size (bid_2 and so on for deeper levels), and trades with time, price, size "
    "and, if known, side."
)


def _read_pending_files(files: BookFiles, runner: Runner) -> None:
    """Read the pending files with the incomplete upload, then alone, then with the current book."""
    if (pending := files.pending) is None:
        return
    attempts = (
        [files.incomplete.with_files(pending).with_options(**pending.options)]
        if files.incomplete
        else []
    )
    attempts.append(pending)
    for upload in attempts:
        try:
            upload.read(runner, "book", read_book)
        except fm.InputError as error:
            is_incomplete = isinstance(error, IncompleteBookError)
            if is_incomplete and upload is pending:
                files.incomplete = pending
                attempts += [files.upload.with_files(pending)] if files.upload else []
            if not (is_incomplete and files.failure):
                # The traceback would keep the half-read file in memory.
                files.failure = upload, error.with_traceback(None)
            if isinstance(error, fm.AmbiguousError):
                files.failure = pending, error
                break
        else:
            files.upload = upload
            files.dismiss_failure()
            break
    files.pending = None


def render_order_book(page: Page) -> None:
    files = get_session_data().book
    _read_pending_files(files, Runner(page.status))
    with st.container():
        _render_upload_error(files)
    summary_container = st.container()
    with page.make_control_row():
        main_controls = st.container(horizontal=True, vertical_alignment="bottom", width="content")
        with page.make_options_popover():
            window = render_control(WINDOW, prefix=_PREFIX)
            book = _load_book(page, files)
        with st.popover("Your quotes and trades", icon=":material/upload:"):
            render_uploader("book_box", "One asset's files", files.submit_upload, width=420)
            st.caption(escape_markdown(_FILE_FORMAT_HELP), width=420)
            if files.upload:
                st.button("Close them, and show the simulated book", on_click=files.clear_upload)
    with main_controls:
        lengths = {bar: text.format_bar_length(bar) for bar in BAR_LENGTHS}
        bar = select_option(
            f"{_PREFIX}bar",
            "Bar length",
            lengths,
            page.compute_cached(book.suggest_bar_length),
            width=120,
        )
        levels = 1
        if book.levels > 1:
            depth_parameter = replace(LEVELS, high=min(book.levels, LEVELS.high))
            levels = render_control(depth_parameter, prefix=_PREFIX, width=140)
        features = page.run("quoted", book_features, book, bar=bar, levels=levels, window=window)
        labels = {key: row.label for key, row in BOOK_FEATURES.items() if key in features}
        key = select_option(f"{_PREFIX}feature", "Feature of the book", labels, width=220)

    check = page.run("book_check", check_book, book, bar=bar, levels=levels)
    summary_container.markdown(text.format_book_summary(book, check))
    if features[key].notna().any():
        page.render_chart(charts.plot_book_feature, book, features, key)
    else:
        st.info(f"{labels[key]} has no value on these bars. Use shorter bars or a shorter window.")
    source = (
        escape_markdown(files.upload.label) if files.upload else "Simulated, not the sidebar's data"
    )
    st.caption(f"{BOOK_FEATURES[key].summary} {source}: {book.describe()}.")
    _render_significance(page, check)
    page.add_notes(book.notes)


def add_book_download(page: Page) -> None:
    """Offer the book's features with the tab's settings, whether or not the tab is open."""
    upload, get_value = get_session_data().book.upload, partial(get_control_value, prefix=_PREFIX)
    uploaded_book = upload and upload.read(Runner(page.status), "book", read_book)
    simulation = {param.key: get_value(param) for param in _SIMULATION_PARAMETERS}
    bar = get_value(ChoiceParameter("bar", "", None, dict.fromkeys(BAR_LENGTHS, "")))
    levels, window = get_value(LEVELS), get_value(WINDOW)

    def make_table() -> pd.DataFrame:
        book = uploaded_book or simulate_book(**simulation)
        return book_features(
            book,
            bar=bar or book.suggest_bar_length(),
            levels=levels if levels <= book.levels else 1,
            window=window,
        )

    name = "Order book features" if upload else "Simulated order book features"
    page.add_download(name, make_table, BOOK_COLUMNS)


def _load_book(page: Page, files: BookFiles) -> OrderBook:
    if files.upload:
        return files.upload.read(page, "book", read_book)
    options = {param.key: render_control(param, prefix=_PREFIX) for param in _SIMULATION_PARAMETERS}
    return page.run("book", simulate_book, **options)


def _render_significance(page: Page, check: BookCheck) -> None:
    with st.container(border=True, gap="xsmall"):
        st.subheader("Is the book's evidence noise?", anchor=False)
        tests = {
            "impact": (text.summarize_price_impact, charts.plot_price_impact),
            "signal": (text.summarize_imbalance_signal, charts.plot_imbalance_signal),
        }
        for container, (name, (summarize, plot)) in zip(st.columns(2), tests.items(), strict=True):
            if summary := summarize(check):
                with container:
                    page.render_chart(plot, check, page.call_log.get_attribute(check, name))
                    page.render_text(summary.to_markdown())
        for note in check.notes:
            st.markdown(escape_markdown(note))


def _render_upload_error(files: BookFiles) -> None:
    if files.failure is None:
        return
    upload, error = files.failure
    ambiguity = error if isinstance(error, fm.AmbiguousError) else None
    if ambiguity or isinstance(error, IncompleteBookError):
        st.warning(
            escape_markdown(ambiguity.question if ambiguity else error), icon=":material/help:"
        )
    else:
        st.warning(
            f"{escape_markdown(error)} The book below is unchanged.", icon=":material/report:"
        )
    with st.container(horizontal=True):
        for label, options in ambiguity.answers.items() if ambiguity else ():
            answered = upload.with_answer(options)
            st.button(
                escape_markdown(label),
                type="primary",
                on_click=files.submit_upload,
                args=(answered,),
            )
        st.button("Dismiss", key="book_dismiss", on_click=files.dismiss_failure)

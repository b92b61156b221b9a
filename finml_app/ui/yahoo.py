"""The sidebar's form for Yahoo Finance tickers."""

import streamlit as st

import finml_core as fm
from finml_app.formatting import escape_markdown
from finml_app.runtime.runner import Runner
from finml_app.state.query_params import get_query_state
from finml_app.state.session import get_session_data
from finml_app.state.yahoo import YahooFormState, YahooRequest, YahooResult
from finml_core.data.readers.ticker_lists import TICKER_LISTS, parse_tickers
from finml_core.data.readers.yahoo import INTERVAL
from finml_core.formatting import describe_exclusions

_LIST_KEY, _TICKERS_KEY, _INTERVAL_KEY = "yahoo_list", "yahoo_text", "yahoo_interval"


def render_yahoo_form(runner: Runner) -> fm.Market | None:
    """Render the form, and return the last market fetched. Only Fetch or a link downloads."""
    form = get_session_data().yahoo
    linked_request = YahooRequest.from_values(get_query_state().values)
    if linked_request == form.url_request or form.pending_request:
        linked_request = None
    if linked_request:
        _fill_form(linked_request)
        if (
            form.result and form.result.request == linked_request
        ):  # a saved analysis brought its prices
            form.url_request, linked_request = linked_request, None
    _render_form(form)

    # The container is always created, so that later elements keep their index.
    with st.container():
        if request := form.pending_request or linked_request:
            _fetch_market(form, request)
        if form.error_message:
            suffix = " The data fetched before is still loaded." if form.result else ""
            st.warning(escape_markdown(form.error_message) + suffix)
        elif form.result:
            for failure in describe_exclusions(form.result.market.dropped):
                st.warning(escape_markdown(failure))

    if form.url_request:
        _add_request_to_url(form.url_request)
    if form.result is None:
        return None
    result = form.result
    runner.call_log.record_external_call(
        "fetched", result.request.to_call(), result.market, result.digest
    )
    return result.market


def _render_form(form: YahooFormState) -> None:
    def on_list_change() -> None:
        if key := st.session_state[_LIST_KEY]:
            _fill_form(YahooRequest(key, st.session_state[_INTERVAL_KEY]))

    def on_submit() -> None:
        try:
            request = YahooRequest(
                _encode_tickers(st.session_state[_TICKERS_KEY]), st.session_state[_INTERVAL_KEY]
            )
        except fm.InputError as error:
            form.error_message = str(error)
        else:
            form.pending_request = request
            _fill_form(request)

    st.selectbox(
        "Ready list",
        list(TICKER_LISTS),
        index=None,
        format_func=lambda key: TICKER_LISTS[key].label,
        placeholder="Choose a ready list",
        label_visibility="collapsed",
        key=_LIST_KEY,
        on_change=on_list_change,
        persist_state="session",
    )
    with st.form("yahoo_form", border=False):
        st.text_area(
            "Tickers",
            placeholder="or type tickers: AAPL, BRK.B, VOD.L, BTC-USD",
            height=68,
            label_visibility="collapsed",
            key=_TICKERS_KEY,
            persist_state="session",
        )
        st.selectbox(
            INTERVAL.label,
            list(INTERVAL.options),
            format_func=INTERVAL.options.__getitem__,
            label_visibility="collapsed",
            key=_INTERVAL_KEY,
            persist_state="session",
        )
        st.form_submit_button(
            "Fetch", icon=":material/cloud_download:", width="stretch", on_click=on_submit
        )


def _fetch_market(form: YahooFormState, request: YahooRequest) -> None:
    bar = st.progress(0.0, "Asking Yahoo…")

    def report_progress(progress: float) -> None:
        bar.progress(progress, "Asking Yahoo…")

    market, error_message = None, None
    try:
        with fm.watch(report_progress):
            market = request.to_call()()
    except fm.InputError as error:
        error_message = str(error)
    # Streamlit ends a superseded run at this call, before it can overwrite a newer fetch.
    bar.empty()

    form.error_message = error_message
    if market:
        if form.pending_request and form.result and request != form.result.request:
            get_query_state().reset_values()
        form.result = YahooResult(request, market)
    # The URL names the displayed data, so that a shared link shows the same data.
    form.pending_request, form.url_request = None, form.result.request if form.result else request


def _add_request_to_url(request: YahooRequest) -> None:
    interval = [] if request.interval == INTERVAL.default else [request.interval]
    for key, values in {"tickers": [request.tickers], "interval": interval}.items():
        get_query_state().set_value(key, values)
        get_query_state().add_to_url(key, values)


def _fill_form(request: YahooRequest) -> None:
    """Show a request in the widgets. A predefined list is expanded, so that it can be edited."""
    ticker_list = TICKER_LISTS.get(request.tickers)
    st.session_state[_LIST_KEY] = ticker_list.key if ticker_list else None
    st.session_state[_TICKERS_KEY] = ", ".join(
        ticker_list.symbols if ticker_list else request.tickers.split(",")
    )
    st.session_state[_INTERVAL_KEY] = request.interval


def _encode_tickers(text: str) -> str:
    """Return the key of the predefined list that ``text`` matches, or else its symbols."""
    symbols = tuple(parse_tickers(text))
    keys = (
        ticker_list.key for ticker_list in TICKER_LISTS.values() if ticker_list.symbols == symbols
    )
    return next(keys, ",".join(symbols))

"""The values of a session's controls, synchronized with the URL's query string.

Streamlit's own binding writes a choice's label to the URL, so rewording a label would break saved
links. These values are stored by key, and validated against the declared range.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import streamlit as st

import finml_core as fm

DEFAULT_DATA = "us_stocks"
ENTITY_KEY, DATE_KEY = "task.entity", "task.date"
YAHOO_KEYS = frozenset({"tickers", "interval"})
SHARED_KEYS = YAHOO_KEYS | {
    *("data", "start", "end", "assets", "frequency", "repair", "lag", "carry"),
    *("shape", "prepare", ENTITY_KEY, DATE_KEY),
    *("weights", "risk_free"),
}
"""Keys that apply to every page. All others are scoped to one page."""

type QueryValues = dict[str, list[str]]


def is_upload_key(data_key: str) -> bool:
    """Whether ``data_key`` is "upload", "upload-2" and so on: a user's files, present or not."""
    return re.fullmatch(r"upload(-[1-9]\d{0,3})?", data_key) is not None


def get_data_key(values: Mapping[str, list[str]]) -> str:
    """Return the data set that ``values`` name, or the default if they name no valid one."""
    key = next(iter(values.get("data", [])), DEFAULT_DATA)
    return key if key in {"yahoo", *fm.SAMPLES} or is_upload_key(key) else DEFAULT_DATA


@dataclass
class QueryState:
    """Each data set has its own values. Only the open tabs and the labs follow a switch."""

    values: QueryValues = field(default_factory=dict)  # non-default values, by scoped key
    page: str = ""
    changed_widget_key: str | None = None  # the widget that caused this run, or "" if several did
    next_page: str | None = None  # a pending page switch, which a callback cannot make
    other_values: dict[str, QueryValues] = field(default_factory=dict)  # by data set not in use
    widget_key_suffix: str = ""  # a report runs several tabs at once, which may share a control
    # The label and the shown value of this page's changed controls, by URL key.
    control_descriptions: dict[str, tuple[str, str]] = field(default_factory=dict)
    _rendered_params: dict[str, list[str] | None] = field(default_factory=dict)
    _url_params: QueryValues = field(default_factory=dict)
    _last_values: QueryValues = field(default_factory=dict)  # before this run's callbacks

    @property
    def data_key(self) -> str:
        return get_data_key(self.values)

    def get_scoped_key(self, key: str, page: str | None = None) -> str:
        """Return the key in ``values``, and the widget key, for the URL key ``key``."""
        return key if key in SHARED_KEYS else f"{page or self.page}.{key}"

    def read_url(self, page: str) -> None:
        """Start a run of ``page``. Load the URL if a link or the back button changed it."""
        url_params = {key: st.query_params.get_all(key) for key in st.query_params}
        is_same_page, self.page, self._rendered_params = page == self.page, page, {}
        self.control_descriptions, self.widget_key_suffix = {}, ""
        # A click can reach the server with a URL that ``write_url`` has since replaced, and the
        # menu clears the query string. Neither may change ``values``.
        is_navigation = self.values == self._last_values if is_same_page else bool(url_params)
        if is_navigation and url_params != self._url_params:
            self.switch_data(get_data_key(url_params))
            for key in self._get_page_params():
                del self.values[self.get_scoped_key(key)]
            self.values |= {self.get_scoped_key(key): value for key, value in url_params.items()}
        self._url_params, self._last_values = url_params, dict(self.values)

    def set_value(self, key: str, values: list[str]) -> None:
        """Set the value of the URL key ``key`` without a widget, as a button's callback does."""
        self.values[self.get_scoped_key(key)] = values

    def open_page(self, page: str, params: Mapping[str, list[str]] | None = None) -> None:
        """Switch to ``page`` at the start of the next run, with its URL keys set to ``params``."""
        self.values |= {self.get_scoped_key(key, page): v for key, v in (params or {}).items()}
        self.next_page = page

    def add_to_url(self, key: str, texts: list[str] | None) -> None:
        """Give ``key`` its validated value in the next ``write_url``. None or [] omits it."""
        self._rendered_params[key] = texts

    def write_url(self) -> None:
        """Replace the query string with this page's values, those of its closed tabs included."""
        self.changed_widget_key, self._last_values = None, dict(self.values)
        stored = {k: v for k, v in self._get_page_params().items() if k not in YAHOO_KEYS}
        rendered = self._rendered_params
        params = {key: texts for key, texts in (rendered | stored | rendered).items() if texts}
        if params != self._url_params:
            self._url_params = params
            st.query_params.from_dict(params)

    def switch_data(self, data_key: str) -> None:
        """Select the data set ``data_key``, with the values that it last had."""
        if data_key != self.data_key:
            common = {key: texts for key, texts in self.values.items() if _is_common_key(key)}
            self.other_values[self.data_key] = self.values
            restored = self.other_values.pop(data_key, {})
            self.values = {k: v for k, v in restored.items() if not _is_common_key(k)} | common
        self.values["data"] = [data_key]

    def reset_values(self) -> None:
        """Return the controls of the data set in use to their defaults."""
        self.values = {k: v for k, v in self.values.items() if k == "data" or _is_common_key(k)}

    def _get_page_params(self) -> QueryValues:
        """Return the values that apply to the current page, by URL key."""
        prefix = f"{self.page}."
        return {
            key: texts
            for name, texts in self.values.items()
            if self.get_scoped_key(key := name.removeprefix(prefix)) == name
        }


def _is_common_key(scoped_key: str) -> bool:
    page, _, key = scoped_key.partition(".")
    return page == "labs" or key == "tab"


def get_query_state() -> QueryState:
    return st.session_state.setdefault("query_state", QueryState())

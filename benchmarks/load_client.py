"""A headless client for Streamlit's WebSocket protocol. It renders nothing."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode, urljoin

import requests
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from streamlit.proto.WidgetStates_pb2 import WidgetState
from websockets.sync.client import ClientConnection, connect

TIMEOUT_SECONDS = 400
_OWNER_PATTERN = re.compile(rb"OWN(\d{4})ZQXJ")  # too long to occur at random in binary data


def make_private_ticker(owner: int, index: int) -> str:
    return f"OWN{owner:04}ZQXJ{index}"


def find_ticker_owners(data: bytes) -> set[int]:
    return set(map(int, _OWNER_PATTERN.findall(data)))


@dataclass
class Response:
    """The outcome of one interaction. Times are measured from the request."""

    first_chart_seconds: float | None = None
    complete_seconds: float = 0.0
    was_queued: bool = False  # whether a progress bar reported a queued job
    errors: list[str] = field(default_factory=list)
    button_ids: dict[str, str] = field(default_factory=dict)  # by label
    uploader_id: str = ""


class WebSocketClient:
    def __init__(self, url: str, socket: ClientConnection, http: requests.Session) -> None:
        self._url, self._socket, self._http = url, socket, http
        self._session_id = self._page = self._query = ""
        self.ticker_owners: set[int] = set()  # users whose tickers this client has received
        self.last_response = Response()

    def open_page(self, page: str, **query: Any) -> Response:
        self._page, self._query = "" if page == "overview" else page, urlencode(query, doseq=True)
        return self._rerun_script()

    def click_button(self, label: str) -> Response:
        """Click the first button whose text starts with ``label``."""
        for text, widget_id in self.last_response.button_ids.items():
            if text.startswith(label):
                return self._rerun_script(WidgetState(id=widget_id, trigger_value=True))
        raise LookupError(f"No button “{label}” among {list(self.last_response.button_ids)}")

    def upload_file(self, name: str, data: bytes) -> Response:
        """Upload to the sidebar as the front end does: request a URL, PUT the file, and rerun."""
        request = BackMsg()
        request.file_urls_request.request_id = name
        request.file_urls_request.session_id = self._session_id
        request.file_urls_request.file_names.append(name)
        url_message = next(
            message
            for message in self._send_request(request)
            if message.HasField("file_urls_response")
        )
        urls = url_message.file_urls_response.file_urls[0]
        self._http.put(
            urljoin(self._url, urls.upload_url),
            files={"file": (name, data, "text/csv")},
            headers={"X-Xsrftoken": str(self._http.cookies["_streamlit_xsrf"])},
            timeout=TIMEOUT_SECONDS,
        ).raise_for_status()
        state = WidgetState(id=self.last_response.uploader_id)
        state.file_uploader_state_value.uploaded_file_info.add(
            name=name, size=len(data), file_id=urls.file_id, file_urls=urls
        )
        return self._rerun_script(state)

    def _send_request(self, request: BackMsg) -> Iterator[ForwardMsg]:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        self._socket.send(request.SerializeToString())
        while (remaining_seconds := deadline - time.monotonic()) > 0:
            data = self._socket.recv(remaining_seconds, decode=False)
            self.ticker_owners |= find_ticker_owners(data)
            yield ForwardMsg.FromString(data)
        raise TimeoutError(f"The script did not finish within {TIMEOUT_SECONDS} s")

    def _rerun_script(self, *widgets: WidgetState) -> Response:
        request, response, start = BackMsg(), Response(), time.perf_counter()
        request.rerun_script.page_name = self._page
        request.rerun_script.query_string = self._query
        request.rerun_script.widget_states.widgets.extend(widgets)
        for message in self._send_request(request):
            response.complete_seconds = time.perf_counter() - start
            match message.WhichOneof("type"):
                case "new_session":
                    self._session_id = message.new_session.initialize.session_id or self._session_id
                case "page_info_changed":
                    self._query = message.page_info_changed.query_string
                case "page_not_found":
                    response.errors.append("No such page")
                case "delta":
                    _record_element(message.delta.new_element, response)
                case "script_finished":
                    if message.script_finished != ForwardMsg.FINISHED_EARLY_FOR_RERUN:
                        break
        self.last_response = response
        return response


def _record_element(element: Any, response: Response) -> None:
    match element.WhichOneof("type"):
        case "plotly_chart":
            response.first_chart_seconds = response.first_chart_seconds or response.complete_seconds
        case "progress":
            response.was_queued |= "in the queue" in element.progress.text
        case "button":
            response.button_ids[element.button.label] = element.button.id
        case "file_uploader" if element.file_uploader.label == "Open your own files":
            response.uploader_id = element.file_uploader.id
        case "exception":
            response.errors.append(f"Exception: {element.exception.message}")
        case "alert":
            alert = element.alert
            if alert.format == alert.ERROR or "queue is full" in alert.body:
                response.errors.append(alert.body)


@contextmanager
def connect_client(url: str) -> Iterator[WebSocketClient]:
    stream_url = f"{url.replace('http', 'ws', 1)}/_stcore/stream"
    with requests.Session() as http:
        http.trust_env = False  # no proxy for loopback
        http.get(f"{url}/_stcore/health", timeout=TIMEOUT_SECONDS)  # sets the XSRF cookie
        with connect(
            stream_url, proxy=None, max_size=None, open_timeout=TIMEOUT_SECONDS, ping_interval=None
        ) as socket:
            yield WebSocketClient(url, socket, http)

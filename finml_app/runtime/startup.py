"""Process-wide settings, which every launcher applies before it renders a page."""

import ctypes
import sys

import pyarrow as pa
from streamlit import config

# The launcher's warm-up thread may be importing the core. Entering by a submodule could deadlock.
import finml_core  # noqa: F401
from finml_core.data.limits import get_limits
from finml_core.threads import serialize_library_imports

_UPLOAD_LIMIT_OPTION, _UPLOAD_LIMIT_SOURCE = "server.maxUploadSize", "FINML_MAX_MB"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def configure_process() -> None:
    """Apply the settings. Repeated calls are harmless."""
    serialize_library_imports()
    _apply_upload_limit()
    _configure_allocators()


def _apply_upload_limit() -> None:
    """Set the limit that the server enforces to ``FINML_MAX_MB``, unless it is configured lower.

    ``st.set_option`` rejects server options, but the server reads this one on each request.
    """
    megabytes, source = get_limits().megabytes, config.get_where_defined(_UPLOAD_LIMIT_OPTION)
    is_configured = config.is_manually_set(_UPLOAD_LIMIT_OPTION) and source != _UPLOAD_LIMIT_SOURCE
    if not is_configured or config.get_option(_UPLOAD_LIMIT_OPTION) > megabytes:
        config.set_option(_UPLOAD_LIMIT_OPTION, megabytes, _UPLOAD_LIMIT_SOURCE)


def _configure_allocators() -> None:
    """Stop Arrow and glibc from reserving freed memory per thread: each rerun is a new thread.

    Without these settings, the mixed class of ``benchmarks.load`` peaks above 1.2 GB.
    """
    pa.set_memory_pool(pa.system_memory_pool())
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**22)
        libc.mallopt(_M_TRIM_THRESHOLD, 16 * 2**20)

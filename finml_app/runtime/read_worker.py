"""The child process of ``isolation``: pickled calls on stdin, pickled outcomes on stdout."""

import faulthandler
import os
import pickle
import signal
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

_NICENESS = 8
_PRELOAD_CSV = b"date,a\n" + b"".join(b"%d-01-31,1.5\n" % year for year in range(1980, 2020))


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Redirect descriptor 1, so that a library's output cannot corrupt the pickle stream.
    responses = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    _lower_priority()
    _preload_readers()
    with suppress(EOFError, OSError):  # the server closed the pipes
        _send_message(os.getpid(), responses)
        while True:
            _send_message(_run_call(*pickle.load(sys.stdin.buffer)), responses)
            faulthandler.cancel_dump_traceback_later()
    os._exit(0)


def _lower_priority() -> None:
    """Make this process the last to get the CPU and the first target of the OOM killer."""
    with suppress(OSError):
        if sys.platform != "win32":
            os.nice(max(_NICENESS - os.nice(0), 0))
        if sys.platform == "linux":
            Path("/proc/self/oom_score_adj").write_text("1000")


def _preload_readers() -> None:
    """Import the libraries that the readers load on first use."""
    import finml_core as fm

    with suppress(fm.InputError):
        fm.read_data(_PRELOAD_CSV)


def _send_message(message: Any, stream: IO[bytes]) -> None:
    pickle.dump(message, stream, pickle.HIGHEST_PROTOCOL)
    stream.flush()


def _run_call(call: Any, max_megabytes: int, timeout_seconds: float) -> tuple[str, Any]:
    """Return ("result", value), ("error", InputError), ("memory", None) or ("bug", traceback)."""
    from finml_core.errors import InputError

    os.environ["FINML_MAX_MB"] = str(max_megabytes)
    # Ends a hung call if the server was killed first. This watchdog does not need the GIL.
    faulthandler.dump_traceback_later(timeout_seconds + 10, exit=True)
    try:
        return "result", call()
    except InputError as error:
        return "error", error
    except MemoryError:
        return "memory", None
    except BaseException:  # a panic in a Rust extension is not an Exception
        return "bug", traceback.format_exc()


if __name__ == "__main__":
    main()

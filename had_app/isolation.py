"""Calling native code in a process of its own, where a crash or a hang costs nothing but that call."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import IO, Any, TypeVar

import psutil

from had_app.errors import UserError

Result = TypeVar("Result")
Report = Callable[[str], None]
"""Takes a line that says how far some long work has come."""

_BOOT = "import sys; sys.path[:] = sys.argv[1:]; from had_app.isolation import _serve; _serve()"
_to_parent: IO[bytes] | None = None


def isolated(
    function: Callable[..., Result], *args: Any, failure: str, patience: float, report: Report | None = None
) -> Result:
    """`function(*args)`. If it dies, or is silent for `patience` seconds, `failure` is the error's text.

    Arguments and result are pickled, and only ever pass between these two processes.
    """
    # With -P and no empty entry, a scene that is the current folder cannot supply a module.
    paths = [str(Path(__file__).parents[1]), *filter(None, sys.path)]
    pipes: dict[str, Any] = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.DEVNULL,
    }
    with subprocess.Popen([sys.executable, "-P", "-c", _BOOT, *paths], **pipes) as child:
        messages: SimpleQueue[tuple[str, Any]] = SimpleQueue()
        relay = Thread(target=_relay, args=(child, (os.getpid(), function, args), messages), daemon=True)
        relay.start()
        try:
            while (message := messages.get(timeout=patience))[0] == "progress":
                if report:
                    report(message[1])
        except Empty:
            message = "failed", f"no answer in {patience:.0f} s"
        finally:
            child.kill()
            relay.join()
    kind, value = message
    if kind == "result":
        return value
    raise UserError(value if kind == "refused" else failure.replace("{cause}", value))


def progress(text: str) -> None:
    """Inside an isolated call, report to the caller. That also renews its patience."""
    _send("progress", text)


def _relay(child: Any, call: object, messages: SimpleQueue[tuple[str, Any]]) -> None:
    try:
        with child.stdin:
            pickle.dump(call, child.stdin)
        while True:
            messages.put(pickle.load(child.stdout))
    except (EOFError, OSError, pickle.UnpicklingError):
        messages.put(("failed", f"the library crashed with status {child.wait()}"))


def _send(kind: str, value: object) -> None:
    if _to_parent is not None:
        _to_parent.write(pickle.dumps((kind, value)))
        _to_parent.flush()


def _serve() -> None:
    global _to_parent
    _to_parent = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Libraries print.
    caller, function, args = pickle.load(sys.stdin.buffer)
    Thread(target=_follow, args=(psutil.Process(caller),), daemon=True).start()
    try:
        _send("result", function(*args))
    except UserError as error:
        _send("refused", str(error))
    except Exception as error:
        _send("failed", repr(error))


def _follow(caller: psutil.Process) -> None:
    """End with the caller, even if that is killed."""
    caller.wait()
    os._exit(1)

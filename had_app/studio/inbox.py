"""The studio's own thread. The trainer's events and the clicks queue here, so the panels need no locks."""

import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

import viser

from had_app.errors import UserError
from had_app.threads import torch_threads

_SLOW_SECONDS = 0.6


class Inbox:
    def __init__(self, server: viser.ViserServer) -> None:
        self.redraws: list[Callable[[], None]] = []
        """Run after each burst of work, while a tab is open."""
        self.slow_redraws: list[Callable[[], None]] = []
        """Likewise, but only now and then, and not while the user is dragging something."""
        self.touched_at = 0.0
        self.stopping = False
        self._server = server
        self._jobs: list[Thread] = []
        self._queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._thread = Thread(target=self._work, name="had-studio", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._queue.put(None)
        self._thread.join()
        self.stopping = True
        for job in self._jobs:
            job.join()

    def post(self, work: Callable[..., None], *args: Any) -> None:
        self._queue.put(partial(work, *args))

    def in_background(self, work: Callable[[], None], failure: str) -> None:
        """For work that waits for the trainer or takes seconds."""

        def run() -> None:
            with torch_threads(1), telling(self._server, failure):
                work()

        self._jobs = [
            *filter(Thread.is_alive, self._jobs),
            Thread(target=run, name="had-studio-job", daemon=True),
        ]
        self._jobs[-1].start()

    def _work(self) -> None:
        slow_at = 0.0
        with torch_threads(1):
            while True:
                try:
                    if (work := self._queue.get(timeout=_SLOW_SECONDS)) is None:
                        return
                    with telling(self._server, "That did not work"):
                        work()
                except Empty:
                    pass
                if not self._queue.empty() or not self._server.get_clients():
                    continue
                due = time.monotonic() - max(slow_at, self.touched_at) >= _SLOW_SECONDS
                for redraw in self.redraws + (self.slow_redraws if due else []):
                    with telling(self._server, "The page could not be updated"):
                        redraw()
                self._server.flush()
                slow_at = time.monotonic() if due else slow_at


_told: dict[str, str] = {}


@contextmanager
def telling(server: viser.ViserServer, title: str) -> Iterator[None]:
    """Show an error in every tab, and carry on. A fault that repeats at each redraw is shown once."""
    try:
        yield
    except UserError as error:
        notify(server, title, str(error))
    except Exception as error:
        if _told.get(title) != repr(error):
            _told[title] = repr(error)
            traceback.print_exception(error)
            notify(server, title, f"{error!r}. Training goes on.")


def notify(server: viser.ViserServer, title: str, text: str) -> None:
    """Show plain text in every tab."""
    for client in server.get_clients().values():
        client.add_notification(title, text, auto_close_seconds=8)

"""The studio's own thread. Trainer events and clicks both queue here, so the panels need no locks."""

import traceback
from collections.abc import Callable, Coroutine
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any

import viser


class Inbox:
    def __init__(self, server: viser.ViserServer, when_drained: Callable[[], None]) -> None:
        """`when_drained` runs after each burst of work, so that slow redraws are done once."""
        self._server = server
        self._when_drained = when_drained
        self._queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._thread = Thread(target=self._work, name="had-studio", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._queue.put(None)
        self._thread.join()

    def post(self, work: Callable[..., None], *args: Any) -> None:
        self._queue.put(partial(work, *args))

    def callback(self, work: Callable[[Any], None]) -> Callable[[Any], Coroutine[Any, Any, None]]:
        """`work` as a viser callback. Only async callbacks are called in the order of their events."""

        async def forward(event: Any) -> None:
            self.post(work, event)

        return forward

    def _work(self) -> None:
        while (work := self._queue.get()) is not None:
            try:
                work()
                if self._queue.empty():
                    self._when_drained()
            except Exception as error:
                traceback.print_exception(error)
                notify(self._server, "The page could not be updated", repr(error))


def notify(server: viser.ViserServer, title: str, text: str) -> None:
    """Show plain text in every tab."""
    for client in server.get_clients().values():
        client.add_notification(title, text, auto_close_seconds=10)

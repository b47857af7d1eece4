"""A viser server that only the user's own tab can reach.

viser accepts a socket from any web page, and lets any client open a public tunnel. It has no setting for
either, so this module reaches into the pinned release; `tests/test_guard.py` shows that each rule holds.
"""

import contextlib
import io
import ipaddress
import secrets
import socket
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import viser
import websockets.asyncio.server
from viser import _messages
from viser.infra._async_message_buffer import AsyncMessageBuffer
from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response

from had_app.errors import UserError

Handler = Callable[[ServerConnection, Request], Response | None]


_push = AsyncMessageBuffer.push


def _push_despite_race(self: AsyncMessageBuffer, message: Any) -> None:
    """viser wakes its senders from our thread, and now and then one leaves the queue meanwhile. The message
    is stored by then, so only the waking has to be done again, on the senders' own thread."""
    try:
        _push(self, message)
    except RuntimeError as error:
        if "deque mutated" not in str(error):
            raise
        self.event_loop.call_soon_threadsafe(self.message_event.set)


AsyncMessageBuffer.push = _push_despite_race  # type: ignore[method-assign]


def check_address(host: str, port: int) -> None:
    """viser would wait for ever on an address that it cannot bind."""
    if not 0 <= port < 65000:
        raise UserError(f"--port {port} is out of range. Choose one from 1024 to 64999, or 0 for any.")
    try:
        socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, TypeError) as error:
        raise UserError(
            f"Cannot listen on --host {host} ({error}). Give an address of this computer."
        ) from error


def open_server(host: str, port: int, *, secret: bool = False) -> tuple[viser.ViserServer, str]:
    """The server and its URL. Beyond loopback it always has a secret."""
    # The page drops the query when it opens its socket, so the secret has to be part of the path.
    prefix = "" if _is_loopback(host) and not secret else f"/{secrets.token_urlsafe(18)}"
    serve = websockets.asyncio.server.serve

    def guarded_serve(*args: Any, process_request: Handler, **options: Any) -> Any:
        return serve(*args, process_request=_Guard(prefix, process_request), **options)

    # viser's banner would show a URL without the secret.
    with (
        mock.patch.object(websockets.asyncio.server, "serve", guarded_serve),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        server = viser.ViserServer(host, port, label="HAD Studio", verbose=False)
    server._websock_server.unregister_handler(_messages.ShareUrlRequest)
    name = {"": "localhost", "0.0.0.0": "localhost", "::": "localhost"}.get(host, host)
    return server, f"http://{f'[{name}]' if ':' in name else name}:{server.get_port()}{prefix}/"


def close_server(server: viser.ViserServer) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        server.stop()


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class _Guard:
    prefix: str
    serve: Handler

    def __call__(self, connection: ServerConnection, request: Request) -> Response | None:
        if not self._allows(request):
            return connection.respond(HTTPStatus.FORBIDDEN, "Open the address that had-studio printed.\n")
        if "?" in request.path:
            # A link could use the query to point the page at a stranger's server, which could then script it.
            redirect = connection.respond(HTTPStatus.FOUND, "")
            redirect.headers["Location"] = f"{self.prefix}/"
            return redirect
        request.path = request.path.removeprefix(self.prefix)
        response = self.serve(connection, request)
        if response is not None:
            response.headers["Content-Security-Policy"] = "frame-ancestors 'none'"
            response.headers["Referrer-Policy"] = "no-referrer"
        return response

    def _allows(self, request: Request) -> bool:
        try:
            (host,) = request.headers.get_all("Host")
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        # Any port passes as long as both headers agree, which keeps SSH forwarding working.
        if any(
            origin not in (f"http://{host}", f"https://{host}")
            for origin in request.headers.get_all("Origin")
        ):
            return False
        if self.prefix:
            return secrets.compare_digest(request.path.encode()[: len(self.prefix)], self.prefix.encode())
        # A foreign name that resolves to this computer is how a web page would get around the origin rule.
        return _is_loopback(name)

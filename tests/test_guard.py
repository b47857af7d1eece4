"""The server's rules, against our own server on loopback."""

import http.client
import socket
from unittest import mock
from urllib.parse import urlsplit

import pytest
import viser
from viser import _messages
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from had_app.serving import open_server


def serving(host):
    server, url = open_server(host, 0)
    yield server, urlsplit(url)
    server.stop()


@pytest.fixture(scope="module")
def local():
    yield from serving("127.0.0.1")


@pytest.fixture(scope="module")
def public():
    yield from serving("0.0.0.0")


def get(url, path="/", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", url.port, timeout=10)
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    response.read()
    return response


def socket_opens(url, host, origin, path="/"):
    """`host` only fills the Host header: the connection always goes to our server."""
    with socket.create_connection(("127.0.0.1", url.port)) as sock:
        try:
            with connect(
                f"ws://{host}{path}", sock=sock, origin=origin, subprotocols=[f"viser-v{viser.__version__}"]
            ):
                return True
        except InvalidStatus as error:
            assert error.response.status_code == 403
            return False


def test_our_own_page_is_served_and_cannot_be_framed(local):
    _, url = local
    response = get(url)
    assert url.hostname == "127.0.0.1" and response.status == 200
    assert response.getheader("Content-Security-Policy") == "frame-ancestors 'none'"
    assert socket_opens(url, url.netloc, f"http://{url.netloc}")


def test_a_forwarded_port_works(local):
    assert socket_opens(local[1], "localhost:9999", "http://localhost:9999")


@pytest.mark.parametrize("origin", ["http://evil.example", "http://127.0.0.1:1", "null"])
def test_other_pages_cannot_open_the_socket(local, origin):
    assert not socket_opens(local[1], local[1].netloc, origin)


@pytest.mark.parametrize("host", ["evil.example:8080", "127.0.0.1.evil.example"])
def test_a_foreign_name_for_this_computer_is_refused(local, host):
    assert get(local[1], Host=host).status == 403
    assert not socket_opens(local[1], host, f"http://{host}")


def test_a_link_cannot_point_the_page_at_another_server(local):
    response = get(local[1], "/?websocket=ws://evil.example")
    assert (response.status, response.getheader("Location")) == (302, "/")


def test_the_tunnel_cannot_be_requested(local):
    handlers = local[0]._websock_server._incoming_handlers
    assert _messages.ShareUrlDisconnect in handlers and _messages.ShareUrlRequest not in handlers


def test_another_host_needs_the_secret(public):
    _, url = public
    assert len(url.path) > 20 and get(url, url.path).status == 200
    assert get(url).status == get(url, url.path[:-3]).status == 403
    assert socket_opens(url, "lab:8080", "http://lab:8080", url.path.rstrip("/"))
    assert not socket_opens(url, "lab:8080", "http://lab:8080")
    assert not socket_opens(url, "lab:8080", "http://evil.example", url.path)


def test_a_sender_that_wakes_in_the_middle_of_a_push_loses_no_message(local):
    buffer = local[0]._websock_server.get_message_buffer()
    buffer.message_event.clear()
    waiters = buffer.message_event._waiters
    waiters.extend([mock.Mock(done=lambda: waiters.clear() or True)] * 2)
    local[0].gui.add_html("arrived")
    assert "arrived" in repr(buffer.message_from_id)

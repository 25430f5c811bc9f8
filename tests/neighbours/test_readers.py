"""Clients that do not read their answers, or that send more before they have them."""

import asyncio
import http.client
import json
import socket
from contextlib import ExitStack, suppress

import pytest
from websockets.sync.client import connect as open_websocket

from support.gateway import config_for, eventually, generation
from support.upstream import Reply
from tollway.gateway.limits import limiter
from tollway.gateway.resources.objects import Storage
from tollway.server.http import connection

MIB = 2**20
TEXT = "a" * 2 * MIB
HEALTH = b"GET /api/health HTTP/1.1\r\nhost: x\r\n\r\n"
UPGRADE = (
    "connection: upgrade\r\nupgrade: websocket\r\nsec-websocket-version: 13\r\n"
    "sec-websocket-key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
)


class Peer:
    """A raw connection, in which the kernel buffers little. `served` is the gateway's end."""

    def __init__(self, customer, ends, data):
        self.socket = socket.socket()
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        self.socket.settimeout(30)
        self.socket.connect(("127.0.0.1", int(customer.url.rpartition(":")[2])))
        address = self.socket.getsockname()
        self.served = eventually(lambda: next((end for end in list(ends) if end.client == address), None))
        self.served.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**16)
        self.socket.sendall(data)

    def status(self):
        """It takes nothing from the connection."""
        return int(self.socket.recv(12, socket.MSG_PEEK | socket.MSG_WAITALL)[9:])

    def response(self):
        response = http.client.HTTPResponse(self.socket)
        response.begin()
        return response

    def is_dropped(self):
        return self.served not in self.served.connections


@pytest.fixture
def connect():
    with ExitStack() as stack:

        def connect(customer, data):
            peer = Peer(customer, customer.deployment._server.server_state.connections, data)
            stack.enter_context(peer.socket)
            return peer

        yield connect


def request(customer, path, body=None, more=""):
    content = b"" if body is None else json.dumps(body).encode()
    lines = f"{'POST' if content else 'GET'} {path} HTTP/1.1\r\nhost: x\r\nx-api-key: {customer.key}\r\n"
    return f"{lines}content-length: {len(content)}\r\n{more}\r\n".encode() + content


def stored_message(customer):
    """The path of a large one."""
    messages = f"/v1/threads/{customer.http.post('/v1/threads', json={}).json()['id']}/messages"
    return f"{messages}/{customer.http.post(messages, json={'role': 'user', 'content': TEXT}).json()['id']}"


@pytest.mark.parametrize("size", [MIB // 2, 2 * MIB])
@pytest.mark.parametrize("then", ["waits", "asks to close", "half closes", "asks again"])
def test_a_client_that_never_reads_is_dropped_and_has_paid(
    gateway, upstream, connect, monkeypatch, size, then
):
    monkeypatch.setattr(connection, "UNREAD_TIMEOUT", 0.1)
    upstream.will(Reply("a" * size))
    more = "connection: close\r\n" if then == "asks to close" else ""
    asked = request(gateway, *generation("chat", max_tokens=None), more)
    peer = connect(gateway, asked + HEALTH * (then == "asks again"))
    assert peer.status() == 200
    if then == "half closes":
        with suppress(OSError):  # it has been dropped already
            peer.socket.shutdown(socket.SHUT_WR)
    eventually(peer.is_dropped)
    assert [(row["outcome"], row["cost"] != "0") for row in gateway.log()] == [("completed", True)]


def test_a_client_that_reads_slowly_is_kept(gateway, connect):
    peer = connect(gateway, request(gateway, stored_message(gateway)))

    async def check():
        peer.served._check_reading()

    with peer.response() as response:
        parts = []
        while not response.isclosed():
            asyncio.run_coroutine_threadsafe(check(), peer.served.loop).result()
            parts.append(response.read(MIB * 3 // 4))
    assert json.loads(b"".join(parts))["content"][0]["text"]["value"] == TEXT


@pytest.mark.parametrize("body", [None, {"metadata": {}}])
def test_unread_answers_stop_only_their_own_team_s_free_requests(gateway, connect, monkeypatch, body):
    monkeypatch.setattr(limiter, "MAX_UNREAD", 3 * MIB)
    path, other = stored_message(gateway), gateway.deployment.customer()
    eventually(lambda: gateway.http.get("/v1/models").status_code == 200)
    peers = [connect(gateway, request(gateway, path, body)) for _ in range(2)]
    assert [peer.status() for peer in peers] == [200, 200]
    refused = gateway.http.post(path, json={"metadata": {"changed": "yes"}})
    assert (refused.status_code, refused.json()["error"]["code"]) == (429, "too_many_bytes_in_flight")
    assert gateway.ask().status_code == other.http.get(stored_message(other)).status_code == 200
    peers[0].socket.close()
    eventually(lambda: gateway.http.get("/v1/models").status_code == 200)
    assert "changed" not in gateway.http.get(path).json()["metadata"]


def test_large_reads_that_come_together_are_bounded_too(gateway, connect, monkeypatch):
    path, read, begun = stored_message(gateway), Storage.read, []
    assert gateway.http.get("/v1/models").status_code == 200  # so the last answer has ended

    async def once_all_have_begun(storage, work):
        begun.append(work)
        while len(begun) < 4:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return await read(storage, work)

    monkeypatch.setattr(Storage, "read", once_all_have_begun)
    monkeypatch.setattr(limiter, "MAX_UNREAD", 3 * MIB)
    peers = [connect(gateway, request(gateway, path)) for _ in range(4)]
    assert sorted(peer.status() for peer in peers) == [200, 200, 429, 429]


def test_pipelined_requests_are_answered_up_to_a_limit(gateway, upstream, connect, gate):
    peer = connect(gateway, HEALTH * connection.MAX_PIPELINED + HEALTH[:-2] + b"connection: close\r\n\r\n")
    with peer.socket.makefile("rb") as answers:
        assert answers.read().count(b"HTTP/1.1 200") == connection.MAX_PIPELINED + 1
    upstream.will(Reply(gate=gate))
    peer = connect(gateway, request(gateway, *generation("chat")))
    eventually(lambda: upstream.requests)
    peer.socket.sendall(HEALTH * (connection.MAX_PIPELINED + 1))
    eventually(peer.is_dropped)


@pytest.mark.parametrize("more", ["", UPGRADE])
def test_a_stream_that_is_left_is_charged_whatever_was_sent_behind_it(serve, upstream, connect, caplog, more):
    customer = serve()
    upstream.will(Reply("a " * MIB, piece=MIB // 8, stall_after=16))
    peer = connect(customer, request(customer, *generation("chat", stream=True, max_tokens=None)))
    assert peer.status() == 200
    peer.socket.sendall(request(customer, "/v1/responses", more=more))
    eventually(lambda: peer.served.pipeline)
    peer.socket.close()
    assert [(row["outcome"], row["cost"] != "0") for row in eventually(customer.log)] == [("abandoned", True)]
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_a_websocket_s_unfinished_messages_count_as_bodies(deploy, upstream, connect):
    deployment = deploy(config_for(upstream, context_window=10**8) | {"server": {"body_memory_mb": 128}})
    greedy, other = deployment.customer(), deployment.customer()

    def opened(customer):
        address, key = customer.url.replace("http", "ws") + "/v1/responses", {"x-api-key": customer.key}
        return open_websocket(address, additional_headers=key, proxy=None)

    def ending(socket, text):
        socket.send(json.dumps({"type": "response.create", "model": "m", "input": text}))
        while (kind := json.loads(socket.recv(30))["type"]) not in ("response.completed", "error"):
            pass
        return kind

    with opened(greedy) as served:  # what has been served counts no more
        assert [ending(served, "a " * MIB) for _ in range(2)] == ["response.completed"] * 2
        peers = [connect(greedy, request(greedy, "/v1/responses", more=UPGRADE)) for _ in range(7)]
        frame = b"\x81\xff" + (16 * MIB).to_bytes(8) + bytes(4) + b" " * 15 * MIB
        for peer in peers:
            assert peer.status() == 101
            with suppress(ConnectionError):
                peer.socket.sendall(frame)
        eventually(lambda: sum(peer.served.transport.is_closing() for peer in peers) == 1)
        with opened(other) as socket:
            assert ending(socket, "a " * MIB) == "response.completed"

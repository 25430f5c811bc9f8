"""Slow, silent and large senders, on raw sockets."""

import asyncio
import http.client
import json
import socket
import time
from contextlib import ExitStack

import pytest

from support.gateway import config_for, eventually, generation
from tollway.gateway.limits import limiter
from tollway.server.http import body, connection

CHAT = "/v1/chat/completions"
MIB = 2**20


@pytest.fixture
def connect():
    with ExitStack() as stack:

        def connect(customer, data=b""):
            address = ("127.0.0.1", int(customer.url.rpartition(":")[2]))
            peer = stack.enter_context(socket.create_connection(address, timeout=30))
            peer.sendall(data)
            return peer

        yield connect


def head(customer, length, path=CHAT, more="expect: 100-continue\r\n"):
    lines = f"POST {path} HTTP/1.1\r\nhost: x\r\nx-api-key: {customer.key}\r\ncontent-length: {length}\r\n"
    return f"{lines}{more}\r\n".encode()


def is_invited(peer):
    """Whether the server asks for the body."""
    return peer.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 100"


def answer(peer):
    with http.client.HTTPResponse(peer) as response:
        response.begin()
        return response.status, json.load(response).get("error", {}).get("code")


def trickle_until_closed(peer):
    with pytest.raises(ConnectionError):
        eventually(lambda: peer.sendall(b"a"))


@pytest.mark.parametrize("data", [b"", b"\r\n", b"POST /v1/chat/completions HTTP/1.1\r\nhos"])
def test_a_connection_without_a_whole_head_is_closed(gateway, connect, monkeypatch, data):
    monkeypatch.setattr(connection, "HEAD_TIMEOUT", 0.1)
    assert connect(gateway, data).recv(1) == b""


def test_a_trickled_second_head_or_refused_body_is_cut_off(gateway, connect, monkeypatch):
    served = connect(gateway, b"GET /api/health HTTP/1.1\r\nhost: x\r\n\r\n")
    refused = connect(gateway, head(gateway, 2**30, more=""))
    assert (answer(served)[0], answer(refused)[0]) == (200, 413)
    monkeypatch.setattr(connection, "HEAD_TIMEOUT", 0.3)  # only now, or it might cut off a first head
    served.sendall(b"GET /api/health HTTP/1.1\r\nx: ")
    trickle_until_closed(served)
    trickle_until_closed(refused)


def test_a_head_without_end_is_refused(gateway, connect):
    start = b"GET /api/health HTTP/1.1\r\nx: "
    peer = connect(gateway, start.ljust(connection.MAX_HEAD + 1, b"a"))
    assert peer.recv(12) == b"HTTP/1.1 431"


def test_a_body_that_stops_or_trickles_is_refused_and_its_connection_closed(gateway, connect, monkeypatch):
    monkeypatch.setattr(body, "SILENCE_TIMEOUT", 0.2)
    peer = connect(gateway, head(gateway, 100) + b"{")
    assert answer(peer) == (408, "request_timeout")
    assert peer.recv(1) == b""
    trickle_until_closed(connect(gateway, head(gateway, MIB)))


def test_a_slow_upload_may_outlast_every_timeout(gateway, monkeypatch):
    monkeypatch.setattr(body, "SILENCE_TIMEOUT", 1)
    monkeypatch.setattr(connection, "HEAD_TIMEOUT", 1)

    def form():
        yield b'--b\r\nContent-Disposition: form-data; name="purpose"\r\n\r\nassistants\r\n'
        yield b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\n'
        for _ in range(60):
            time.sleep(0.02)
            yield b"a" * 2000
        yield b"\r\n--b--\r\n"

    headers = {"content-type": "multipart/form-data; boundary=b"}
    assert gateway.http.post("/v1/files", content=form(), headers=headers).json()["bytes"] == 120_000


def test_a_key_that_cannot_be_served_is_not_asked_for_a_large_body(gateway, connect):
    limited = gateway.deployment.customer("1", "--rpm", "1")
    assert limited.ask().status_code == 200
    for customer, code in (
        (gateway.deployment.customer("0"), "insufficient_quota"),
        (gateway.deployment.customer(key_options=("--budget", "0")), "insufficient_quota"),
        (limited, "rate_limit_exceeded"),
    ):
        peer = connect(customer, head(customer, 30 * MIB))
        assert not is_invited(peer)
        assert answer(peer) == (429, code)


def test_a_large_body_of_unstated_length_is_not_read_to_its_end(gateway):
    broke = gateway.deployment.customer("0")
    refused = broke.http.post(CHAT, content=iter([b"not JSON" * MIB]))
    assert refused.json()["error"]["code"] == "insufficient_quota"


def test_a_free_model_needs_no_credit_for_a_large_body(deploy, upstream):
    broke = deploy(config_for(upstream, price=None, context_window=10**8)).customer("0")
    assert broke.ask("chat", "a " * MIB).status_code == 200


def test_unfinished_bodies_fill_only_their_team_s_share(deploy, upstream, connect, monkeypatch):
    monkeypatch.setattr(limiter, "ROOM_TIMEOUT", 0.1)
    deployment = deploy(config_for(upstream, context_window=10**8))
    greedy, second, third, modest = (deployment.customer() for _ in range(4))
    first = connect(greedy, head(greedy, 59 * MIB))
    assert is_invited(first)
    assert answer(connect(greedy, head(greedy, 59 * MIB))) == (429, "too_many_bytes_in_flight")
    assert is_invited(connect(second, head(second, 59 * MIB)))
    assert answer(connect(third, head(third, 59 * MIB))) == (429, "too_many_bytes_in_flight")
    assert modest.ask("chat", "a " * MIB).status_code == 200

    monkeypatch.setattr(limiter, "ROOM_TIMEOUT", 30)
    waiting = connect(greedy, head(greedy, 59 * MIB))
    first.close()
    assert is_invited(waiting)


def test_a_body_of_unstated_length_is_bounded_too(deploy, upstream, connect):
    customer = deploy(config_for(upstream) | {"server": {"body_memory_mb": 128}}).customer()
    assert is_invited(connect(customer, head(customer, 64 * MIB)))
    refused = customer.http.post(CHAT, content=(b" " * MIB for _ in range(33)))
    assert refused.json()["error"]["code"] == "too_many_bytes_in_flight"
    assert customer.http.post(CHAT, json=generation("chat")[1]).status_code == 200


def test_teams_take_turns_with_heavy_bodies():
    async def main():
        shared, order = limiter.Limiter(0), []

        async def parse(team):
            async with limiter.Share(shared, team).turn("parse"):
                order.append(team)
                await asyncio.sleep(0)

        await asyncio.gather(*map(parse, [1, 1, 1, 2, 2]))
        return order

    assert asyncio.run(main()) == [1, 2, 1, 2, 1]

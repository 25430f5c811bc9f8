"""Responses over a WebSocket: each turn meets the checks of a POST, and the connection has its own limits."""

import json
import threading

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from support.gateway import config_for, eventually
from support.responses import STOCK, check_stream, result
from support.upstream import Call, Reply, Tokens
from tollway.gateway.resources.responses import memory
from tollway.server.http import connection, websocket
from tollway.server.http.websocket_protocol import MAX_MESSAGE

ENDINGS = ("response.completed", "response.incomplete", "response.failed", "error")


def opened(customer, path="/v1/responses", key=None):
    headers = {"authorization": f"Bearer {key or customer.key}"}
    return connect(customer.url.replace("http", "ws") + path, additional_headers=headers, proxy=None)


def send(socket, **fields):
    socket.send(json.dumps({"type": "response.create", "model": "m", "input": "Hello", **fields}))


def ending(socket):
    while (event := json.loads(socket.recv(30)))["type"] not in ENDINGS:
        pass
    return event


def turn(socket, **fields):
    send(socket, **fields)
    return ending(socket)


def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        socket.recv(30)
    return closed.value.rcvd.code


def refused_status(customer, **options):
    with pytest.raises(InvalidStatus) as refusal:
        opened(customer, **options)
    return refusal.value.response.status_code


def test_the_sdk_runs_a_tool_loop_that_is_charged_by_the_turn_and_never_stored(gateway, upstream):
    upstream.will(
        Reply("", calls=[Call("stock", {}, id="c1")], usage=Tokens(10, 5)), Reply(usage=Tokens(20, 5))
    )

    def ask(socket, **fields):
        socket.response.create(model="m", tools=[STOCK], store=False, **fields)
        received = []
        while not received or received[-1]["type"] not in ENDINGS:
            received.append(socket.recv().to_dict())
        check_stream(received)
        return received[-1]["response"]["id"]

    with gateway.openai.responses.connect() as socket:
        first = ask(socket, input="Check bin Quince.")
        second = ask(socket, input=[result("c1", "7")], previous_response_id=first)
    assert [message["role"] for message in upstream.body["messages"]] == ["user", "assistant", "tool"]
    costs = {f"resp_{row['inference_id']}": row["cost"] for row in gateway.log()}
    assert costs == {first: "0.00002", second: "0.00003"}
    with opened(gateway) as socket:
        assert turn(socket, previous_response_id=second)["error"]["code"] == "previous_response_not_found"


def test_a_turn_that_fails_evicts_what_it_continued(gateway):
    with opened(gateway) as socket:
        first = turn(socket)["response"]["id"]
        assert turn(socket, previous_response_id=first, input=[result("absent", "7")])["status"] == 400
        assert turn(socket, previous_response_id=first)["error"]["code"] == "previous_response_not_found"


def test_a_turn_may_only_prepare_and_lanes_take_turns(gateway, upstream):
    with opened(gateway) as socket:
        ready = turn(socket, generate=False, input="Base")["response"]
        assert (ready["output"], upstream.requests) == ([], [])
        for lane in "ab":
            send(socket, stream_id=lane, previous_response_id=ready["id"], input=lane)
        assert [ending(socket)["stream_id"] for _ in "ab"] == ["a", "b"]
    assert [message["content"] for message in upstream.body["messages"]] == ["Base", "b"]


def test_a_conversation_without_room_is_forgotten(gateway, monkeypatch):
    monkeypatch.setattr(memory, "MAX_TEAM_BYTES", 1000)
    with opened(gateway) as one, opened(gateway) as other:
        kept, lost = (turn(socket, input="a" * 500)["response"]["id"] for socket in (one, other))
        assert turn(other, previous_response_id=lost)["error"]["code"] == "previous_response_not_found"
        assert turn(one, previous_response_id=kept)["type"] == "response.completed"


def test_a_bad_message_gets_an_error_and_the_connection_lives_on(gateway):
    with opened(gateway) as socket:
        for message in ("{", "[]", b"\xff", '{"type": "response.steer"}'):
            socket.send(message)
            assert ending(socket)["status"] == 400
        for fields in (
            {"background": True},
            {"stream_id": 5},
            {"input": 5},
            {"type": "x", "input": "a" * 70_000},
        ):
            assert turn(socket, **fields)["error"]["param"] == next(iter(fields))
        assert turn(socket)["type"] == "response.completed"


def test_the_key_is_checked_at_the_start_and_for_each_turn(gateway):
    assert refused_status(gateway, key="sk-wrong") == 401
    assert refused_status(gateway, path="/v1/chat/completions") == 404
    with opened(gateway) as socket:
        assert turn(socket)["type"] == "response.completed"
        gateway.deployment.run("keys", "revoke", gateway.key)
        assert turn(socket)["status"] == 401
        assert close_code(socket) == websocket.POLICY_VIOLATION


def test_the_teams_limit_counts_turns(gateway):
    with opened(gateway.deployment.customer("1", "--rpm", "1")) as socket:
        turn(socket)
        refusal = turn(socket)
    assert refusal["status"] == 429
    assert int(refusal["headers"]["retry-after"]) > 0


def test_a_client_that_leaves_frees_its_hold(gateway, upstream, gate):
    upstream.will(Reply("A long answer", gate=gate, gate_after=2))
    with opened(gateway) as socket:
        send(socket)
        socket.recv(30)
    gate.set()
    eventually(gateway.log)
    assert gateway.account()["held"] == "0"


def test_a_team_has_a_limit_of_connections(gateway, monkeypatch):
    monkeypatch.setattr(websocket, "MAX_TEAM_CONNECTIONS", 1)
    with opened(gateway), opened(gateway.deployment.customer()):
        assert refused_status(gateway) == 426


def test_messages_are_bounded_in_size_and_number(gateway, upstream, gate):
    with opened(gateway) as socket, pytest.raises(ConnectionClosed):
        turn(socket, input="a" * MAX_MESSAGE)
    upstream.will(Reply(gate=gate))
    with opened(gateway) as socket:
        send(socket)
        eventually(lambda: upstream.requests)
        for _ in range(websocket.MAX_WAITING + 1):
            send(socket)
        assert close_code(socket) == websocket.POLICY_VIOLATION


def test_a_connection_ends_when_idle_or_old_but_not_by_the_limit_on_heads(gateway, monkeypatch):
    monkeypatch.setattr(connection, "HEAD_TIMEOUT", 0.3)
    monkeypatch.setattr(websocket, "IDLE_TIMEOUT", 0.6)
    with opened(gateway) as socket:
        assert close_code(socket) == websocket.NORMAL
    monkeypatch.setattr(websocket, "LIFETIME", 0.1)
    with opened(gateway) as socket:
        assert ending(socket)["error"]["code"] == "websocket_connection_limit_reached"


def test_a_shutdown_lets_the_running_turn_finish(launch, upstream, gate):
    customer = launch(config_for(upstream)).customer()
    upstream.will(Reply(gate=gate))
    with opened(customer) as busy, opened(customer) as idle:
        send(busy)
        eventually(lambda: upstream.requests)
        stopping = threading.Thread(target=customer.deployment.stop)
        stopping.start()
        assert close_code(idle) == websocket.RESTART
        gate.set()
        assert ending(busy)["type"] == "response.completed"
        assert close_code(busy) == websocket.RESTART
        stopping.join()
    assert [row["outcome"] for row in customer.log()] == ["completed"]

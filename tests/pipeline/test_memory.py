"""A large prompt is freed soon after its request ends, though the server collects cycles seldom."""

import gc
import weakref

import pytest

from support.gateway import eventually
from support.upstream import Reply
from tollway.gateway.limits import heap
from tollway.gateway.limits.limiter import Share
from tollway.gateway.tasks.chat.plan import Plan


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("status", [400, 500])
def test_a_refusal_leaves_no_large_prompt_behind(serve, upstream, monkeypatch, stream, status):
    customer, made, make = serve(context_window=10**8), [], Plan.__init__
    monkeypatch.setattr(
        Plan,
        "__init__",
        lambda plan, *given, **more: made.append(weakref.ref(plan)) or make(plan, *given, **more),
    )
    monkeypatch.setattr(heap, "TIDY_AFTER", 2**20)
    upstream.default = Reply(status=status)
    gc.disable()
    try:
        assert customer.ask("chat", "word " * 2**18, stream=stream).status_code in (400, 503)
        assert made
        eventually(lambda: not any(plan() for plan in made))
    finally:
        gc.enable()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("dialect", ["chat", "messages", "responses"])
def test_an_answered_request_is_freed_without_a_collection(serve, monkeypatch, dialect, stream):
    customer, made, make = serve(context_window=10**8), [], Share.__init__
    monkeypatch.setattr(
        Share,
        "__init__",
        lambda share, *given, **more: made.append(weakref.ref(share)) or make(share, *given, **more),
    )
    gc.disable()
    try:
        assert customer.ask(dialect, "word " * 2**17, stream=stream).status_code == 200
        assert made
        eventually(lambda: not any(share() for share in made), timeout=10)
    finally:
        gc.enable()

"""Calls the gateway through Cohere's SDK, which by itself validates no whole answer and skips bad events."""

import itertools

import cohere
import httpx

from .gateway import PROMPT


def client(customer, key=None):
    transport = httpx.Client(verify=False, timeout=120)
    customer.deployment.clients.append(transport)
    return cohere.ClientV2(key or customer.key, base_url=customer.url, max_retries=0, httpx_client=transport)


def chat(customer, stream=False, **fields):
    """An answer, validated by the SDK's types. A stream is folded into the same shape."""
    fields = {"model": "m", "messages": PROMPT, **fields}
    sdk = client(customer)
    answer = _fold(list(sdk.chat_stream(**fields))) if stream else sdk.chat(**fields).dict()
    return cohere.V2ChatResponse.model_validate(answer)


def _fold(events):
    start, *steps, end = events
    assert (start.type, end.type) == ("message-start", "message-end")
    content, calls, plan, logprobs = [], [], "", []
    for before, step in itertools.pairwise([start, *steps]):
        kind, _, phase = step.type.rpartition("-")
        if kind == "tool-plan":
            plan += step.delta.message.tool_plan
            continue
        if phase != "start":
            assert before.type in (f"{kind}-start", f"{kind}-delta")
        if step.type == "content-start":
            content.append(step.delta.message.content.dict())
        elif step.type == "content-delta":
            for name, text in step.delta.message.content.dict().items():
                content[-1][name] = content[-1].get(name, "") + text
            logprobs += [step.logprobs] if step.logprobs else []
        elif step.type == "tool-call-start":
            calls.append(step.delta.message.tool_calls.dict())
        elif step.type == "tool-call-delta":
            calls[-1]["function"]["arguments"] += step.delta.message.tool_calls.function.arguments
        assert step.index == len(content if kind == "content" else calls) - 1
    assert sum(step.type.endswith("-end") for step in steps) == len(content) + len(calls)
    message = {"content": content, "tool_plan": plan, "tool_calls": calls}
    message = {"role": "assistant"} | {name: value for name, value in message.items() if value}
    return {"id": start.id, "message": message, "logprobs": logprobs or None, **end.delta.dict()}

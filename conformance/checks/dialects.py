"""What each dialect must accept and refuse."""

from ..check import check
from ..document import Json
from ..exchange import value_at
from ..routes import reported_usage
from ..samples import PROMPT
from ..target import Target
from ..verdicts import Skip


@check("dialects.answer", "Every inference route answers a tiny request, whole, and reports its usage.")
def answer_with_usage(target: Target) -> None:
    for answer in target.wholes:
        with target.apart():
            answer.expect_status(200)
            answer.expect(answer.is_audio or not answer.streamed, "a stream came though none was asked for")
            answer.expect(reported_usage(answer).has_input, "the usage counts no input")


@check("dialects.chat-reasoning", "Chat with `reasoning_effort: none` is answered without thinking.")
def reasoning_off(target: Target) -> None:
    answer = target.ask("chat", reasoning_effort="none").expect_status(200)
    for path in ("choices.0.message.reasoning_content", "usage.completion_tokens_details.reasoning_tokens"):
        answer.expect(not value_at(answer.json, path), f"`{path}` shows that the model thought")


@check("dialects.messages-max-tokens", "Messages refuses a request without `max_tokens`.")
def max_tokens_required(target: Target) -> None:
    # With no prompt that it can read, a server that lacks the rule still cannot generate without a limit.
    body = {"model": target.model.id, "messages": 0}
    if "max_tokens" in target.call("POST", "/v1/messages", body).expect_status(400).message:
        return
    if "uncapped" not in target.options.allow:
        raise Skip("needs --allow uncapped: a request that also had no prompt was refused for that alone")
    turn = {"messages": [{"role": "user", "content": PROMPT}]}
    target.call("POST", "/v1/messages", body | turn).expect_status(400)


@check("dialects.messages-thinking", "Messages returns no thinking unless the request sets `thinking`.")
def thinking_hidden(target: Target) -> None:
    answer = target.ask("messages", "Is 91 a prime number?").expect_status(200)
    kinds = [value_at(block, "type") for block in answer.field("content", list)]
    answer.expect(not any("thinking" in str(kind) for kind in kinds), f"the content's blocks are {kinds}")


@check("dialects.messages-chat-style", "Messages accepts the roles `system` and `tool`, and `tool_calls`.")
def chat_style_messages(target: Target) -> None:
    messages: list[object] = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": PROMPT}]
    fields: Json = {}
    if target.model.takes_tools:
        call = {"id": "call_1", "type": "function", "function": {"name": "greet", "arguments": "{}"}}
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "call_1", "content": "hello"},
        ]
        fields = {"tools": [{"name": "greet", "input_schema": {"type": "object", "properties": {}}}]}
    target.ask("messages", messages=messages, **fields).expect_status(200)


@check("dialects.responses-hints", "Responses accepts `client_metadata`, `prompt_cache_key` and `include`.")
def hints_accepted(target: Target) -> None:
    hints: Json = {
        "client_metadata": {"a": "b"},
        "prompt_cache_key": "a",
        "include": ["reasoning.encrypted_content"],
    }
    target.ask("responses", store=False, **hints).expect_status(200)


@check("dialects.hosted-tools", "A hosted tool gets a 400, or is named in `X-Omitted-Tools`.", "full")
def hosted_tools(target: Target) -> None:
    absent = {"type": "code_interpreter", "container": "cntr_absent"}  # refused even where code can run
    answer = target.ask("responses", tools=[absent]).expect_status(400)
    answer.expect(
        "code_interpreter" in answer.field("error.message", str), "the message does not name the tool"
    )
    if not target.model.takes_tools or any(tool.get("type") == "web_search" for tool in target.tools):
        return
    schema = {"type": "object", "properties": {}}
    tools: Json = {
        "responses": [{"type": "web_search"}, {"type": "function", "name": "greet", "parameters": schema}],
        "messages": [
            {"type": "web_search_20250305", "name": "web_search"},
            {"name": "greet", "input_schema": schema},
        ],
    }
    for route, offered in tools.items():
        answer = target.ask(route, tools=offered).expect_status(200)
        answer.expect("web_search" in answer.header("X-Omitted-Tools"), "the header does not name the tool")

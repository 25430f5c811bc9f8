"""A conversation in each dialect, held as its official SDK's users would hold it."""

import base64
import json

from . import cohere
from .chat import PARAMETERS, STOCK, Heard, complete

LIMIT = 4000
BUDGET = 2048


class Caller:
    """`say` and `report` add to the history; `listen` sends it, and adds the answer as the SDK gave it."""

    def __init__(self, customer, model, stream, *, tools=False, thinking=False):
        self.customer, self.model, self.stream = customer, model, stream
        self.tools, self.thinking = tools, thinking
        self.history = []

    def options(self, tools, thinking):
        return (tools if self.tools else {}) | (thinking if self.thinking else {})


class Chat(Caller):
    stop, called = "stop", "tool_calls"

    def say(self, text, png=None):
        images = [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{png}"}}] if png else []
        self.history.append({"role": "user", "content": [{"type": "text", "text": text}, *images]})

    def report(self, results):
        self.history += [{"role": "tool", "tool_call_id": id, "content": text} for id, text in results]

    def listen(self):
        options = self.options({"tools": [STOCK]}, {"reasoning_effort": "low"})
        answer = complete(
            self.customer, self.stream, model=self.model, messages=self.history, max_tokens=LIMIT, **options
        )
        [choice], usage = answer.choices, answer.usage
        self.history.append(choice.message)
        calls = choice.message.tool_calls or []
        return Heard(
            choice.message.content or "",
            getattr(choice.message, "reasoning_content", ""),
            [(call.function.name, json.loads(call.function.arguments)) for call in calls],
            [call.id for call in calls],
            choice.finish_reason,
            (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens),
        )


class Responses(Caller):
    stop = called = "completed"

    def say(self, text, png=None):
        image = {"type": "input_image", "image_url": f"data:image/png;base64,{png}", "detail": "auto"}
        self.history.append(
            {"role": "user", "content": [{"type": "input_text", "text": text}, *[image] * bool(png)]}
        )

    def report(self, results):
        self.history += [
            {"type": "function_call_output", "call_id": id, "output": text} for id, text in results
        ]

    def listen(self):
        fields = {"model": self.model, "input": self.history, "max_output_tokens": LIMIT} | self.options(
            {"tools": [{"type": "function", **STOCK["function"]}]},
            {"reasoning": {"effort": "low", "summary": "auto"}, "include": ["reasoning.encrypted_content"]},
        )
        if self.stream:
            with self.customer.openai.responses.stream(**fields) as events:
                deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
                answer = events.get_final_response()
            assert "".join(deltas) == answer.output_text
        else:
            answer = self.customer.openai.responses.create(**fields)
        self.history += answer.output
        calls = [item for item in answer.output if item.type == "function_call"]
        thoughts = [item.content or item.summary for item in answer.output if item.type == "reasoning"]
        usage = answer.usage
        return Heard(
            answer.output_text,
            "".join(part.text for parts in thoughts for part in parts),
            [(call.name, json.loads(call.arguments)) for call in calls],
            [call.call_id for call in calls],
            answer.status,
            (usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens),
        )


class Messages(Caller):
    stop, called = "end_turn", "tool_use"

    def say(self, text, png=None):
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png}}
        self.history.append(
            {"role": "user", "content": [{"type": "text", "text": text}, *[image] * bool(png)]}
        )

    def report(self, results):
        blocks = [{"type": "tool_result", "tool_use_id": id, "content": text} for id, text in results]
        self.history.append({"role": "user", "content": blocks})

    def listen(self):
        fields = {"model": self.model, "messages": self.history, "max_tokens": LIMIT} | self.options(
            {"tools": [{"name": "stock", "input_schema": PARAMETERS}]},
            {"thinking": {"type": "enabled", "budget_tokens": BUDGET}},
        )
        if self.stream:
            with self.customer.anthropic.messages.stream(**fields) as events:
                answer = events.get_final_message()
        else:
            answer = self.customer.anthropic.messages.create(**fields)
        self.history.append({"role": "assistant", "content": answer.content})
        calls = [block for block in answer.content if block.type == "tool_use"]
        usage = answer.usage
        return Heard(
            "".join(block.text for block in answer.content if block.type == "text"),
            "".join(block.thinking for block in answer.content if block.type == "thinking"),
            [(call.name, call.input) for call in calls],
            [call.id for call in calls],
            answer.stop_reason,
            (
                usage.input_tokens + usage.cache_read_input_tokens,
                usage.cache_read_input_tokens,
                usage.output_tokens,
            ),
        )


class Gemini(Caller):
    stop = called = "STOP"

    def say(self, text, png=None):
        images = [{"inline_data": {"mime_type": "image/png", "data": base64.b64decode(png)}}] if png else []
        self.history.append({"role": "user", "parts": [{"text": text}, *images]})

    def report(self, results):
        responses = [{"id": id, "name": "stock", "response": {"output": text}} for id, text in results]
        self.history.append({"role": "user", "parts": [{"function_response": each} for each in responses]})

    def listen(self):
        config = {"max_output_tokens": LIMIT} | self.options(
            {"tools": [{"function_declarations": [{"name": "stock", "parameters_json_schema": PARAMETERS}]}]},
            {"thinking_config": {"include_thoughts": True, "thinking_budget": BUDGET}},
        )
        fields = {"model": self.model, "contents": self.history, "config": config}
        with self._client() as client:
            models = client.models
            chunks = (
                list(models.generate_content_stream(**fields))
                if self.stream
                else [models.generate_content(**fields)]
            )
        # The SDK's own chats keep each chunk as a turn.
        self.history += [chunk.candidates[0].content for chunk in chunks if chunk.parts]
        parts = [part for chunk in chunks for part in chunk.parts or ()]
        calls = [part.function_call for part in parts if part.function_call]
        usage = chunks[-1].usage_metadata
        return Heard(
            "".join(part.text or "" for part in parts if not part.thought),
            "".join(part.text or "" for part in parts if part.thought),
            [(call.name, call.args) for call in calls],
            [call.id for call in calls],
            chunks[-1].candidates[0].finish_reason,
            (
                usage.prompt_token_count,
                usage.cached_content_token_count or 0,
                usage.candidates_token_count + (usage.thoughts_token_count or 0),
            ),
        )

    def _client(self):
        import ssl

        from google import genai

        # Plain HTTP uses no certificates, and loading them is most of the time that a client takes to start.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        options = {
            "base_url": self.customer.url,
            "client_args": {"verify": context},
            "async_client_args": {"verify": context, "ssl": context},
        }
        return genai.Client(api_key=self.customer.key, vertexai=False, http_options=options)


class Cohere(Chat):
    stop, called = "COMPLETE", "TOOL_CALL"

    def listen(self):
        options = self.options({"tools": [STOCK]}, {"thinking": {"type": "enabled", "token_budget": BUDGET}})
        answer = cohere.chat(
            self.customer, self.stream, model=self.model, messages=self.history, max_tokens=LIMIT, **options
        )
        self.history.append(answer.message)
        content, calls, usage = answer.message.content or [], answer.message.tool_calls or [], answer.usage
        return Heard(
            "".join(block.text for block in content if block.type == "text"),
            "".join(block.thinking for block in content if block.type == "thinking"),
            [(call.function.name, json.loads(call.function.arguments)) for call in calls],
            [call.id for call in calls],
            answer.finish_reason,
            (usage.billed_units.input_tokens, usage.cached_tokens, usage.billed_units.output_tokens),
        )


CALLERS = {"chat": Chat, "responses": Responses, "messages": Messages, "gemini": Gemini, "cohere": Cohere}

"""A chat request on its way to OpenAI or Azure, and the answer on its way back."""

from dataclasses import replace
from functools import partial

from ...conversation import Fragment, Json, Message, Request, Usage, Verbatim
from ..content import effort_for
from ..fields import pruned, without
from ..native import NativeCodec, as_written
from ..provider_ids import is_stored_voice, not_given
from ..usage import with_calls, without_costs
from .caller_request import FIELDS
from .upstream import ChatUpstream
from .upstream_request import write_format, write_message, write_tool, write_tools

# The contract takes these for other engines. OpenAI has none of them.
_FOREIGN = frozenset(
    {
        "cache_control",
        "reasoning_content",
        "reasoning",
        "reasoning_details",
        "extra_content",
        "images",
        "index",
    }
)
_OWN_FIELDS = without(FIELDS, _FOREIGN)
_OWN_FIELDS_BUT_BREAKPOINTS = without(_OWN_FIELDS, {"prompt_cache_breakpoint"})
_SAMPLING = ("temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty", "logit_bias")
_TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call")


class NativeChat(NativeCodec, ChatUpstream):
    """Writes one request, or reads one answer."""

    _has_searched = False
    _filter_results: object = None

    def write(self, request: Request) -> Json:
        quirks, abilities = self.target.quirks, self.target.abilities
        if is_stored_voice((request.source.get("audio") or {}).get("voice")):
            raise not_given("audio.voice")
        messages = [each if _is_openais(each) else replace(each) for each in request.messages]
        if any(each.wire is None for each in messages):
            self.name_lost(FIELDS, "messages")
        written = as_written(messages, partial(write_message, quirks=quirks))
        body = {**request.source, "model": self.target.model, "messages": list(map(self._message, written))}
        # The operator's account would keep the completion. `metadata` is for that, and for the gateway's log.
        self.leave_out(body, "store", "metadata")
        for name in ("max_tokens", "max_completion_tokens", "prompt_cache_key", "prompt_cache_options"):
            body.pop(name, None)
        if request.max_tokens is not None:
            body[quirks.output_limit_field] = request.max_tokens
        self.leave_out(body, *(name for name in _SAMPLING if name not in request.sampling))
        effort = effort_for(request.thinking, quirks.efforts) if request.thinking else None
        if effort != body.get("reasoning_effort"):
            self.leave_out(body, "reasoning_effort")
            body |= {"reasoning_effort": effort} if effort else {}
        if (form := request.output_format) and not form.name:
            body["response_format"] = write_format(form)
        self._write_tools(body)
        options = body.pop("stream_options", None) or {}
        if not request.stream:
            self.name_lost(FIELDS, "stream_options")
        if request.stream:
            body |= {"stream": True, "stream_options": options | {"include_usage": True}}
        elif body.get("stream"):
            del body["stream"]
        gone: list[str] = []
        takes_breakpoints = quirks.cache_breakpoints or abilities is None
        fields = _OWN_FIELDS if takes_breakpoints else _OWN_FIELDS_BUT_BREAKPOINTS
        body = pruned(body, fields, _is_foreign, gone)
        request.notes.drop(*(path for path in gone if "breakpoint" not in path))  # the route names those
        return body

    def _message(self, message: Json) -> Json:
        if audio := message.get("audio"):
            return message | {"audio": {"id": self.ids.checked(audio.get("id"), "messages.audio.id")}}
        return message

    def _write_tools(self, body: Json) -> None:
        request, added = self.request, self.added_tools()
        if added is None or (added and body.get("functions")) or not request.tools:
            if not request.tools:
                self.leave_out(body, *_TOOL_FIELDS)  # OpenAI refuses the others without tools
            for name in _TOOL_FIELDS:
                body.pop(name, None)
            body |= write_tools(request, self.target.quirks) if request.tools else {}
            return
        if added:
            body["tools"] = [
                *(body.get("tools") or ()),
                *(write_tool(tool, self.target.quirks) for tool in added),
            ]
        if not self.keeps_choice:
            body.pop("tool_choice", None)
            body |= write_tools(request, self.target.quirks) | {"tools": body.get("tools")}

    def read_whole(self, body: Json) -> list[Fragment]:
        self._note(body, "message")
        fragments = self._with_search(super().read_whole(body))
        return [*fragments, Verbatim(_without_account(body), is_ending=True, is_whole=True)]

    def read_event(self, data: Json) -> list[Fragment]:
        if "prompt_filter_results" in data and not data.get("choices"):
            # Azure opens with this. It goes on the next chunk, since most programs read `choices[0]` of each.
            self._filter_results = data["prompt_filter_results"]
            return []
        if self._filter_results is not None:
            data["prompt_filter_results"], self._filter_results = self._filter_results, None
        has_audio = self._note(data, "delta")
        fragments = self._with_search(super().read_event(data))
        choices = data.get("choices")
        is_ending = any(each.get("finish_reason") for each in choices) if choices else bool(data.get("usage"))
        fragments.append(Verbatim(_without_account(data), is_ending, has_audio))
        return fragments

    def _note(self, body: Json, field: str) -> bool:
        """Signs the id of the audio, and says whether there is any."""
        has_audio = False
        for choice in body.get("choices") or ():
            message = choice.get(field) or {}
            self._has_searched |= bool(message.get("annotations"))
            for call in message.get("tool_calls") or ():
                if function := call.get("function"):
                    function.setdefault("arguments", "")  # which the contract promises
            if function := message.get("function_call"):
                function.setdefault("arguments", "")
            if audio := message.get("audio"):
                has_audio = True
                if audio.get("id"):
                    audio["id"] = self.ids.signed(audio["id"])
        return has_audio

    def _with_search(self, fragments: list[Fragment]) -> list[Fragment]:
        """Its citations show a search by a model whose id does not tell."""
        if not (self._has_searched or self.request.hosted_tools):
            return fragments
        return [
            with_calls(each, {"web_search": 1}) if isinstance(each, Usage) else each for each in fragments
        ]


def _without_account(body: Json) -> Json:
    """A reseller that is configured as OpenAI names its host, and what the operator pays."""
    body.pop("provider", None)
    if usage := body.get("usage"):
        body["usage"] = without_costs(usage)
    return body


def _is_foreign(path: str) -> bool:
    name = path.rpartition(".")[2]
    return name in _FOREIGN or name == "prompt_cache_breakpoint"


def _is_openais(message: Message) -> bool:
    """Whether OpenAI takes it as it stands. The contract also takes stored files, and other shapes."""
    if not message.wire:
        return True
    [written] = message.wire
    content, calls = written.get("content"), written.get("tool_calls")
    if isinstance(content, list):
        takes = (
            ("text", "image_url", "input_audio", "file") if message.role == "user" else ("text", "refusal")
        )
        if not content or any(part["type"] not in takes or _needs_gateway(part) for part in content):
            return False
    elif content is None and not (calls or written.get("function_call") or written.get("audio")):
        return False
    return calls != [] and all(map(_is_openais_call, calls or ()))


def _needs_gateway(part: Json) -> bool:
    if part["type"] != "file":
        return False
    file = part["file"]
    return bool(file.get("file_id")) or not (file.get("filename") and file["file_data"].startswith("data:"))


def _is_openais_call(call: Json) -> bool:
    if call.get("type") == "function":
        return isinstance(call["function"].get("arguments"), str)
    return call.get("type") == "custom"

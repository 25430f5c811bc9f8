"""A Gemini request on its way to the Gemini API or Vertex AI, and the answer on its way back."""

import re
from dataclasses import replace
from typing import Any

from ...conversation import Fragment, Json, Request, Verbatim
from ..codec import ModelAbilities, Target
from ..native import NativeCodec, own_turns
from ..provider_ids import is_stored_voice, not_given
from .caller_request import FIELDS, SAMPLING_FIELDS
from .files import file_id_at
from .spelling import fields
from .upstream import GeminiUpstream
from .upstream_answer import AnswerReader
from .upstream_request import NO_SIGNATURE, check_public, write_tools
from .upstream_settings import write_settings

_EMPTY: tuple[Json, ...] = ({}, {"text": ""}, {"text": "", "thought": True})
_BILLS_ONE_SEARCH = re.compile(r"gemini-[12]\b")


class NativeGemini(NativeCodec, GeminiUpstream):
    """Writes one request, or reads one answer.

    An object that is checked goes in one spelling, or Google might read the one that the check did not.
    """

    def __init__(self, target: Target, request: Request) -> None:
        super().__init__(target, request)
        bills_each_query = not _BILLS_ONE_SEARCH.search(target.model)
        self._reader = AnswerReader(target.issuer, is_native=True, bills_each_query=bills_each_query)
        self._has_ended = False

    def write(self, request: Request) -> Json:
        body = fields(request.source)
        body.pop("model", None)
        if self.target.quirks.counts_whole_request:  # only Vertex AI has these
            self.leave_out(body, "labels")
        if kept := own_turns(request.messages):
            turns, added = kept
            turns += self._write_prompt(added)["contents"] if added else ()
        else:
            self.name_lost(FIELDS, "contents", "systemInstruction", "system_instruction")
            body.pop("systemInstruction", None)
            body |= self._write_prompt(request.messages)
            turns = body["contents"]
        first, *later = map(self._turn, _with_calls_joined(turns))
        # An empty text opens a conversation that has only instructions, and a call must follow a user's turn.
        first = first if first["parts"] else {"role": "user", "parts": [{"text": ""}]}
        body["contents"] = [first, *(turn for turn in later if turn["parts"])]
        self._write_tools(body)
        config = self._settings(fields(body.get("generationConfig")))
        return body | {"generationConfig": config} if config else body

    def _turn(self, turn: Json) -> Json:
        # Google ends a stream with an empty text, which it does not take back.
        parts = [part for part in map(self._part, turn["parts"]) if part not in _EMPTY]
        abilities = self.target.abilities
        if (
            abilities
            and abilities.efforts
            and (call := next((p for p in parts if "functionCall" in p), None))
        ):
            call.setdefault("thoughtSignature", NO_SIGNATURE)
        return turn | {"parts": parts}

    def _part(self, given: Json) -> Json:
        part = fields(given)
        if own := self.unseal(token := part.pop("thoughtSignature", None), "signature"):
            part["thoughtSignature"] = own["signature"]
        elif token and ("functionCall" in part or self._abilities.signs_turns):
            part["thoughtSignature"] = NO_SIGNATURE
        if "fileData" in part:
            part["fileData"] = fields(part["fileData"])
            check_public(uri := part["fileData"]["fileUri"])
            if file_id := file_id_at(uri):
                del part["fileData"]
                stored = self.stored_file(file_id)
                part["inlineData"] = {"mimeType": stored.media_type, "data": stored.data}
        for name in ("functionCall", "functionResponse"):
            if name in part and "id" in part[name] and not self.target.quirks.call_ids:
                part[name] = {field: value for field, value in part[name].items() if field != "id"}
        if inner := part.get("functionResponse", {}).get("parts"):
            part["functionResponse"] = part["functionResponse"] | {"parts": list(map(self._part, inner))}
        return part

    def _write_tools(self, body: Json) -> None:
        request, added = self.request, self.added_tools()
        keeps_functions = added is not None
        offered = [
            {
                name: value
                for name, value in fields(tool).items()
                if (keeps_functions if name == "functionDeclarations" else self.offers(name))
            }
            for tool in body.get("tools") or ()
        ]
        written = (
            write_tools(replace(request, tools=request.tools if added is None else added))
            if added != []
            else {}
        )
        if offered or written:
            body["tools"] = [*filter(None, offered), *written.get("tools", ())]
        calling = fields(fields(body.get("toolConfig")).get("functionCallingConfig"))
        if calling.pop("streamFunctionCallArguments", None):  # its callers take a whole call too
            request.notes.drop("toolConfig.functionCallingConfig.streamFunctionCallArguments")
            body["toolConfig"] = fields(body["toolConfig"]) | {"functionCallingConfig": calling}
        if not (self.keeps_choice and keeps_functions):
            config = {
                name: value
                for name, value in fields(body.pop("toolConfig", None)).items()
                if name != "functionCallingConfig"
            }
            if config := config | write_tools(request).get("toolConfig", {}):
                body["toolConfig"] = config

    def _settings(self, config: Json) -> Json:
        """A caller knows the model by the operator's name for it, and may ask for what it refuses."""
        request, abilities = self.request, self.target.abilities
        for name in ("speechConfig", "responseFormat"):
            _refuse_stored_objects(config.get(name), f"generationConfig.{name}")
        if request.max_tokens:
            config["maxOutputTokens"] = request.max_tokens
        for name in ("frequency_penalty", "presence_penalty"):  # most models refuse one, even of 0
            if config.get(SAMPLING_FIELDS[name]) == 0:
                del config[SAMPLING_FIELDS[name]]
        thinking = fields(config.get("thinkingConfig"))
        if thinking and (request.thinking is None or (abilities and not _is_taken(thinking, abilities))):
            fitted = write_settings(request, abilities).get("thinkingConfig") if abilities else None
            if request.thinking or any(thinking.values()):
                request.notes.drop("generationConfig.thinkingConfig")
                del config["thinkingConfig"]
                config |= {"thinkingConfig": fitted} if fitted else {}
        return config

    def read_whole(self, body: Json) -> list[Fragment]:
        return [*self._read(body), Verbatim(body, is_ending=True, is_whole=True)]

    def read_event(self, data: Json) -> list[Fragment]:
        fragments, candidates = self._read(data), data.get("candidates") or ()
        is_ending = "blockReason" in (data.get("promptFeedback") or ()) or any(
            each.get("finishReason") for each in candidates
        )
        self._has_ended |= is_ending
        fragments.append(
            Verbatim(data, is_ending or (self._has_ended and (self.request.n == 1 or not candidates)))
        )
        return fragments

    def _read(self, data: Json) -> list[Fragment]:
        fragments = self._reader.read_event(data)
        for candidate in data.get("candidates") or ():
            for part in (candidate.get("content") or {}).get("parts") or ():
                if signature := part.get("thoughtSignature"):
                    # Where it stands, for a caller that goes on in another dialect or by another route.
                    place = (
                        {"call": 0}
                        if "functionCall" in part
                        else {"picture": True}
                        if "inlineData" in part
                        else {}
                    )
                    part["thoughtSignature"] = self.seal({"signature": signature, **place})
        return fragments


def _refuse_stored_objects(value: Any, param: str) -> None:
    """A stored voice, or a bucket that Google would write to as the operator."""
    for each in value if isinstance(value, list) else [value]:
        # In both spellings, since these go as they were written.
        for name, inner in each.items() if isinstance(each, dict) else ():
            if (name in ("gcsUri", "gcs_uri") and inner) or (name == "voice" and is_stored_voice(inner)):
                raise not_given(f"{param}.{name}")
            if name != "text":  # that has the caller's schema
                _refuse_stored_objects(inner, f"{param}.{name[:40]}")


def _with_calls_joined(turns: list[Json]) -> list[Json]:
    """An SDK's history has a turn for each chunk, but results must follow one turn with all their calls."""
    joined: list[Json] = []
    has_calls = False
    for turn in turns:
        if has_calls and turn.get("role") == "model":
            joined[-1] = joined[-1] | {"parts": joined[-1]["parts"] + turn["parts"]}
        else:
            joined.append(turn)
            has_calls = any(part.get("functionCall") or part.get("function_call") for part in turn["parts"])
    return joined


def _is_taken(thinking: Json, abilities: ModelAbilities) -> bool:
    budget, level = thinking.get("thinkingBudget"), (thinking.get("thinkingLevel") or "").lower()
    if level not in ("", "thinking_level_unspecified"):
        return level in abilities.efforts
    if abilities.budgets is None:
        return bool(abilities.efforts)  # a model that takes levels takes any budget
    least, most = abilities.budgets
    return budget in (None, -1) or least <= budget <= most or (budget == 0 and bool(abilities.thinking_off))

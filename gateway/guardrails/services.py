"""The guardrails that ask someone: Presidio, a service with LiteLLM's generic API, or a moderation model."""

import re
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import aclosing, suppress
from itertools import starmap
from typing import Any

import httpx
import orjson

from ..config.guardrails import GuardrailConfig, Side
from ..conversation import Json
from ..errors import BadRequest, Refusal
from ..identity.credentials import Secret
from ..upstreams.transport.connections import Connections, trusting
from ..upstreams.transport.failures import MALFORMED, NETWORK_FAILURES
from ..upstreams.transport.proxies import choose_proxy
from .detector import CLEAN, Detector, Failed, Rejected, Subject, Verdict
from .spans import Span, merged
from .texts import Item

ANSWER_ALLOWANCE = 4 * 2**20  # bytes by which an answer may pass twice the size of its question
MAX_REASON = 500
LISTS_AGAIN = 600  # seconds


class _Service(Detector):
    """A detector behind HTTP."""

    path: str
    _connections: Connections | None = None

    def __init__(self, name: str, config: GuardrailConfig) -> None:
        super().__init__(name, config)
        where, url = f"guardrails.{name}", httpx.URL(config.url or "")
        self._url = url.copy_with(path=url.path.rstrip("/").removesuffix(self.path) + self.path)
        self._proxy = choose_proxy(where, config.proxy, str(url))
        self._context = trusting(f"{where}.ca_file", config.ca_file) if config.ca_file else None
        has_key = config.api_key_env or config.api_key_file
        self._key = Secret(f"{where}.api_key", config.api_key_env, config.api_key_file) if has_key else None

    async def ask(self, subject: Subject, body: Json) -> Any:
        payload = await subject.share.run_if_heavy(orjson.dumps, body, float)  # the config's are decimals
        headers = {"content-type": "application/json", "user-agent": "tollway", **self.config.headers}
        headers |= {"x-api-key": self._key.value()} if self._key else {}
        self._connections = self._connections or Connections(self._proxy, self._context, self.config.timeout)
        request = httpx.Request("POST", self._url, headers=headers, content=payload)
        async with aclosing(await self._connections.handle_async_request(request)) as reply:
            if not reply.is_success:
                status = reply.status_code
                raise Failed(f"it answered {status}", is_inputs_doing=status in (400, 413, 422))
            answer = bytearray()
            async for chunk in reply.aiter_raw():
                answer += chunk
                if len(answer) > 2 * len(payload) + ANSWER_ALLOWANCE:
                    raise Failed("its answer was too large", is_inputs_doing=True)
        return await subject.share.run_if_heavy(orjson.loads, answer)

    async def close(self) -> None:
        if connections := self._connections:
            self._connections = None
            await connections.aclose()


class Presidio(_Service):
    """Texts are never joined, since neighbours would change what is found, and so the prompt's prefix."""

    path, batch, batch_size, piece = "/analyze", 64, 8000, 8000
    _lists_at = 0.0  # when to try a list of texts again

    async def judge(self, subject: Subject, items: Mapping[Item, str], side: Side) -> list[Verdict]:
        texts = [item.content for item in items if any(map(str.isalnum, item.content))]
        verdicts = dict(zip(texts, await self._verdicts(subject, texts), strict=True))
        return [verdicts.get(item.content, CLEAN) for item in items]

    async def _verdicts(self, subject: Subject, texts: list[str]) -> list[Verdict]:
        """Releases from before 2026 fail on a list."""
        if as_list := len(texts) > 1 and time.monotonic() >= self._lists_at:
            with suppress(Failed, *NETWORK_FAILURES, *MALFORMED):
                return list(starmap(_entities, zip(texts, await self._analyze(subject, texts), strict=True)))
        verdicts = [_entities(text, await self._analyze(subject, text)) for text in texts]
        if as_list:
            self._lists_at = time.monotonic() + LISTS_AGAIN
        return verdicts

    async def _analyze(self, subject: Subject, text: str | list[str]) -> Any:
        config = self.config
        body = {**config.params, "text": text, "language": config.language}
        body |= {"score_threshold": config.score_threshold}
        return await self.ask(subject, body | ({"entities": config.entities} if config.entities else {}))


def _entities(text: str, found: Any) -> Verdict:
    if not isinstance(found, list):
        raise TypeError
    spans = [Span(int(each["start"]), int(each["end"]), _label(each["entity_type"])) for each in found]
    if not all(0 <= span.start <= span.end <= len(text) for span in spans):
        raise ValueError
    return Verdict(merged(spans)) if spans else CLEAN


def _label(entity: str) -> str:
    return re.sub(r"^[^A-Z]+|[^A-Z0-9_]", "", entity.upper())[:40] or "VALUE"


class GenericApi(_Service):
    """LiteLLM's generic guardrail API. The service decides whether to block or to rewrite."""

    path, finds_spans = "/beta/litellm_basic_guardrail_api", False
    reads_seams = False  # what it wrote for one could not be shared out between the parts

    def reads(self, subject: Subject) -> Collection[str]:
        return ("text", "image", "call", "tool")

    def context(self, subject: Subject) -> str:
        return repr((subject.model and subject.model.id, _request_data(subject)))

    async def judge(self, subject: Subject, items: Mapping[Item, str], side: Side) -> list[Verdict]:
        texts = [item for item in items if item.kind == "text"]
        # A tool's result has no call here to belong to, which a service's own types may demand.
        rows = [{"role": items[each].replace("tool", "user"), "content": each.content} for each in texts]
        others = {
            "images": [item.content for item in items if item.kind == "image"],
            "tools": [orjson.loads(item.content) for item in items if item.kind == "tool"],
            "tool_calls": [orjson.loads(item.content) for item in items if item.kind == "call"],
        }
        call_id = subject.ticket.trace.inference_id if subject.ticket else None
        body: Json = {
            "input_type": "request" if side == "input" else "response",
            "litellm_call_id": call_id,
            "litellm_trace_id": call_id and call_id.partition(".")[0],
            "texts": [item.content for item in texts],
            "structured_messages": rows if rows and side == "input" else None,
            **{name: value or None for name, value in others.items()},
            "model": subject.model and subject.model.id,
            "request_data": _request_data(subject),
            "additional_provider_specific_params": self.config.params,
        }
        answer = await self.ask(subject, body)
        if answer["action"] == "BLOCKED":
            raise Rejected(str(answer.get("blocked_reason") or "")[:MAX_REASON])
        if answer["action"] not in ("NONE", "GUARDRAIL_INTERVENED"):
            raise ValueError
        verdicts = dict(zip(texts, _rewritten(body, answer), strict=True))
        changed = {name for name, sent in others.items() if sent and answer.get(name) not in (None, [], sent)}
        if "images" in changed or (changed and all(each.rewritten is None for each in verdicts.values())):
            raise Rejected(f"it would change the {min(changed)}, and only texts can be changed")
        return [verdicts.get(item, CLEAN) for item in items]


def _rewritten(body: Json, answer: Json) -> list[Verdict]:
    sent, given = body["texts"], answer.get("texts") or body["texts"]
    if given == sent and body["structured_messages"] and (rows := answer.get("structured_messages")):
        given = [row["content"] for row in rows]
    if not isinstance(given, list) or len(given) != len(sent) or not all(isinstance(t, str) for t in given):
        raise Failed("its texts do not match those that it was sent", is_inputs_doing=True)
    holdback = answer.get("stream_holdback_chars") or [0]
    held = holdback[0] if isinstance(holdback, list) and isinstance(holdback[0], int) else 0
    return [
        Verdict(rewritten=None if new == old else new, holdback=max(0, held))
        for old, new in zip(sent, given, strict=True)
    ]


def _request_data(subject: Subject) -> dict[str, str]:
    key = subject.key
    known = {
        "alias": key.name,
        "user_id": key.owner_id,
        "user_email": key.owner,
        "team_id": key.team.id,
        "team_alias": key.team.name,
        "end_user_id": subject.ticket and subject.ticket.labels[0],
    }
    return {f"user_api_key_{name}": str(value) for name, value in known.items() if value}


class Moderation(Detector):
    """A model of the catalog. It reads pictures if its config lists `vision`."""

    batch, piece, finds_spans = 32, 4000, False
    sees = False

    def reads(self, subject: Subject) -> Collection[str]:
        return ("text", "image") if self.sees else ("text",)

    async def judge(self, subject: Subject, items: Mapping[Item, str], side: Side) -> Sequence[Verdict]:
        try:
            results = await subject.moderate(self.config.model or "", list(items))
        except Refusal as refusal:
            is_inputs_doing = isinstance(refusal, BadRequest) or refusal.code == "unreadable_verdict"
            raise Failed(f"its model gave {refusal.code}", is_inputs_doing=is_inputs_doing) from None
        if names := self.config.categories:
            return [Verdict(is_flagged=any(each["categories"][name] for name in names)) for each in results]
        return [Verdict(is_flagged=each["flagged"]) for each in results]

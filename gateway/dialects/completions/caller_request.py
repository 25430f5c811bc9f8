"""Reads a caller's completions body as a Request."""

from typing import Any, cast

from ....generated import models as wire
from ...conversation import Json, Original, RawPrompts, Request
from ...errors import BadRequest
from ..content import set_fields
from ..fields import table

MAX_CHOICES = 2048
MAX_COPIED = 2**22  # characters, by which a request's work or its answer may outgrow its body
_TOO_MUCH = f"come to more than {MAX_COPIED} characters; split the request"

FIELDS = table(
    "model prompt suffix max_tokens n best_of echo logprobs stream stop temperature top_p top_k seed "
    "frequency_penalty presence_penalty logit_bias",
    stream_options=table("include_usage"),
)


def read_prompts(body: wire.CompletionRequest) -> RawPrompts:
    given: Any = body["prompt"] or ""
    prompts = given if isinstance(given, list) and isinstance(given[0], str | list) else [given]
    is_text = isinstance(prompts[0], str)
    n = int(body.get("n") or 1)
    best_of = int(body.get("best_of") or n)
    only_echo = body.get("max_tokens") == 0
    if best_of < n:
        raise BadRequest("best_of must be at least n", param="best_of")
    if best_of > n and body.get("stream"):
        raise BadRequest("best_of above n cannot be streamed", param="best_of")
    if len(prompts) * best_of > MAX_CHOICES:
        raise BadRequest(f"the prompts times n, or best_of, must be at most {MAX_CHOICES}", param="n")
    if only_echo and not body.get("echo"):
        raise BadRequest("max_tokens must be at least 1, unless echo is true", param="max_tokens")
    suffix = body.get("suffix") or ""
    if len(suffix) * (len(prompts) - 1) > MAX_COPIED:
        raise BadRequest(f"the copies of suffix, one for each prompt, {_TOO_MUCH}", param="suffix")
    if body.get("echo") and sum(map(len, prompts)) * (n - 1) > MAX_COPIED:
        raise BadRequest(f"the copies that echo makes, one for each choice, {_TOO_MUCH}", param="echo")
    return RawPrompts(
        prompts if is_text else [list(map(int, ids)) for ids in prompts],  # JSON Schema lets 5.0 pass
        n,
        best_of,
        suffix,
        # Plain text we echo ourselves, which works on every engine.
        echo=bool(body.get("echo")) and (only_echo or not is_text or body.get("logprobs") is not None),
        only_echo=only_echo,
    )


def read_request(body: wire.CompletionRequest, raw: RawPrompts) -> Request:
    stop, logprobs = body.get("stop") or [], body.get("logprobs")
    sampling = set_fields(body, "temperature", "top_p", "frequency_penalty", "presence_penalty", "logit_bias")
    return Request(
        model=body["model"],
        messages=[],
        raw=raw,
        max_tokens=1 if raw.only_echo else body.get("max_tokens"),
        n=raw.n * len(raw.prompts),
        stream=bool(body.get("stream")),
        stop=[stop] if isinstance(stop, str) else [text for text in stop if text],
        sampling=sampling | {name: int(value) for name, value in set_fields(body, "top_k", "seed").items()},
        logprobs=None if logprobs is None else int(logprobs),
        source=cast(Json, body),
        original=Original("completions"),
    )

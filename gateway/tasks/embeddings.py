"""Embedding a list of inputs on the paid path."""

from array import array
from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace
from typing import Any

import orjson

from ..billing.claim import Claim
from ..dialects.embedding import Embedded, EmbedRequest, Input, Vector, read_vector, shortened
from ..dialects.usage import count
from ..errors import Unsupported, UpstreamFault
from ..guardrails.guard import Guard
from ..models.catalog import Destination, Model
from ..pipeline.pipeline import perform
from ..scope import Scope
from ..upstreams.controls import Source
from ..upstreams.providers.profiles import EmbedCall
from ..upstreams.route import Route
from .splitting import SPECIAL_TOKENS, InputTooLong, ListTask, batches, for_each
from .token_ids import as_text

MOST_READ_ON_LOOP = 64  # vectors


async def embed(
    scope: Scope,
    model: Model,
    texts: Sequence[str],
    dimensions: int | None = None,
    *,
    purpose: str | None = None,
) -> Embedded:
    """A vector for each of one or more texts, charged to the ticket. `purpose` is QUERY or DOCUMENT."""
    inputs = [Input(f"input[{index}]", text, purpose=purpose) for index, text in enumerate(texts)]
    return await perform(scope, model, EmbeddingTask(EmbedRequest(inputs, dimensions)))


class EmbeddingTask(ListTask[Vector, Embedded]):
    """A vector for each input, all of one length and from one route."""

    def __init__(self, request: EmbedRequest, source: Source | None = None, *, own_ids: bool = False) -> None:
        """With `own_ids`, token ids are of the model's vocabulary; otherwise of OpenAI's."""
        super().__init__(request.inputs, source=source)
        self._request = request
        self._integers: dict[tuple[str, str], array[int]] = {}  # by the type, and the input's name
        self._has_openai_ids = bool(request.inputs[0].tokens) and not own_ids

    async def screen(self, guard: Guard) -> None:
        if self._has_openai_ids and guard.input_rules:
            self.inputs, self._has_openai_ids = await as_text(self.scope.share, self.inputs), False
        await super().screen(guard)

    async def claim(self, destination: Destination, *, counted: bool) -> Claim:
        codec, limit = _call_of(destination.route).codec, self._request.max_tokens
        if self._has_openai_ids and not destination.route.profile.own_models:
            self.inputs, self._has_openai_ids = await as_text(self.scope.share, self.inputs), False
        if self.inputs[0].tokens and not codec.takes_tokens:
            raise Unsupported("input: this model does not take token ids; send text", param="input")
        if limit and not codec.takes_max_tokens and any(each.size > limit for each in self.inputs):
            raise Unsupported("max_tokens is not supported by this model", param="max_tokens")
        if (integers := self._request.integers) and not codec.gives_integers:
            message = f"embedding_types {integers[0]!r} is not supported by this model; ask for float"
            raise Unsupported(message, param="embedding_types")
        window = destination.window.size
        if window and (long := next((each for each in self.inputs if len(each.tokens) > window), None)):
            raise InputTooLong(long, window)
        return await super().claim(destination, counted=counted)

    async def run(self, destination: Destination) -> AsyncGenerator[Embedded]:
        self.reset()
        call = _call_of(destination.route)
        if call.cuts_at and self._request.cut not in call.codec.cuts:
            await self._refuse_what_would_be_cut(destination.route, destination.window.size or call.cuts_at)
        by_purpose = call.codec.one_purpose_a_request
        vectors = await self.gather(
            destination, batches(self.inputs, call.most_inputs, call.most_tokens, by_purpose=by_purpose)
        )
        if len(set(map(len, vectors))) > 1:
            raise UpstreamFault("the model's vectors differ in length")
        notes = self.scope.ticket.trace.fields
        is_sent = self.inputs[0].purpose in call.codec.purposes or "input_type" in notes.passed
        if self._source.get("input_type") and not is_sent:
            notes.drop("input_type")
        integers = {
            kind: [self._integers[kind, each.name][: len(vectors[0])] for each in self.inputs]
            for kind in self._request.integers
        }
        yield Embedded(destination.model.id, vectors, self.usage["input"], integers)

    async def ask(self, destination: Destination, inputs: list[Input]) -> tuple[list[Vector], Any]:
        route = destination.route
        call = _call_of(route)
        body = call.codec.write(route.model, replace(self._request, inputs=inputs))
        async with self.post(destination, call.path, body, inputs) as (answer, headers):
            given, tokens = call.codec.read(answer)
            if call.tokens_header:
                tokens = count(headers.get(call.tokens_header))
            for kind in self._request.integers:
                names = [(kind, each.name) for each in inputs]
                self._integers |= zip(names, call.codec.read_integers(answer, kind), strict=True)
            read = (read_vector(each) for each, _ in zip(given, inputs, strict=True))
            vectors = (
                list(read)
                if len(inputs) <= MOST_READ_ON_LOOP
                else await self.scope.share.run(lambda: list(read))
            )
        return vectors, tokens

    async def finish(self, vectors: list[Vector]) -> list[Vector]:
        """Some engines ignore `dimensions`."""
        wanted = self._request.dimensions
        if wanted and wanted > len(vectors[0]):
            message = f"{wanted} dimensions were asked for, but this model has {len(vectors[0])}"
            raise Unsupported(message, param="dimensions")
        if wanted and wanted < len(vectors[0]):
            return await self.scope.share.run(lambda: [shortened(vector, wanted) for vector in vectors])
        return vectors

    def too_long(self, given: Input, window: int | None) -> InputTooLong:
        if self._request.cut:
            return InputTooLong(given, window, "this model cannot truncate it, so shorten or split it")
        return InputTooLong(given, window)

    async def _refuse_what_would_be_cut(self, route: Route, window: int) -> None:
        """Gemini's API has no switch against cutting, so it counts each input that might not fit."""
        counter = route.profile.counters[0]

        async def check(given: Input) -> None:
            body = {"contents": [{"parts": [{"text": given.titled_text}]}]}
            payload = await self.scope.share.run_if_heavy(orjson.dumps, body)
            async with route.call(counter.path, payload, self.scope.ticket.trace) as reply:
                fits = (await reply.json())[counter.field] <= window
            if not fits:
                raise self.too_long(given, window)

        await for_each([each for each in self.inputs if each.size + SPECIAL_TOKENS > window], check, route)


def _call_of(route: Route) -> EmbedCall:
    call = route.profile.embed_call(route.model)
    assert call  # or start-up would have stopped
    return call

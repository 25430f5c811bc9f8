"""How many tokens a prompt takes on one route: bounded, counted, and learned from reported usage."""

import logging
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import orjson

from ..conversation import Json, Media, RawPrompts, Request, ToolCall, media_in
from ..limits.limiter import HEAVY, Share
from ..upstreams.route import Prompt, Route
from .agreement import Agreement, Statistics, shape_of
from .breakdown import Breakdown, skeleton_of, without_images, without_tools
from .calibration import Calibration, Features, OutlierFilter
from .estimate import RATES, PromptFeatures, guess_tokens, measure, overhead_features
from .media import media_tokens, most_tokens
from .raw import Size, bounds, by_estimate, by_vocabulary
from .vocabulary import TextCounter, general_vocabulary, model_vocabulary

log = logging.getLogger(__name__)
Source = Literal["engine", "template", "estimate"]

RECENT_COUNTS = 64  # kept, to compare with the usage of the generation that follows
SETTINGS_SIZE = 512  # bytes by which two bodies with the same prompt may differ
SHORT_BODY = 2048  # bytes; the usage of so short a body shows the template's overhead without tokenising
SAMPLE_FIRST, SAMPLE_EVERY = 32, 64  # which short bodies are learned from
OUTLIER_EXCESS = 1024  # tokens past the bound, beyond which a single report is ignored
LONGEST_RENDERED = 2**24  # bytes; a template copies its text many times
TRUNCATED_BELOW = 0.7  # of our own count; a smaller report means that the engine cut the prompt

# Fields of a body, in any protocol, that steer the output and leave the prompt as it is.
SETTINGS = frozenset(
    {"max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "budget_tokens"}
    | {"stream", "stream_options", "stop", "stop_sequences", "stopSequences", "n", "candidateCount"}
    | {"temperature", "top_p", "topP", "p", "top_k", "topK", "k", "seed", "logit_bias"}
    | {"frequency_penalty", "presence_penalty", "logprobs", "top_logprobs", "timings_per_token"}
    | {"prompt_cache_key"}
    | {"maxTokens", "additionalModelResponseFieldPaths"}
)


@dataclass(frozen=True, slots=True)
class Count:
    """A prompt's size in tokens, and where the figure came from."""

    tokens: int  # errs high unless exact
    exact: bool
    source: Source
    likely: int  # the best guess, with no allowance for error
    measured: int = 0  # what the engine or the template said, uncorrected
    features: PromptFeatures | None = None  # what an estimate was made from
    fingerprint: int = 0
    # Of several raw prompts, the figures above are the longest one's, and these are for all the others.
    others: int = 0
    likely_others: int = 0
    media_guess: int = 0  # how many of the tokens are a guess at media
    file_guess: int = 0  # how many of those are for files and recordings, whose size says little

    @property
    def billable(self) -> int:
        """No allowance is billed as usage."""
        return max(1, self.likely - self.media_guess) + self.likely_others


class Counter:
    """Counts prompts for one route: by the engine, else by the chat template, else by an estimate.

    It compares its counts with the usage that answers report, and corrects later ones.
    """

    def __init__(self, route: Route, tokenizer: str | None) -> None:
        self.statistics: defaultdict[Source, Statistics] = defaultdict(Statistics)
        self._route = route
        self._tokenizer = tokenizer
        self._estimates = Calibration(RATES)
        self._agreement = {"engine": Agreement(), "template": Agreement()}
        self._overheads: dict[tuple[float, ...], int] = {}
        self._recent: dict[int, tuple[int, Count]] = {}  # by fingerprint: the body's size, and its count
        self._short_bodies = 0
        self._high_outliers = OutlierFilter()
        self._template_failed = False

    def bound(self, prompt: Prompt) -> int:
        """An upper bound, from the fact that no token is shorter than a byte."""
        if raw := prompt.request.raw:
            return max(self._raw_bounds(raw))
        return len(prompt.payload) + self._overhead(prompt.request, prompt.media)

    def bound_of_others(self, prompt: Prompt) -> int:
        """The same, for all of a list of prompts but its longest."""
        raw = prompt.request.raw
        return sum(sorted(self._raw_bounds(raw))[:-1]) if raw else 0

    async def count(self, share: Share, prompt: Prompt) -> Count:
        if raw := prompt.request.raw:
            return await self._count_raw(share, raw)
        size, fingerprint = await share.run_if_heavy(_size_and_hash, prompt.body)
        count = (
            await self._ask_engine(share, prompt)
            or await self._render(share, prompt)
            or await self._estimate(share, prompt)
        )
        if count.measured > self.bound(prompt):
            self._calibrate(prompt, None, count.measured)
        count = replace(self._capped(count, prompt, size), fingerprint=fingerprint)
        self._recent[count.fingerprint] = len(prompt.payload), count
        if len(self._recent) > RECENT_COUNTS:
            del self._recent[next(iter(self._recent))]
        return count

    async def breakdown(self, share: Share, prompt: Prompt, count: Count) -> Breakdown:
        method = {"engine": self._ask_engine, "template": self._render, "estimate": self._estimate}

        async def recount(request: Request) -> int:
            reduced = await share.run_if_heavy(self._route.prepare, request, prompt.workarounds)
            found = await method[count.source](share, reduced) or await self._estimate(share, reduced)
            size, _ = await share.run_if_heavy(_size_and_hash, reduced.body)
            return self._capped(found, reduced, size).tokens

        request = prompt.request
        no_images = no_tools = count.tokens
        if any(media.kind == "image" for media in prompt.media):
            request = await share.run_if_heavy(without_images, request)
            no_images = no_tools = await recount(request)
        if request.tools:
            request = await share.run_if_heavy(without_tools, request)
            no_tools = await recount(request)
        skeleton = await recount(await share.run_if_heavy(skeleton_of, request)) - len(request.messages)
        return Breakdown.by_difference(count.tokens, no_images, no_tools, skeleton)

    def learn(self, prompt: Prompt, count: Count | None, reported: int) -> None:
        """Takes in the prompt usage of an answer. `count` is None if the request was only bounded."""
        if reported <= 0 or prompt.request.raw:
            return
        count = count or self._recent_count(prompt)
        excess = reported - self.bound(prompt)
        plausible = not self._high_outliers.is_outlier(excess > OUTLIER_EXCESS)
        if count:
            self._recent.pop(count.fingerprint, None)
            self.statistics[count.source].add(count.tokens, reported)
        if count and count.source != "estimate":
            agreement = self._agreement[count.source]
            if count.source == "engine" or not prompt.media:
                agreement.compare(shape_of(prompt.request), count.measured, reported)
                if plausible and reported >= TRUNCATED_BELOW * count.measured:
                    values = _correction_features(prompt.request, count.measured)
                    agreement.correction.learn(values, reported, len(prompt.payload))
        features = count.features if count else None
        if plausible and (features or excess > 0 or self._is_sampled(prompt)):
            self._calibrate(prompt, features, reported)

    async def text_counter(self) -> TextCounter:
        """For output that nobody reported. It makes no allowance for error."""
        own = await model_vocabulary(self._tokenizer).result() if self._tokenizer else None
        vocabulary = own or await general_vocabulary().result()
        return vocabulary.count if vocabulary else guess_tokens

    def _raw_bounds(self, raw: RawPrompts) -> list[int]:
        return bounds(
            raw, self._overhead(Request("", []), []) if self._route.profile.completions.templated else 0
        )

    async def _count_raw(self, share: Share, raw: RawPrompts) -> Count:
        source: Source
        templated, limits = self._route.profile.completions.templated, self._raw_bounds(raw)
        # Token ids are their own count. No engine that can be asked takes a suffix.
        if counts := await self._route.count_texts(raw.texts) if raw.texts else limits:
            source = "engine" if raw.texts or not raw.suffix else "estimate"
            sizes = [Size(tokens, tokens) for tokens in counts]
        elif self._tokenizer and not templated and (own := await model_vocabulary(self._tokenizer).result()):
            source, sizes = "template", await by_vocabulary(share, raw, own.count)
        else:
            general = await general_vocabulary().result()
            count = general.count if general else None
            source, sizes = (
                "estimate",
                await by_estimate(share, raw, count, self._estimates, templated=templated),
            )
            sizes = [
                Size(min(s.high, most), min(s.likely, most)) for s, most in zip(sizes, limits, strict=True)
            ]
        *others, longest = sorted(sizes)
        return Count(
            longest.high,
            source == "engine",
            source,
            longest.likely,
            others=sum(size.high for size in others),
            likely_others=sum(size.likely for size in others),
        )

    async def _ask_engine(self, share: Share, prompt: Prompt) -> Count | None:
        measured = await self._route.count(share, prompt)
        if not measured:
            return None
        exact = self._route.profile.counts_exactly and not self._agreement["engine"].drifting
        return self._corrected("engine", prompt.request, measured, exact)

    async def _render(self, share: Share, prompt: Prompt) -> Count | None:
        if not self._tokenizer or self._route.profile.protocol != "chat":
            return None
        if len(prompt.payload) - sum(len(each.data or "") for each in prompt.media) > LONGEST_RENDERED:
            return None
        vocabulary = await model_vocabulary(self._tokenizer).result()
        if not vocabulary or not (template := vocabulary.template):
            return None
        try:
            measured = await share.run(
                lambda: vocabulary.count_prompt(prompt.request.team_id, template.render(prompt.body))
            )
        except Exception as error:  # a template is a program, and may refuse a conversation in any way
            if not self._template_failed:
                self._template_failed = True
                kind = type(error).__name__  # its message could quote the prompt
                log.warning("The template of %r failed (%s); estimating such prompts.", self._tokenizer, kind)
            return None
        exact = not prompt.media and self._agreement["template"].proven(shape_of(prompt.request))
        count = self._corrected("template", prompt.request, measured, exact)
        return await _with_media(share, count, prompt.media)

    async def _estimate(self, share: Share, prompt: Prompt) -> Count:
        vocabulary = await general_vocabulary().result()
        count = partial(vocabulary.count_prompt, prompt.request.team_id) if vocabulary else None
        features = await share.run(measure, prompt.request, count)
        likely, high = self._estimates.predict(features.values, features.noise)
        high = max(high, int(features.values["tokens"]) + len(prompt.request.messages))
        return await _with_media(
            share, Count(high, False, "estimate", likely, features=features), prompt.media
        )

    def _corrected(self, source: Source, request: Request, measured: int, exact: bool) -> Count:
        agreement = self._agreement[source]
        if not agreement.drifting:
            return Count(measured, exact, source, measured, measured)
        likely, high = agreement.correction.predict(_correction_features(request, measured))
        return Count(max(high, measured), False, source, likely, measured)

    def _capped(self, count: Count, prompt: Prompt, bare_size: int) -> Count:
        """Limits a count to the upper bound, taken without settings so that it ignores the output limit."""
        tokens = max(
            count.measured, min(count.tokens, bare_size + self._overhead(prompt.request, prompt.media))
        )
        return replace(count, tokens=tokens, likely=min(count.likely, tokens))

    def _overhead(self, request: Request, media: list[Media]) -> int:
        """The most tokens that the template and the media can add to the body's size in bytes."""
        features = overhead_features(request)
        kind = tuple(features.values())
        if kind not in self._overheads:
            self._overheads[kind] = self._estimates.predict(features)[1]
        return self._overheads[kind] + sum(most_tokens(m) - len(m.data or "") for m in media)

    def _calibrate(self, prompt: Prompt, features: PromptFeatures | None, reported: int) -> None:
        if prompt.media:
            return  # the error in estimating media would hide the other rates
        features = features or measure(prompt.request, None)
        if reported >= TRUNCATED_BELOW * features.values["tokens"]:
            self._estimates.learn(features.values, reported, len(prompt.payload), features.noise)
            self._overheads.clear()

    def _is_sampled(self, prompt: Prompt) -> bool:
        if len(prompt.payload) > SHORT_BODY:
            return False
        self._short_bodies += 1
        return self._short_bodies <= SAMPLE_FIRST or self._short_bodies % SAMPLE_EVERY == 0

    def _recent_count(self, prompt: Prompt) -> Count | None:
        size = len(prompt.payload)
        if size > HEAVY or not any(abs(size - other) <= SETTINGS_SIZE for other, _ in self._recent.values()):
            return None
        found = self._recent.get(_size_and_hash(prompt.body)[1])
        return found[1] if found else None


def _size_and_hash(body: Json) -> tuple[int, int]:
    """Of the body without its settings, so the same for `count_tokens` and the generation that follows."""
    kept = {name: value for name, value in body.items() if name not in SETTINGS}
    for name in ("generationConfig", "inferenceConfig", "thinking"):
        if isinstance(group := kept.pop(name, None), dict) and group.keys() - SETTINGS:
            kept[name] = {key: value for key, value in group.items() if key not in SETTINGS}
    bare = orjson.dumps(kept)
    return len(bare), hash(bare)


def _correction_features(request: Request, measured: int) -> Features:
    return overhead_features(request) | {
        "messages": len(request.messages),
        "calls": sum(isinstance(part, ToolCall) for message in request.messages for part in message.parts),
        "media": sum(1 for _ in media_in(request)),
        "tokens": measured,
    }


async def _with_media(share: Share, count: Count, media: list[Media]) -> Count:
    if not media:
        return count
    sizes = await share.run(lambda: list(map(media_tokens, media)))
    return replace(
        count,
        tokens=count.tokens + sum(sizes),
        likely=count.likely + sum(sizes),
        media_guess=sum(sizes),
        file_guess=sum(size for size, each in zip(sizes, media, strict=True) if each.kind != "image"),
    )

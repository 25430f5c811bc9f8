"""Fitting a conversation to one route's window, and to the credit that was held for it."""

from dataclasses import replace

from ...billing.claim import Claim, OutputLimit
from ...billing.holds import Grant
from ...billing.till import Till
from ...context import fitting
from ...context.counter import Count
from ...context.fitting import Window
from ...context.media import unseen_tokens
from ...conversation import Request
from ...dialects import hosted_tools
from ...errors import OutOfCredit
from ...limits.limiter import Share
from ...models.catalog import Destination
from ...upstreams.providers.errors import EngineOverflow
from ...upstreams.workarounds import NO_STREAM, WorkaroundNeeded
from . import pricing

# Held for when the caller, the config and the engine all name no limit.
ASSUMED_OUTPUT_LIMIT = 131_072
ASSUMED_WINDOW = 2**20


class Plan:
    """The prompt that goes to one route, with its size and its output limit."""

    def __init__(
        self,
        share: Share,
        request: Request,
        destination: Destination,
        window: Window,
        min_output: int = 1,
        *,
        limits_to_credit: bool = False,
    ) -> None:
        """A prompt that leaves room for fewer than `min_output` tokens is too long."""
        self.share, self.destination = share, destination
        self.prompt = destination.route.prepare(request)
        if self.prompt.tier:
            pricing.refuse_unpriced(self.prompt.tier, destination)
        pricing.refuse_unasked_search(destination, self.prompt)
        self.count: Count | None = None  # None while a cheap bound has been enough
        self.slice: int | None = None  # the output tokens held for each choice, if that is a slice
        self._request = request
        self._granted = request  # with the limit or the stream that its hold calls for
        self._window, self._limits_to_credit = window, limits_to_credit
        self._min_output = max(min_output, self.prompt.binding.profile.least_output)
        self._asked = request.max_tokens or destination.route.demanded_limit
        self._limit: int | None = None  # the output limit to send, credit permitting
        self._most_output = 0
        self._was_refitted = False

    async def counted(self) -> Count:
        if self.count is None:
            self.count = await self.destination.counter.count(self.share, self.prompt)
        return self.count

    async def recount(self) -> int:
        count = await self.counted()
        return min(count.tokens, self._window.size or count.tokens) + count.others

    async def fit(self, *, counted: bool) -> Claim:
        """Far from the window's end, and unless `counted`, a cheap bound stands in for the count."""
        window, asked = self._window, self._asked
        bound = self.destination.counter.bound(self.prompt)
        if not counted and window.fits_uncounted(bound, asked):
            return self._claim(bound, window.grant(bound, asked))
        self.count = count = window.with_room_for(await self.counted(), asked)
        cuts_silently = self.destination.route.profile.cuts_silently
        limit = fitting.fit(window, count, asked, self._min_output, cuts_silently=cuts_silently)
        return self._claim(min(count.tokens, window.size or count.tokens), limit)

    @property
    def may_reason_unseen(self) -> bool:
        """Whether the answer may cost more than its text shows. Tools, pictures and sound do so too."""
        prompt = self.prompt
        if prompt.request.hosted_tools or pricing.may_answer_with_media(self.destination, prompt):
            return True
        return NO_STREAM in prompt.workarounds or self.destination.route.may_reason_unseen(prompt.request)

    async def refit(self, cause: EngineOverflow | WorkaroundNeeded) -> Claim:
        """The claim for sending it again, after the upstream has refused it."""
        if isinstance(cause, EngineOverflow):
            return await self._lower_limit(cause)
        prepare = self.destination.route.prepare
        prompt = await self.share.run_if_heavy(prepare, self._granted, cause.workarounds)
        if prompt.payload == self.prompt.payload and prompt.request.stream == self.prompt.request.stream:
            raise cause.refusal from None
        if self._granted is not self._request:
            prompt = await self.share.run_if_heavy(prepare, self._request, cause.workarounds)
        self.prompt, self._granted, self.count, self._was_refitted = prompt, self._request, None, False
        self._min_output = max(self._min_output, prompt.binding.profile.least_output)
        return await self.fit(counted=False)

    async def _lower_limit(self, overflow: EngineOverflow) -> Claim:
        """Lowers the output limit, once, after the engine has found the request too long."""
        count = await self.counted()
        if self._was_refitted:
            raise self._window.narrowed_by(overflow).overflow(
                overflow.prompt_tokens or count.tokens
            ) from None
        self._was_refitted = True
        sent = self.prompt.request.max_tokens or self.destination.route.demanded_limit
        return self._claim(*fitting.refit(self._window, count, overflow, sent, self._min_output))

    async def grant(self, grant: Grant, till: Till) -> None:
        """Brings the prompt in line with the output that is paid for."""
        request, self.slice = self._request, None
        limit = self._limit or self._most_output
        # A bound never lowers a limit, and only the operator can have one added.
        if self.count and (self._limit or self._kind_of_limit() is OutputLimit.DEMANDED):
            least = self.prompt.binding.profile.least_output
            if grant.funds and grant.affordable < least <= limit:
                consequence = f"that does not pay for this model's least output, {least} tokens"
                raise OutOfCredit(grant.funds.shortage(consequence, till))
            limit = grant.affordable
        if limit != (self._asked or self._most_output):
            request = fitting.with_output_limit(request, limit)
        if grant.held < limit:
            # An output limit is never added, so we read a stream and stop it when the credit is used.
            request, self.slice = request if request.stream else replace(request, stream=True), grant.held
        if request is not self._granted:
            # With the workarounds that were held for, whatever the route has learned since.
            prepare, self._granted = self.destination.route.prepare, request
            self.prompt.body, self.prompt.payload = {}, b""  # or a large one would be in memory twice
            self.prompt = await self.share.run_if_heavy(prepare, request, self.prompt.workarounds)

    def _claim(self, prompt_tokens: int, limit: int | None) -> Claim:
        request, count = self._request, self.count
        others = count.others if count else self.destination.counter.bound_of_others(self.prompt)
        kind = self._kind_of_limit()
        self._limit = limit
        self._most_output = limit or self._ceiling(
            prompt_tokens if count and count.exact and not others else 0
        )
        is_own = count is not None and prompt_tokens <= count.tokens  # and not the engine's, from a refusal
        rates, tier = self.destination.model.rates, self.prompt.tier
        guessed = min(count.file_guess, prompt_tokens) if count and is_own else 0
        return Claim(
            rates,
            prompt_tokens - guessed + others,
            self._most_output,
            request.raw.best_of * len(request.raw.prompts) if request.raw else request.n,
            kind,
            units=pricing.fees_to_hold(self.destination, self.prompt),
            loose=count is None,
            margin=max(0, prompt_tokens - count.likely) if count and is_own else 0,
            file_tokens=self._unseen_tokens(prompt_tokens - guessed),
            kinds=pricing.possible_rates(rates, self.prompt),
            service_tier=tier.name if tier else self.destination.route.default_tier,
            limited_by="model_limit" if limit == self._window.output_limit else "window",
        )

    def _kind_of_limit(self) -> OutputLimit:
        request, raw = self._request, self._request.raw
        if request.max_tokens is not None:
            return OutputLimit.ASKED
        # With `echo` or `best_of`, no stream shows what the answer is costing either.
        if not (self.may_reason_unseen or (raw and (raw.echo or raw.best_of > raw.n))):
            return OutputLimit.WATCHED
        may_add_limit = self.destination.route.demanded_limit or self._limits_to_credit
        return OutputLimit.DEMANDED if may_add_limit else OutputLimit.UNWATCHED

    def _unseen_tokens(self, prompt_tokens: int) -> int:
        """What is held beside the prompt, for its files and for the results of the provider's tools."""
        prompt = self.prompt
        tokens = self._file_tokens(prompt_tokens) if prompt.media else 0
        if tools := prompt.request.hosted_tools:
            rereads = prompt.binding.profile.protocol == "messages"
            tokens += hosted_tools.most_tokens(tools, prompt_tokens + tokens, rereads=rereads)
        return tokens

    def _file_tokens(self, prompt_tokens: int) -> int:
        """What is held for media that the engine has not counted."""
        if self.count and self.count.source == "engine":
            return 0
        room = (self._window.size or ASSUMED_WINDOW) - prompt_tokens
        most = self.destination.route.family.image_tokens
        # A bound has the largest usual image in it already.
        media = [
            each
            for each in self.prompt.media
            if self.count or most or not (each.kind == "image" and each.data)
        ]
        unseen = sum(unseen_tokens(each, room, most) for each in media)
        return unseen if most else max(0, min(room, unseen))  # it bills more than it puts in the window

    def _ceiling(self, prompt_tokens: int) -> int:
        """The most output when no limit is sent. An engine may not keep to the one in the config."""
        window = self._window
        if not self.may_reason_unseen:
            window = replace(window, output_limit=None)
        elif window.output_limit is None and self.destination.listed_window:
            # The price list has no output limits, and its windows are far longer than any answer.
            window = replace(window, output_limit=ASSUMED_OUTPUT_LIMIT)
        return window.available(prompt_tokens) or max(ASSUMED_OUTPUT_LIMIT, self._window.output_limit or 0)

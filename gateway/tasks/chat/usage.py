"""What an answer used: the upstream's report, where it can be true, and our own count for the rest."""

from dataclasses import replace

from ...conversation import Answer, Reasoning, StreamedPart, ToolCall, Usage
from ...dialects.hosted_tools import most_calls
from ...rates import OUTPUT_RATES
from ...upstreams.provider_features import may_shorten_prompt
from .plan import Plan

# A report is counted against only when it is this far from the size of the text, so nearly never.
SUSPECT_BYTES_PER_TOKEN = 16
IMPOSSIBLE_RATIO = 8  # tokenizers differ on the same text, but not by this much
SMALL_COUNT = 32  # tokens; below it, that ratio means nothing
LARGEST_WINDOW = 2**24  # for a model whose own is unknown


async def is_prompt_credible(plan: Plan, reported: Usage) -> bool:
    tokens, size = reported.prompt + reported.unbilled, len(plan.prompt.payload)
    if reported.prompt <= 0:
        return False
    if tokens > size:
        return tokens <= _most_possible(plan) + size
    if (
        size - sum(len(media.data or "") for media in plan.prompt.media)
        < tokens * SUSPECT_BYTES_PER_TOKEN + 1024
    ):
        return True
    if may_shorten_prompt(plan.prompt.request, plan.prompt.payload):
        return True
    return (await plan.counted()).billable <= tokens * IMPOSSIBLE_RATIO + SMALL_COUNT


def ran_no_model(answer: Answer) -> bool:
    """Whether a native answer holds only calls that code at the provider made, which use no tokens."""
    last = answer.ending[-1] if answer.ending else {}
    whole = last.get("message") or last.get("response") or last
    callers = [each.get("caller") or {} for each in whole.get("content") or whole.get("output") or ()]
    return bool(callers) and all(caller.get("type", "direct") != "direct" for caller in callers)


async def is_output_credible(plan: Plan, answer: Answer, reported: Usage) -> bool:
    if reported.output > _most_possible(plan):
        return False
    size = len(_text_of(answer))
    if size <= reported.output * SUSPECT_BYTES_PER_TOKEN:
        return True
    counted = await count_output(plan, answer, reported)
    return counted <= (reported.output * IMPOSSIBLE_RATIO + SMALL_COUNT if reported.output else 0)


async def count_output(plan: Plan, answer: Answer, prompt: Usage) -> int:
    count = await plan.destination.counter.text_counter()
    tokens = await plan.share.run(lambda: count(_text_of(answer)))
    raw = plan.prompt.request.raw
    return max(0, tokens - prompt.prompt * raw.n) if raw and raw.echo else tokens


def with_output_of(prompt: Usage, report: Usage) -> Usage:
    shares = {name: tokens for name, tokens in (prompt.shares or {}).items() if name not in OUTPUT_RATES}
    shares |= {name: tokens for name, tokens in (report.shares or {}).items() if name in OUTPUT_RATES}
    return replace(prompt, output=report.output, reasoning=report.reasoning, shares=shares or None)


def hides_reasoning(answer: Answer, reported: Usage) -> bool:
    """Whether the report has far more reasoning than the answer showed."""
    if reported.reasoning <= SMALL_COUNT:
        return False
    parts = (part for choice in answer.choices for part in choice.parts)
    return reported.reasoning > sum(len(part.text.encode()) for part in parts if isinstance(part, Reasoning))


def _most_possible(plan: Plan) -> int:
    """Twice the window, since the config may give a smaller one than the engine has."""
    request = plan.prompt.request
    sequences = request.raw.best_of * len(request.raw.prompts) if request.raw else request.n
    sequences *= 1 + sum(map(most_calls, request.hosted_tools))
    return max(2 * (plan.destination.window.size or LARGEST_WINDOW), 2**20) * sequences


def _text_of(answer: Answer) -> str:
    parts = [part for choice in answer.choices for part in choice.parts if isinstance(part, StreamedPart)]
    return "".join(
        [part.name + part.arguments if isinstance(part, ToolCall) else part.text for part in parts]
    )

"""OpenAI's models."""

import re
from dataclasses import replace

from ...dialects.codec import ModelAbilities
from .family import Family

# As in gpt-5.4-mini, ft:gpt-4o:acme and chatgpt-4o-latest; and in Azure's gpt-35-turbo and prod-gpt-5-5.
_GPT = re.compile(r"(?<![a-z\d])(?:chat)?gpt-(\d)(?:(?<=3)5|[.-](\d)(?![\da-z]))?(?!\d)")
_O_SERIES = re.compile(r"(?:^|[/:])o\d(?!\w)")
_UNNUMBERED = re.compile(r"gpt-(?:daybreak|rosalind)|codex-mini-latest")
_RESPONSES_ONLY = re.compile(r"-(?:pro|codex|deep-research|cyber|healthcare|rosalind)\b")

_USUAL_EFFORTS = ("low", "medium", "high")
_STEERING = frozenset({"stop", "frequency_penalty", "presence_penalty", "logit_bias"})
_SAMPLING = frozenset({"temperature", "top_p", "logprobs"})
_PLAIN = Family("gpt", dict.fromkeys(("chat", "responses"), ModelAbilities()), "never")


def recognise(model: str) -> Family | None:
    model = model.lower()
    if re.search("dall-?e", model):
        return Family("dall-e", takes_image_format=True)
    if "gpt-image" in model:
        return Family("gpt-image", takes_image_format=False)  # it always gives base64
    if model.startswith("ft:"):
        model = model.split(":")[1]  # the rest is the owner's wording
    if found := _GPT.search(model):
        return _numbered((int(found[1]), int(found[2] or 0)), model[found.end() :])
    if found := _O_SERIES.search(model):
        chat = not _RESPONSES_ONLY.search(model, found.end())
        return _reasoner((0, 0), _USUAL_EFFORTS, chat=chat, takes_stop="o3-mini" in model)
    if _UNNUMBERED.search(model):
        return _reasoner((0, 0), _USUAL_EFFORTS, chat=False)
    return _PLAIN if "gpt-audio" in model else None


def _numbered(version: tuple[int, int], variant: str) -> Family:
    if version == (4, 0) and variant.startswith("o-mini"):
        return replace(_PLAIN, image_tokens=2833 + 8 * 5667)  # a base, and up to eight tiles
    if version < (5, 0) or (version == (5, 0) and variant.startswith("-chat")):
        return _PLAIN
    return _reasoner(version, _efforts(version, variant), chat=not _RESPONSES_ONLY.search(variant))


def _efforts(version: tuple[int, int], variant: str) -> tuple[str, ...]:
    if variant.startswith("-chat"):
        return ("medium",)
    if variant.startswith("-pro"):
        return ("high",) if version == (5, 0) else ("medium", "high", "xhigh")
    efforts = _USUAL_EFFORTS + ("xhigh",) * (version >= (5, 2) or "-codex-max" in variant)
    efforts += ("max",) * (version >= (5, 6))
    if _RESPONSES_ONLY.search(variant):
        return efforts
    if version == (5, 0):
        return ("minimal", *efforts)
    can_stop = version < (6, 0) or f"{version[0]}.{version[1]}{variant}".startswith(
        ("6.0-sol", "6.0-luna", "6.1-terra")
    )
    return ("none", *efforts) if can_stop else efforts


def _reasoner(
    version: tuple[int, int], efforts: tuple[str, ...], *, chat: bool, takes_stop: bool = False
) -> Family:
    responses = ModelAbilities(
        efforts,
        thinks_by_default="none" not in efforts or version >= (5, 5),
        refused_while_thinking=_SAMPLING | _STEERING,
        phases=version >= (5, 3),
        cache_breakpoints=version >= (5, 6),
    )
    abilities = {"responses": responses}
    if chat:
        abilities["chat"] = replace(
            responses,
            efforts=tuple(effort for effort in efforts if effort != "max"),
            tools_while_thinking=version < (5, 4),
            refused_while_thinking=responses.refused_while_thinking - ({"stop"} if takes_stop else set()),
        )
    doubtful = _STEERING | {"n"} if version >= (6, 0) else _STEERING
    return Family("gpt", abilities, "by default" if "none" in efforts else "always", doubtful=doubtful)

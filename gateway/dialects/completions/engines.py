"""What each kind of upstream does on its completions route. Several ignore a field rather than refuse it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Ability = Literal["prompt lists", "token ids", "suffix", "echo", "logprobs", "best_of"]


@dataclass(frozen=True, slots=True)
class TokenizeCall:
    """Where an engine tokenises bare text. Its answer lists the `tokens`."""

    path: str
    text_field: str = "prompt"
    fixed_fields: Mapping[str, bool] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Engine:
    path: str = "/completions"
    lacks: tuple[Ability, ...] = ()
    tokenize: TokenizeCall | None = None
    templated: bool = False  # it wraps even these prompts in the chat template


# A kind that is not here is sent every field, and decides for itself.
ENGINES = {
    "vllm": Engine(lacks=("suffix", "best_of"), tokenize=TokenizeCall("^/tokenize")),
    # SGLang drops a suffix unless it was started with a completion template, which cannot be asked.
    "sglang": Engine(lacks=("suffix", "best_of"), tokenize=TokenizeCall("/tokenize")),
    "llama.cpp": Engine(
        lacks=("suffix", "echo", "best_of"),
        tokenize=TokenizeCall("^/tokenize", "content", {"add_special": True, "parse_special": True}),
    ),
    "ollama": Engine(lacks=("prompt lists", "token ids", "echo", "logprobs", "best_of"), templated=True),
    "deepseek": Engine("^/beta/completions", lacks=("prompt lists", "token ids", "best_of")),
}

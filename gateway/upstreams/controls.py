"""Request fields outside the conversation model: an engine's own controls, and a model's `extra_fields`."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import orjson

from ..conversation import Json, Request
from ..errors import BadRequest
from ..trace import FieldNotes
from .providers.profiles import Profile

Source = Mapping[str, Any]  # a caller's whole body

MAX_TEMPLATE_ARGUMENTS = 32
MAX_TEMPLATE_TEXT = 256

# A template's own inputs, and the arguments of the function that renders it. With them a caller could
# swap the template, or have a prompt rendered that is not the one which was counted. Special tokens are
# reserved too: a template prints `eos_token` for every turn.
_RESERVED_ARGUMENTS = frozenset(
    {"chat_template", "messages", "conversation", "tools", "documents", "tokenize", "return_dict"}
    | {"truncation", "max_length", "padding", "return_tensors", "tokenizer_kwargs"}
)
_ARGUMENT_NAME = re.compile(r"\w{1,64}", re.ASCII)
_LARGEST_ARGUMENT = 2**20
# Not even `extra_fields` passes these: each can make a call use more than was held, or hide what it uses.
DEFEATS_A_HOLD = frozenset(
    # The output's length, and the number of outputs
    {
        "max_tokens",
        "max_completion_tokens",
        "max_output_tokens",
        "max_new_tokens",
        "max_length",
        "max_gen_len",
    }
    | {"n_predict", "num_predict", "max_tokens_to_sample", "prediction", "additional_outputs"}
    | {"n", "n_cmpl", "best_of", "num_return_sequences", "num_generations", "candidate_count", "batch_size"}
    | {"use_beam_search", "beam_width", "num_beams", "num_images", "num_outputs"}
    # Objects that hold such settings
    | {"options", "parameters", "sampling_params", "extra_body", "generation_config", "generationConfig"}
    | {"inferenceConfig", "additionalModelRequestFields"}
    # A prompt other than the one that was counted
    | {"prompt", "messages", "input", "inputs", "texts", "input_ids", "prompt_embeds", "prompt_token_ids"}
    | {"chat_template", "mm_processor_kwargs", "previous_response_id", "conversation"}
    | {"cachedContent", "cached_content"}
    # Other models, and work that is billed apart
    | {"model", "models", "fallbacks", "tools", "plugins", "web_search_options", "search_parameters"}
    | {"mcp_servers", "modalities", "service_tier", "serviceTier", "prompt_cache_options", "multi_agent"}
    # Output that no stream would show
    | {"stream", "stream_options", "background", "include_reasoning", "reasoning_format", "response_fields"}
)


def extra_fields(source: Source, names: Collection[str]) -> Json:
    """Those of the named fields that the caller has set."""
    return {
        name: source[name] for name in names if source.get(name) is not None and name not in DEFEATS_A_HOLD
    }


def with_extra_fields(body: Json, source: Source, listed: Collection[str], notes: FieldNotes) -> Json:
    """For a task other than chat. What the body has stays, but for `input_type`, which may be a default."""
    fields = extra_fields(source, listed)
    merged = fields | body | ({"input_type": fields["input_type"]} if "input_type" in fields else {})
    notes.passed = tuple(fields)
    notes.dropped = tuple(name for name in fields if merged[name] != fields[name])
    return merged


def added_size(source: Source, listed: Collection[str]) -> int:
    """The most tokens that these fields can add to an input, as an instruction does."""
    values = extra_fields(source, listed).values()
    return sum(len(orjson.dumps(value)) for value in values if isinstance(value, (str, list, dict)))


def add_controls(body: Json, request: Request, profile: Profile, listed: Collection[str]) -> None:
    """Adds to a written body the provider's controls and the `listed` fields. What it has already stays."""
    source = request.source
    names = [name for name in source if name in profile.controls or name in listed]
    for name, value in extra_fields(source, names).items() if names else ():
        request.notes.passed += (name,)
        if name == "chat_template_kwargs":
            body[name] = _template_arguments(value, request.notes) | body.get(
                name, {}
            )  # the request's thinking wins
        elif body.setdefault(name, value) != value:
            request.notes.drop(name)
    if names:
        _add_other_spellings(body, profile.controls)


def _add_other_spellings(body: Json, controls: frozenset[str]) -> None:
    if "repetition_penalty" in body and "repeat_penalty" in controls:
        body.setdefault("repeat_penalty", body.pop("repetition_penalty"))
    if "structured_outputs" in controls:
        # Older vLLM reads only `guided_json` and its like. Newer vLLM ignores them, and says nothing.
        kinds = ("json", "regex", "choice", "grammar")
        if guided := {kind: body[f"guided_{kind}"] for kind in kinds if f"guided_{kind}" in body}:
            body.setdefault("structured_outputs", guided)


def _template_arguments(arguments: object, notes: FieldNotes) -> Json:
    """Only switches and short texts, so that the body's size still bounds the prompt."""
    if not isinstance(arguments, dict) or len(arguments) > MAX_TEMPLATE_ARGUMENTS:
        raise BadRequest(
            f"chat_template_kwargs must be an object of at most {MAX_TEMPLATE_ARGUMENTS} fields",
            param="chat_template_kwargs",
        )
    kept = {name: value for name, value in arguments.items() if _is_safe(name, value)}
    notes.drop(*(f"chat_template_kwargs.{name}" for name in arguments if name not in kept))
    return kept


def _is_safe(name: str, value: object) -> bool:
    if name in _RESERVED_ARGUMENTS or name.endswith("_token") or not _ARGUMENT_NAME.fullmatch(name):
        return False
    if isinstance(value, str):
        return len(value) <= MAX_TEMPLATE_TEXT
    return value is None or (isinstance(value, (int, float)) and abs(value) <= _LARGEST_ARGUMENT)

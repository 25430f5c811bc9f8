"""Generated requests, made small enough to send to a deployment that charges for them."""

from typing import Any, TypeVar

import hypothesis
from hypothesis.strategies import SearchStrategy

from .document import Document, Json, Operation
from .routes import route_of
from .samples import TINY

Value = TypeVar("Value")

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4//8/AAX+Av4N70a4AAAAAElFTkSuQmCC"
MOST_CHARACTERS, MOST_ITEMS = 60, 3

# Names are compared in lower case and without underscores, as Gemini takes both spellings.
OUTPUT_LIMITS = ("maxtokens", "maxcompletiontokens", "maxoutputtokens")
CEILINGS = dict.fromkeys((*OUTPUT_LIMITS, "budgettokens", "thinkingbudget", "tokenbudget"), TINY)
CEILINGS |= dict.fromkeys(("n", "bestof", "candidatecount", "samplecount", "partialimages", "nepochs"), 1)
RUN_PROMPT = 1000  # tokens, for all the steps of a run together
CEILINGS |= {"maxprompttokens": RUN_PROMPT, "framecount": 2}
_MAILING = ("inviteUser", "submitInvitation", "requestSignInLink")
_GOOGLES_SEARCHES = ("googlesearch", "enterprisewebsearch")  # each has a price, as a tool's `type` may


def settings(examples: int, **more: Any) -> hypothesis.settings:
    """Nothing is shrunk: every try would be another request, and perhaps another charge."""
    return hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=examples,
        phases=[hypothesis.Phase.generate],
        database=None,
        derandomize=False,
        deadline=None,
        verbosity=hypothesis.Verbosity.quiet,
        suppress_health_check=list(hypothesis.HealthCheck),
        **more,
    )


def draw(strategy: SearchStrategy[Value], examples: int, seed: int) -> list[Value]:
    """The smallest come first, so that the failure reported is the easiest to read."""
    values: list[Value] = []

    @hypothesis.seed(seed)
    @settings(examples)
    @hypothesis.given(strategy)
    def collect(value: Value) -> None:
        values.append(value)

    collect()
    return sorted(values, key=lambda value: len(repr(value)))


def tame(body: Any, operation: Operation, document: Document, model: str) -> Any:
    """A short body that names the chosen model, holds no address, and limits its output."""
    body = _trimmed(body, "", document.field_names, model)
    if isinstance(body, dict):
        schema = document.operations[operation.id].body_schema
        route = route_of(operation)
        if not route or route.task == "chat":  # Cohere's embeddings have a `max_tokens` that cuts the input
            _limit_output(body, schema, document, depth=1)
        properties = document.properties(schema)
        if "max_prompt_tokens" in properties and body.get("max_prompt_tokens") is None:
            body["max_prompt_tokens"] = RUN_PROMPT
        if operation.id == "createResponse" and body.get("background") is True:
            body["background"] = False  # or its charge would fall in the middle of a later check
        if operation.id in _MAILING and isinstance(body.get("email"), str):
            body["email"] = f"{body['email'][:200]}.invalid"  # so that no stranger is mailed
        if operation.id == "createModeration":  # or the deployment would choose one, at other rates
            body.setdefault("model", model)
    return body


def _plain(name: object) -> str:
    return str(name).replace("_", "").lower()


def _trimmed(value: Any, name: str, known: set[str], model: str) -> Any:
    if name in CEILINGS and value is not None:
        return value if type(value) is int and 0 < value <= CEILINGS[name] else CEILINGS[name]
    if isinstance(value, dict):
        unknown = [key for key in value if key not in known]
        kept = [key for key in value if key in known or key in unknown[:1]]
        kept = [key for key in kept if not _plain(key).startswith(_GOOGLES_SEARCHES)]
        return {key: _trimmed(value[key], _plain(key), known, model) for key in kept}
    if isinstance(value, list):
        return [_trimmed(item, name, known, model) for item in value[:MOST_ITEMS]]
    if not isinstance(value, str):
        return value
    if name == "model":
        return model
    if name == "type" and value.startswith(("code_interpreter", "web_search")):
        return "no_such_tool"  # each call has a price, which no request's worst case covers
    if name.endswith(("url", "uri", "urls")) or "://" in value:
        return f"data:image/png;base64,{PIXEL}"  # nobody is sent to fetch a made-up address
    return value[:MOST_CHARACTERS]


def _limit_output(body: Json, schema: Json, document: Document, depth: int) -> None:
    properties = document.properties(schema)
    if limits := [name for name in properties if _plain(name) in OUTPUT_LIMITS]:
        body |= {name: TINY for name in limits if name in body and body[name] is None}
        if not body.keys() & limits:
            body[limits[0]] = TINY
        return
    groups = [
        name
        for name, child in properties.items()
        if depth and any(_plain(inner) in OUTPUT_LIMITS for inner in document.properties(child))
    ]
    for name in [name for name in groups if name in body] or groups[:1]:
        if body.get(name) is None:
            body[name] = {}
        if isinstance(body[name], dict):
            _limit_output(body[name], properties[name], document, depth - 1)

"""`[guardrails.NAME]`: what is checked on its way to a model, and back."""

from typing import Annotated, Any, Literal, Self

import regex
from pydantic import AfterValidator, Field, StringConstraints, model_validator

from .values import Headers, Proxy, Seconds, Section, Teams, Url, Variable

Side = Literal["input", "output"]
Label = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,39}$")]
Preset = Literal[
    "secrets", "api_key", "aws_key", "github_token", "google_key", "jwt", "private_key", "slack_token",
    "stripe_key", "url_password",
]  # fmt: skip
Category = Literal[
    "harassment", "harassment/threatening", "hate", "hate/threatening", "illicit", "illicit/violent",
    "self-harm", "self-harm/instructions", "self-harm/intent", "sexual", "sexual/minors", "violence",
    "violence/graphic",
]  # fmt: skip

_SERVICE_KEYS = {"url", "api_key_env", "api_key_file", "headers", "proxy", "ca_file", "timeout", "on_error"}
_COMMON_KEYS = {"kind", "teams", "models", "action", "check", "unreadable", "trusted_tools"}
_KEYS = {
    "patterns": {"patterns", "presets"},
    "presidio": _SERVICE_KEYS | {"entities", "language", "score_threshold", "params"},
    "moderation": {"model", "categories", "timeout", "on_error"},
    "http": _SERVICE_KEYS | {"params"},
}


def _name(name: str) -> str:
    if not regex.fullmatch(r"[\w.-]{1,64}", name):
        raise ValueError("a guardrail's name may have letters, digits, dots, hyphens and underscores")
    return name


GuardrailName = Annotated[str, AfterValidator(_name)]


def _expression(text: str) -> str:
    try:
        matches_nothing = regex.compile(text).fullmatch("")
        regex.compile(f"(?:{text})")
    except regex.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    if matches_nothing:
        raise ValueError("it matches the empty text; write + for *")
    if "\b" in text:
        raise ValueError(r"it holds a backspace, which is what \b means in double quotes; use single quotes")
    return text


class GuardrailConfig(Section):
    """`[guardrails.NAME]`: one check, and whom it binds."""

    kind: Literal["patterns", "presidio", "moderation", "http"]  # what does the checking
    teams: Annotated[Teams, Field(min_length=1)] | None = None  # the teams that it binds; by default all
    models: Annotated[list[str], Field(min_length=1)] | None = None  # likewise, the models
    action: Literal["mask", "block"] | None = None  # by default `mask`; moderation can only block
    check: Annotated[list[Side], Field(min_length=1)] = ["input"]  # prompts, chat models' answers, or both
    unreadable: Literal["block", "allow"] = "block"  # for input that it cannot read, such as a picture
    on_error: Literal["block", "allow"] = "block"  # for when its service fails; `block` is a 503
    trusted_tools: list[str] = []  # tools that the gateway runs, whose arguments it does not check
    # patterns: regular expressions, each under the label that its placeholders get
    patterns: dict[Label, Annotated[str, AfterValidator(_expression)]] = {}
    presets: list[Preset] = []  # patterns: ready ones; `secrets` is all of them
    url: Url | None = None  # presidio, http: the service's address
    api_key_env: Variable | None = None  # presidio, http: the variable that holds its `x-api-key`
    api_key_file: str | None = None  # or the file that holds it, read again when it changes
    headers: Headers = {}  # presidio, http: sent with every request
    proxy: Proxy | None = None  # presidio, http: a proxy, or false for none; by default from the environment
    ca_file: str | None = None  # presidio, http: PEM certificates to trust, beside the usual ones
    timeout: Seconds = 30  # seconds for each call to its service or model
    # http: sent as `additional_provider_specific_params`; presidio: more fields, such as `allow_list`
    params: dict[str, Any] = {}
    # presidio: the kinds to look for, such as PERSON; by default all
    entities: Annotated[list[Label], Field(min_length=1)] | None = None
    language: str = "en"  # presidio: the language of the texts
    score_threshold: Annotated[float, Field(ge=0, le=1)] = 0.35  # presidio: the least score that counts
    model: str | None = None  # moderation: a moderation or chat model
    # moderation: those that count, such as `violence`; by default all
    categories: Annotated[list[Category], Field(min_length=1)] | None = None

    @property
    def blocks(self) -> bool:
        return self.action == "block" or self.kind == "moderation"

    @model_validator(mode="after")
    def _keys_suit_the_kind(self) -> Self:
        if misplaced := self.model_fields_set - _COMMON_KEYS - _KEYS[self.kind]:
            raise ValueError(f"kind {self.kind!r} takes no {min(misplaced)}; remove it")
        needed = {"patterns": ("patterns", "presets"), "moderation": ("model",)}.get(self.kind, ("url",))
        if not any(getattr(self, key) for key in needed):
            raise ValueError(f"kind {self.kind!r} needs {' or '.join(needed)}")
        if self.kind == "moderation" and self.action == "mask":
            raise ValueError("a moderation model does not say what to mask; write action = 'block'")
        return self

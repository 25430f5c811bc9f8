"""LiteLLM's Presidio and generic guardrails, as `[guardrails.NAME]`. Any other stays behind, as a loss."""

import re
from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from ....gateway.config.guardrails import GuardrailConfig
from .report import Report
from .source import REFERENCE, LeftOut, Settings

Table = dict[str, Any]

_SIDES = {
    **dict.fromkeys(("pre_call", "during_call", "pre_mcp_call", "during_mcp_call", "post_mcp_call"), "input"),
    "post_call": "output",
}
# Tollway masks and restores by itself, and holds a stream until it is checked.
_NOT_NEEDED = re.compile(
    r"presidio_(anonymizer_api_base|analyze_chunk_size_bytes)|output_parse_pii|streaming_\w+|num_retries"
)


class Guardrails:
    """Takes from the root's list those that it can carry."""

    def __init__(self, root: Settings, report: Report) -> None:
        self._report, self._notes = report, report.notes
        self._tables: dict[str, dict[str, Table]] = {}  # by LiteLLM's name, and then by ours
        self._always: set[str] = set()
        self._models: dict[str, list[str]] = {}
        if isinstance(root.values.get("guardrails"), list):
            left = [each for each in root.sequence("guardrails") if not self._carry(each, root)]
            root.values |= {"guardrails": left} if left else {}

    def bind(self, model: str, params: Settings) -> None:
        """Takes from a deployment's list those that are carried."""
        if isinstance(named := params.values.get("guardrails"), list):
            carried = [each for each in named if isinstance(each, str) and each in self._tables]
            params.values["guardrails"] = [each for each in named if each not in carried]
            for name in carried:
                self._models.setdefault(name, []).append(model)

    def tables(self) -> dict[str, Table]:
        tables: dict[str, Table] = {}
        for name, own in self._tables.items():
            models = None if name in self._always else self._models.get(name)
            if not (models or name in self._always):
                self._notes.append(
                    f"guardrails ({name}): it now binds everyone, since no caller or key can turn one on; "
                    "narrow it with `teams` or `models`"
                )
            bound = {"models": list(dict.fromkeys(models))} if models else {}
            tables |= {title: table | bound for title, table in own.items()}
        return tables

    def _carry(self, raw: Any, root: Settings) -> bool:
        if not (isinstance(raw, dict) and isinstance(raw.get("litellm_params"), dict)):
            return False
        name = str(raw.get("guardrail_name"))
        params = Settings(raw["litellm_params"], f"guardrails ({name[:100]})", root.environment)
        params.values |= params.section("optional_params").values
        kinds: dict[str, Callable[[Settings, list[str]], dict[str, Table]]] = {
            "presidio": self._presidio,
            "generic_guardrail_api": self._generic,
        }
        if not (read := kinds.get(str(params.take("guardrail")))):
            return False
        try:
            common: Table = {"unreadable": "allow"}  # as LiteLLM does
            if seconds := params.number("timeout"):
                common["timeout"] = float(seconds)
            tables = {self._title(name + end): t | common for end, t in read(params, _sides(params)).items()}
            for table in tables.values():
                GuardrailConfig.model_validate(table)
        except (LeftOut, ValidationError) as error:
            reason = error if isinstance(error, LeftOut) else "one of its settings is not valid here"
            self._notes.append(f"{params.where}: left out, since {reason}")
            return False
        self._tables.setdefault(name, {}).update(tables)
        if str(params.take("default_on")).lower() == "true":
            self._always.add(name)
        params.values = {key: value for key, value in params.values.items() if not _NOT_NEEDED.fullmatch(key)}
        self._report.add_untaken(params)
        return True

    def _title(self, name: str) -> str:
        title = re.sub(r"[^\w.-]+", "-", name)[-56:] or "guardrail"
        taken = {each for own in self._tables.values() for each in own}
        return f"{title}-{len(taken) + 1}" if title in taken else title

    def _presidio(self, params: Settings, sides: list[str]) -> dict[str, Table]:
        """What it blocks and what it masks become two guardrails."""
        scope = params.text("presidio_filter_scope") or "both"
        table: Table = {
            "kind": "presidio",
            "url": _address(params, "presidio_analyzer_api_base", "PRESIDIO_ANALYZER_API_BASE"),
            "check": ["input", "output"] if scope == "both" else [scope],
            "language": params.text("presidio_language") or "en",
        }
        if params.take("presidio_ad_hoc_recognizers"):
            advice = "copy the file's list to `params.ad_hoc_recognizers`"
            self._report.lose(
                "presidio_ad_hoc_recognizers", f"{params.where}: its recognizers are lost; {advice}"
            )
        if params.take("presidio_entities_deny_list"):
            self._notes.append(
                f"{params.where}: the kinds that it ignored now count; list the rest in `entities`"
            )
        scores = params.section("presidio_score_thresholds")
        least = {kind: float(scores.number(kind) or 0) for kind in list(scores.values)}
        by_action: dict[str, list[str]] = {}
        for entity, action in params.section("pii_entities_config").values.items():
            by_action.setdefault(str(action).lower(), []).append(entity)
        tables = {}
        for action, entities in (by_action or {"mask": []}).items():
            scored = (least.get(each, least.get("ALL", 0)) for each in entities or ("ALL", *least))
            own = {"action": action, "score_threshold": min(scored)} | (
                {"entities": entities} if entities else {}
            )
            tables[f"-{action}" if len(by_action) > 1 else ""] = table | own
        return tables

    def _generic(self, params: Settings, sides: list[str]) -> dict[str, Table]:
        url = _address(params, "api_base", "GENERIC_GUARDRAIL_API_BASE")
        table: Table = {"kind": "http", "url": url, "check": sides}
        if key := str(params.take("api_key") or ""):
            table["api_key_env"] = variable = key.removeprefix(REFERENCE)
            if variable == key or not variable.isidentifier():
                table["api_key_env"] = variable = f"GUARDRAIL_SECRET_{len(self._tables) + 1}"
                self._notes.append(f"{params.where}.api_key: a secret is never copied; put it in {variable}")
        for name in ("headers", "additional_provider_specific_params"):
            given, place = params.section(name), "headers" if name == "headers" else "params"
            plain = {k: v for k, v in given.values.items() if place == "params" and not _may_be_secret(k, v)}
            for each in given.values.keys() - plain.keys():
                self._report.lose(name, f"{given.where}.{each}: it may be a secret; add it to `{place}`")
            table |= {place: plain} if plain else {}
        is_open = params.take("unreachable_fallback") == "fail_open"
        if params.take("fail_on_error") is False or is_open:
            table["on_error"] = "allow"
        return {"": table}


def _may_be_secret(name: str, value: Any) -> bool:
    """Also whatever TOML could not hold."""
    if isinstance(value, dict):
        return any(not isinstance(key, str) or _may_be_secret(key, each) for key, each in value.items())
    if isinstance(value, list):
        return any(_may_be_secret(name, each) for each in value)
    if isinstance(value, str):
        return value.startswith(REFERENCE) or bool(re.search("key|secret|token|password|auth", name, re.I))
    return not isinstance(value, int | float)


def _sides(params: Settings) -> list[str]:
    mode = params.take("mode")
    modes = [str(each) for each in (mode if isinstance(mode, list) else [mode])]
    if not (modes and _SIDES.keys() >= set(modes)):
        raise LeftOut("its mode is only for the log, or depends on tags")
    return sorted({_SIDES[each] for each in modes})


def _address(params: Settings, key: str, variable: str) -> str:
    if not (url := params.text(key, variable)):
        raise LeftOut(f"it has no {key}; export {variable} and import again")
    return url if "://" in url else f"http://{url}"

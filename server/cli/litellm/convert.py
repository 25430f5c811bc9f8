"""A whole LiteLLM config, as Tollway's tables and a list of all that is not carried over."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from .groups import Deployment, Reader, as_model
from .guardrails import Guardrails
from .langfuse import export_of
from .report import Report
from .source import REFERENCE, LeftOut, Settings, environment_of


def _user_headers(general: Settings, notes: list[str]) -> list[str]:
    """Those that name the end user, whom LiteLLM calls a customer."""
    mappings = [each for each in general.sequence("user_header_mappings") if isinstance(each, dict)]
    names = [each.get("header_name") for each in mappings if each.get("litellm_user_role") == "customer"]
    if len(names) < len(mappings):
        notes.append("general_settings.user_header_mappings: only a customer's header is carried over")
    return [str(name) for name in (*names, general.text("user_header_name")) if name]


def _log(general: Settings) -> dict[str, Any]:
    log: dict[str, Any] = {}
    if general.take("disable_requester_ip_address_logging"):
        log["client_addresses"] = False
    key = "maximum_spend_logs_retention_period"
    if days := re.fullmatch(r"([1-9][0-9]{0,4})d", str(general.values.get(key))):
        log["retention_days"] = int(days[1])
        general.take(key)
    return log


class Conversion:
    """`document` is a valid config, and `report` names what it lacks. Neither holds a secret."""

    def __init__(
        self,
        source: dict[str, Any],
        wildcard_models: Sequence[str] = (),
        prices: dict[str, Any] | None = None,
    ) -> None:
        self.report = Report()
        self.notes = self.report.notes
        root = Settings(source, "", {})
        if "environment_variables" in root.values:
            self.notes.append("environment_variables: export those that hold keys where Tollway runs")
        root.environment = environment_of(root)
        self._router, self._library = root.section("router_settings"), root.section("litellm_settings")
        self._reader = Reader(
            self.report,
            prices,
            self._number(self._router, "timeout") or self._number(self._library, "request_timeout"),
            self._number(self._router, "stream_timeout"),
            self._enforces_rates(),
        )
        self._guardrails = Guardrails(root, self.report)
        self._models = {
            name: as_model(name, group, self.notes)
            for name, group in self._groups(root, wildcard_models).items()
        }
        self._add_aliases()
        self._add_fallbacks()
        used = {route["upstream"] for model in self._models.values() for route in model["routes"]}
        self.document: dict[str, Any] = {
            "upstreams": {
                name: table for name, table in self._reader.upstreams.tables.items() if name in used
            },
            "models": self._models,
            "guardrails": self._guardrails.tables(),
            "routing": self._routing(),
        }
        general = root.section("general_settings")
        if headers := _user_headers(general, self.notes):
            self.document["server"] = {"user_headers": headers}
        self.document["log"] = _log(general)
        self.document["export"] = export_of(source, self._library, self.report)
        self.report.add_untaken(root, general, self._library, self._router)

    def _enforces_rates(self) -> bool:
        """Whether LiteLLM holds a deployment to its `rpm` and `tpm`, which otherwise only weigh it."""
        router = self._router.values
        return bool(
            router.get("enable_pre_call_checks")
            or "usage-based" in str(router.get("routing_strategy"))
            or "enforce_model_rate_limits" in str(router.get("optional_pre_call_checks"))
        )

    def _groups(self, root: Settings, wildcard_models: Sequence[str]) -> dict[str, list[Deployment]]:
        credentials = {}
        for raw in root.sequence("credential_list"):
            credential = Settings(raw, "credential_list", root.environment)
            credentials[str(credential.take("credential_name"))] = credential.section("credential_values")
        groups: dict[str, list[Deployment]] = {}
        for name, entry, params in self._entries(root, wildcard_models):
            info = entry.section("model_info")
            try:
                if (reference := params.text("litellm_credential_name")) is not None:
                    if reference not in credentials:
                        raise LeftOut("its litellm_credential_name is not in credential_list")
                    params.values = credentials[reference].values | params.values
                deployment = self._reader.read(name, params, info)
            except LeftOut as reason:
                self.notes.append(f"{entry.where}: left out, since {reason}")
            else:
                groups.setdefault(name, []).append(deployment)
                self._guardrails.bind(name, params)
                self.report.add_untaken(params, info, entry)
        return groups

    def _entries(self, root: Settings, wanted: Sequence[str]) -> Iterator[tuple[str, Settings, Settings]]:
        """A wildcard stands for those of the wanted names that it is the closest match of."""
        raws = root.sequence("model_list")
        names = [root.name(Settings(raw, "model_list", {}).take("model_name") or "") for raw in raws]
        closest = {
            name: max((each for each in names if _match(each, name)), key=len, default=None)
            for name in wanted
            if name not in names
        }
        self.notes += [f"--model {name}: no wildcard matches it" for name in closest if not closest[name]]
        for number, (raw, pattern) in enumerate(zip(raws, names, strict=True)):
            where = f"model_list[{number}] ({pattern})"
            if not pattern:
                self.notes.append(f"{where}: left out, since it has no model_name")
                continue
            if pattern.startswith(REFERENCE):
                self.notes.append(f"{where}: left out, since its name is not set; export it and import again")
                continue
            if "*" in pattern:
                self.notes.append(f"{where}: a wildcard is not served; name each model in use with --model")
            for name in (
                [each for each in closest if closest[each] == pattern] if "*" in pattern else [pattern]
            ):
                entry = Settings(raw, f"model_list[{number}] ({name})", root.environment)
                entry.take("model_name")
                params = entry.section("litellm_params")
                if "*" in pattern and (match := _match(pattern, name)):
                    for part in match.groups():
                        params.values["model"] = str(params.values.get("model", "")).replace("*", part, 1)
                yield name, entry, params

    def _number(self, settings: Settings, key: str) -> float | None:
        try:
            number = settings.number(key)
        except LeftOut as reason:
            self.notes.append(f"{settings.where}: {reason}")
            return None
        return None if number is None else float(number)

    def _add_aliases(self) -> None:
        self._ids = {name: name for name in self._models}
        for given in (self._router.section("model_group_alias"), self._library.section("model_alias_map")):
            for alias, target in given.values.items():
                name = given.name(target.get("model") if isinstance(target, dict) else target)
                if alias in self._ids or name not in self._models:
                    cause = "the name is taken" if alias in self._ids else "its model is not carried over"
                    self.notes.append(f"{given.where}.{alias}: left out, since {cause}")
                else:
                    self._models[name].setdefault("aliases", []).append(alias)
                    self._ids[alias] = name

    def _add_fallbacks(self) -> None:
        direct: dict[str, list[str]] = {}
        for settings in (self._router, self._library):
            for entry in settings.sequence("fallbacks"):
                for name, targets in (entry if isinstance(entry, dict) else {"*": [entry]}).items():
                    owner = settings.name(name)
                    listed = targets if isinstance(targets, list) else [targets]
                    direct.setdefault(self._ids.get(owner, owner), self._known(listed, owner))
        for settings in (self._router, self._library):
            if default := settings.sequence("default_fallbacks"):
                direct.setdefault("*", self._known(default, "*"))
        for name in direct.keys() - self._models.keys() - {"*"}:
            self.notes.append(f"fallbacks of {name}: left out, since that model is not carried over")
        for name, model in self._models.items():
            # LiteLLM goes on to a fallback's own fallbacks. Tollway tries just those that are listed.
            chain, pending = [], [name]
            while pending:
                if (each := pending.pop(0)) in chain:
                    continue
                if self._models[each].get("task") == model.get("task"):
                    chain.append(each)
                    pending = direct.get(each, direct.get("*", [])) + pending
                elif each in direct.get(name, ()):
                    self.notes.append(f"fallbacks of {name}: {each} is left out, since it has another task")
            if chain[1:]:
                model["fallbacks"] = chain[1:]

    def _known(self, targets: list[Any], owner: str) -> list[str]:
        names = [self._router.name(each.get("model") if isinstance(each, dict) else each) for each in targets]
        for name in names:
            if name not in self._ids:
                self.notes.append(f"fallbacks of {owner}: {name} is left out, since it is not carried over")
        return [self._ids[name] for name in names if name in self._ids]

    def _routing(self) -> dict[str, float]:
        routing: dict[str, float] = {}
        for settings in (self._library, self._router):
            if (retries := self._number(settings, "num_retries")) is not None:
                routing["retries"] = min(int(retries), 10)
                if retries > 10:
                    self.notes.append(f"{settings.where}.num_retries: lowered to 10, which is the most")
            if (allowed := self._number(settings, "allowed_fails")) is not None:
                routing["failures_before_cooldown"] = int(allowed) + 1
            if cooldown := self._number(settings, "cooldown_time"):
                routing["cooldown"] = cooldown
        return routing


def _match(pattern: str, name: str) -> re.Match[str] | None:
    return re.fullmatch(re.escape(pattern).replace(r"\*", "(.*)"), name)

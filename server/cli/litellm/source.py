"""Reading LiteLLM's config.yaml, and keeping track of which settings were carried over."""

import json
import os
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

import yaml

from ....gateway.config import unseen_cause
from ....gateway.errors import SetupError

REFERENCE = "os.environ/"
MAX_BYTES = 8 * 2**20


class LeftOut(Exception):
    """A deployment cannot be carried over. The message says why, and quotes no secret."""


def read(path: Path) -> dict[str, Any]:
    """With its includes, merged as LiteLLM does: lists are extended, and other values replaced."""
    merged: dict[str, Any] = {}
    pending, seen = [path], set()
    while pending:
        file = pending.pop(0)
        if file.resolve() in seen:
            continue
        seen.add(file.resolve())
        document = _read_one(file)
        includes = document.pop("include", None) or []
        if not isinstance(includes, list):
            raise SetupError(f"{file}: include should be a list of files")
        pending += [file.parent / str(name) for name in includes]
        for key, value in document.items():
            extends = isinstance(value, list) and isinstance(merged.get(key), list)
            merged[key] = merged[key] + value if extends else value
    return merged


def read_prices(path: Path) -> dict[str, Any]:
    """LiteLLM's own price list, by model."""
    try:
        prices = json.loads(path.read_bytes())
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError):
        prices = None
    entries = prices.values() if isinstance(prices, dict) else ()
    if not any(isinstance(each, dict) and "litellm_provider" in each for each in entries):
        raise SetupError(f"{path}: not LiteLLM's model_prices_and_context_window.json")
    return dict(prices)


def _read_one(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SetupError(f"{path}: larger than {MAX_BYTES // 2**20} MB")
        document = yaml.safe_load(data := path.read_bytes())
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None
    except yaml.reader.ReaderError:
        raise SetupError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        # The library's message quotes the line, which may hold a key.
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        cause = "; indent with spaces, not tabs" if "'\\t'" in str(getattr(error, "problem", "")) else ""
        cause = cause or unseen_cause(data.decode(errors="replace"))
        raise SetupError(f"{path}: not valid YAML{place}{cause}") from None
    if not isinstance(document, dict):
        raise SetupError(f"{path}: not a LiteLLM config, which is a mapping with a model_list")
    return document


class Settings:
    """One mapping of the file. Whatever is never taken from it is reported as not carried over."""

    def __init__(self, values: object, where: str, environment: dict[str, str]) -> None:
        if values is not None and not isinstance(values, dict):
            raise SetupError(f"{where}: should be a mapping")
        self.values = {str(key): value for key, value in (values or {}).items() if value is not None}
        self.where, self.environment = where, environment

    def take(self, key: str) -> Any:
        return self.values.pop(key, None)

    def section(self, key: str) -> "Settings":
        return Settings(self.take(key), f"{self.where}.{key}".lstrip("."), self.environment)

    def sequence(self, key: str) -> list[Any]:
        value = self.take(key) or []
        if not isinstance(value, list):
            raise SetupError(f"{self.where}.{key}: should be a list".lstrip("."))
        return value

    def text(self, key: str, *usual_variables: str) -> str | None:
        """For what is no secret: a reference is resolved now, since only keys are read from variables."""
        value = self.take(key)
        if value is None:
            return next(filter(None, map(self.environment.get, usual_variables)), None)
        if isinstance(value, dict | list):
            raise LeftOut(f"{key} should be a single value")
        text = str(value).strip()
        if not text.startswith(REFERENCE):
            return text
        if found := self.environment.get(text.removeprefix(REFERENCE), "").strip():
            return found
        raise LeftOut(f"{key} is {text}, which is not set; export it and import again")

    def name(self, value: object) -> str:
        """A model's name, wherever it stands. A reference that is not set stays as it is."""
        text = str(value).strip()
        is_reference = text.startswith(REFERENCE)
        return (is_reference and self.environment.get(text.removeprefix(REFERENCE), "").strip()) or text

    def number(self, key: str) -> Decimal | None:
        """YAML reads 1e-6 as text. A float's shortest spelling is the one that was written."""
        if (text := self.text(key)) is None:
            return None
        try:
            if 0 <= (number := Decimal(text)) < 10**12:
                return number
        except InvalidOperation:
            pass
        raise LeftOut(f"{key} should be a number, and not negative")

    def untaken(self) -> Iterator[str]:
        return (f"{self.where}.{key}".lstrip(".") for key in self.values)


def environment_of(root: Settings) -> dict[str, str]:
    """The file's own variables outrank the process's."""
    own = root.section("environment_variables").values
    return {**os.environ} | {
        name: os.environ.get(str(value).removeprefix(REFERENCE), "")
        if str(value).startswith(REFERENCE)
        else str(value)
        for name, value in own.items()
    }

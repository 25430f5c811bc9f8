"""The server's log, as text or JSON. A bug is logged without its message, which may quote a prompt."""

import logging
import traceback
from datetime import UTC, datetime
from typing import Any

import orjson

log = logging.getLogger(__name__)
requests = logging.getLogger(f"{__name__}.requests")


def log_failure(subject: str, error: BaseException, inference_id: str | None = None) -> None:
    log.error("%s failed with %s", subject, _without_message(error), extra=about(inference_id))


def about(inference_id: str | None) -> dict[str, Any]:
    """The `extra` of a line that belongs to a paid request."""
    return {"fields": {"inference_id": inference_id} if inference_id else {}}


def _without_message(error: BaseException) -> str:
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    return getattr(record, "fields", {})


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        first, newline, rest = record.message.partition("\n")
        pairs = "".join(f" {name}={orjson.dumps(value).decode()}" for name, value in _fields(record).items())
        return f"{self.formatTime(record)} {record.levelname} {first}{pairs}{newline}{rest}"


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage().encode(errors="replace").decode(),
            **_fields(record),
        }
        if record.exc_info and (error := record.exc_info[1]):
            line["exception"] = _without_message(error)
        return orjson.dumps(line).decode()


def settings(style: str) -> dict[str, Any]:
    """For `logging.config.dictConfig`, in every worker."""
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"line": {"()": JsonFormatter if style == "json" else TextFormatter}},
        "handlers": {"terminal": {"class": "logging.StreamHandler", "formatter": "line"}},
        "root": {"handlers": ["terminal"], "level": "WARNING"},
        "loggers": {requests.name: {"level": "INFO"}},
    }

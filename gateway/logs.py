"""Logging a bug without its message, which may quote a prompt."""

import logging
import traceback

log = logging.getLogger(__name__)


def log_failure(subject: str, error: BaseException) -> None:
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s failed with %s\n%s", subject, type(error).__name__, frames)

"""Ways for a `Proxy` to spoil an answer."""

import re
from decimal import Decimal

GONE = object()


def on(path, change, status=200, stream=False, holding=b""):
    def tamper(exchange):
        matches = re.fullmatch(path, exchange.path.partition("?")[0]) and holding in exchange.sent
        if matches and (exchange.status, exchange.streamed) == (status, stream):
            change(exchange)

    return tamper


def _put(container, key, value):
    if value is GONE:
        container.pop(key, None)
    else:
        container[key] = value(container[key]) if callable(value) else value


def header(name, value):
    return lambda exchange: _put(exchange.headers, name, value)


def field(path, value):
    def change(exchange):
        container = body = exchange.json
        *steps, last = [int(step) if step.isdigit() else step for step in path.split(".")]
        for step in steps:
            container = container[step]
        _put(container, last, value)
        exchange.answer(exchange.status, body)

    return change


def text(pattern, replacement, count=1):
    def change(exchange):
        exchange.content = re.sub(pattern.encode(), replacement.encode(), exchange.content, count=count)

    return change


def without_event(mark):
    return text(rf"(event: .*\n)?data: .*{mark}.*\n\n", "")


def status(code):
    return lambda exchange: setattr(exchange, "status", code)


def plus(amount):
    return lambda value: f"{Decimal(value) + Decimal(amount):f}" if isinstance(value, str) else value + amount

"""The one way out to the network. It keeps to the given URLs, the budget and Retry-After."""

import json
from decimal import Decimal
from time import monotonic, sleep
from typing import Any

import httpx

from .answer import PLAIN_DECIMAL, Answer
from .document import Document
from .models import Model
from .options import Options
from .routes import TINY, Usage, route_of, usage_of
from .verdicts import Unable

TRIES = 3
MOST_BYTES = 32 * 2**20
HIDDEN_PROMPT = 1000  # tokens allowed for what an engine adds to a prompt
MOST_OUTPUT = 4 * TINY


class Client:
    def __init__(self, options: Options, document: Document) -> None:
        self.history: list[Answer] = []
        self.spent = Decimal(0)
        self.models: dict[str, Model] = {}  # those in use, by task
        self.secrets = {options.key: "TOLLWAY_KEY"}  # each with the variable that stands for it in reports
        self._options, self._document = options, document
        self._http = httpx.Client(timeout=options.timeout)

    def close(self) -> None:
        self._http.close()

    def origin(self, method: str, path: str) -> str:
        operation = self._document.match(method, path.partition("?")[0])
        is_console = operation and operation.kind == "public" and not path.startswith("/v1/")
        return (is_console and self._options.console_url) or self._options.url

    def call(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        headers: dict[str, str] | None = None,
        credentials: dict[str, str] | None = None,
        patient: bool = True,
    ) -> Answer:
        """Sends bytes as they are and any other body as JSON, with the key unless `credentials` is given."""
        operation = self._document.match(method, path.partition("?")[0])
        if credentials is None:
            credentials = bearer(self._options.key) if operation and operation.keyed else {}
        fields = httpx.Headers({} if body is None else {"content-type": "application/json"})
        fields.update({**(headers or {}), **credentials})
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = httpx.Request(method, self.origin(method, path) + path, headers=fields, content=content)
        paid = operation and operation.kind == "inference"
        route = route_of(operation)
        model = self.models.get(route.task if route else "chat") if paid else None

        for tries_left in reversed(range(TRIES if patient else 1)):
            worst = self.worst_case(model, len(request.content))
            if paid and not self.can_spend(worst):
                limit = self._options.max_spend
                raise Unable(f"stopped at --max-spend {limit}, with ${self.spent.normalize():f} spent")
            self.spent += worst  # and stays so if the answer is lost
            answer = Answer(request, operation, *self._exchange(request))
            self.spent += (_charge(answer, model, worst) if paid else 0) - worst
            self.history.append(answer)
            if (delay := _retry_after(answer)) is None or not tries_left:
                break
            if delay > self._options.timeout:
                raise Unable(f"{path} asks for a wait of {delay} s, which is longer than --timeout")
            sleep(delay)
        return answer

    def worst_case(self, model: Model | None, size: int) -> Decimal:
        """No token is shorter than a byte, and no prompt of the suite's is longer than two windows."""
        if not model or not model.rates:
            return Decimal(0)
        prompt = min(size, 2 * (model.window or size)) + HIDDEN_PROMPT
        usages = (Usage(prompt, 0, 0, MOST_OUTPUT), Usage(0, 0, prompt, MOST_OUTPUT))
        return max(map(model.rates.cost, usages))

    def can_spend(self, amount: Decimal) -> bool:
        return self.spent + amount <= self._options.max_spend

    def _exchange(self, request: httpx.Request) -> tuple[int, httpx.Headers, bytes]:
        deadline, content = monotonic() + self._options.timeout, bytearray()
        where = f"{request.method} {request.url}"
        try:
            with self._http.stream(
                request.method, request.url, headers=request.headers, content=request.content
            ) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > MOST_BYTES or monotonic() > deadline:
                        raise Unable(f"{where}: the answer did not end within --timeout and 32 MiB")
        except httpx.HTTPError as error:
            raise Unable(f"{where}: {type(error).__name__}: {error}") from None
        return response.status_code, response.headers, bytes(content)


def bearer(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"}


def _charge(answer: Answer, model: Model | None, worst: Decimal) -> Decimal:
    """The higher of what the deployment says and what its rates give."""
    stated = answer.headers.get("x-response-cost", "")
    figures = [Decimal(stated)] if PLAIN_DECIMAL.fullmatch(stated) else []
    if model and model.rates and (usage := usage_of(answer)):
        figures.append(model.rates.cost(usage))
    return max(figures, default=worst if answer.ok else Decimal(0))


def _retry_after(answer: Answer) -> int | None:
    delay = answer.headers.get("retry-after", "")
    retryable = answer.status in (429, 503) and answer.headers.get("x-should-retry") != "false"
    return int(delay) if retryable and delay.isdecimal() else None

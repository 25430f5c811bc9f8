"""The one way out to the network. It keeps to the given URLs, the budget and Retry-After."""

import json
import re
from decimal import Decimal
from time import monotonic, sleep
from typing import Any

import httpx

from .answer import PLAIN_DECIMAL, Answer
from .document import Document, Json, Operation
from .exchange import Exchange
from .models import Model
from .options import Options
from .routes import route_of, usage_of
from .samples import EXAMPLES, File
from .verdicts import Inconclusive

TRIES = 3
NOT_SERVED = (404, 405, 501)
MOST_BYTES = 32 * 2**20
_MINTED = re.compile(r"sk-tw-\w{24,}")  # a whole key, not its hint
# The operations that cost money and have no row in ROUTES, each with the task of the model that works.
# Most are charged later, unseen, so their worst case stays counted as spent.
_OTHER_WORK = {
    **dict.fromkeys(("createBatch", "createRun", "createThreadAndRun", "submitToolOutputs"), "chat"),
    **dict.fromkeys(
        ("createVectorStore", "createVectorStoreFile", "createVectorStoreFileBatch"), "embedding"
    ),
    "createMessageBatch": "chat",
    "searchVectorStore": "embedding",
    "createFineTuningJob": "training",
}


class Client:
    """Sends every request of a run, and keeps each answer so that later checks can examine it."""

    def __init__(self, options: Options, document: Document) -> None:
        self.history: list[Answer] = []
        self.spent = Decimal(0)
        self.listed: dict[str, Model] = {}
        self.models: dict[str, Model] = {}  # those in use, by task
        self.secrets = {options.key: "TOLLWAY_KEY"}  # each with the variable that stands for it in reports
        if options.operator_key:
            self.secrets[options.operator_key] = "TOLLWAY_OPERATOR_KEY"
        self._options, self._document = options, document
        # No connection is reused: a server may close one just as the next request leaves, and to send that
        # again could charge twice.
        self._http = httpx.Client(timeout=options.timeout, limits=httpx.Limits(max_keepalive_connections=0))

    def close(self) -> None:
        self._http.close()

    def origin(self, method: str, path: str) -> str:
        operation = self._document.match(method, path.partition("?")[0])
        is_console = operation and operation.kind == "public" and not path.startswith("/v1/")
        return (is_console and self._options.console_url) or self._options.url

    def credentials(self, key: str) -> dict[str, str]:
        return {"x-api-key": key} if self._options.profile == "anthropic" else bearer(key)

    def lacks(self, answer: Exchange) -> bool:
        """Whether the answer's route is not served. A 404 for an id or an unknown model does not show it."""
        if answer.status not in NOT_SERVED or answer.parameters:
            return False
        route = answer.request.method, answer.request.url.path
        alike = [each for each in self.history if (each.request.method, each.request.url.path) == route]
        ordinary = any(b"absent" not in each.request.content for each in alike)
        return ordinary and all(each.status in (401, *NOT_SERVED) for each in alike)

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
        """Sends the key unless `credentials` is given. Bytes go as they are, a body with a file as a form."""
        operation = self._document.match(method, path.partition("?")[0])
        if credentials is None:
            key = (operation and operation.withheld and self._options.managing_key) or self._options.key
            credentials = self.credentials(key) if operation and operation.keyed else {}
        media_type, content = _encoded(body)
        fields = httpx.Headers({} if body is None else {"content-type": media_type})
        if self._options.profile == "anthropic":
            fields["anthropic-version"] = "2023-06-01"
        fields.update({**(headers or {}), **credentials})
        request = httpx.Request(method, self.origin(method, path) + path, headers=fields, content=content)
        paid = operation and (operation.kind == "inference" or operation.id in _OTHER_WORK)
        model, worst = (
            self._worst_case(operation, len(request.content)) if operation and paid else (None, Decimal(0))
        )

        for tries_left in reversed(range(TRIES if patient else 1)):
            if paid:
                self.spend(worst)  # and it stays spent if the answer is lost
            answer = Answer(request, operation, *self._exchange(request))
            self.spent += (_charge(answer, model, worst) if paid else 0) - worst
            self.history.append(answer)
            if operation and operation.withheld:
                self.secrets |= dict.fromkeys(_MINTED.findall(answer.text), "MINTED_KEY")
            if (delay := _retry_after(answer)) is None or not tries_left:
                break
            if delay > self._options.timeout:
                raise Inconclusive(f"{path} asks for a wait of {delay} s, which is longer than --timeout")
            sleep(delay)
        return answer

    def _worst_case(self, operation: Operation, size: int) -> tuple[Model | None, Decimal]:
        route = route_of(operation)
        task = route.task if route else _OTHER_WORK.get(operation.id, "chat")
        model = self.models.get(task)
        if task == "embedding" and not route:  # the deployment chooses a vector store's model
            embedders = [each for each in self.listed.values() if each.task == task]
            model = max(embedders, key=lambda each: each.worst_case(size), default=None)
        if task == "training" and model and model.rates:
            return model, model.rates.flat_cost({"training": len(EXAMPLES.content)})
        return model, model.worst_case(size) if model else Decimal(0)

    def can_spend(self, amount: Decimal) -> bool:
        return self.spent + amount <= self._options.max_spend

    def spend(self, amount: Decimal) -> None:
        if not self.can_spend(amount):
            limit = self._options.max_spend
            raise Inconclusive(f"stopped at --max-spend {limit}, with ${self.spent.normalize():f} spent")
        self.spent += amount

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
                        raise Inconclusive(f"{where}: the answer did not end within --timeout and 32 MiB")
        except httpx.HTTPError as error:
            raise Inconclusive(f"{where}: {type(error).__name__}: {error}") from None
        return response.status_code, response.headers, bytes(content)


def bearer(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"}


def _encoded(body: Any) -> tuple[str, bytes | None]:
    if body is None or isinstance(body, bytes):
        return "application/json", body
    if not (isinstance(body, dict) and any(isinstance(value, File) for value in body.values())):
        return "application/json", json.dumps(body).encode()
    media_type = "multipart/form-data; boundary=conformance-boundary"  # fixed, so that a seed repeats a run
    form = httpx.Request("POST", "/", headers={"content-type": media_type}, files=_parts(body))
    return media_type, form.read()


def _parts(fields: Json) -> list[tuple[str, Any]]:
    """As OpenAI's SDKs write a form: `name[]` for each item of a list, and `name[field]` for an object."""
    parts: list[tuple[str, Any]] = []
    for name, value in fields.items():
        if isinstance(value, File):
            parts.append((name, value))
        elif isinstance(value, dict):
            parts += _parts({f"{name}[{inner}]": item for inner, item in value.items()})
        elif isinstance(value, list):
            parts += [part for item in value for part in _parts({f"{name}[]": item})]
        elif value is not None:
            text = value if isinstance(value, str) else json.dumps(value)
            parts.append((name, (None, text.encode(errors="replace"))))
    return parts


def _charge(answer: Answer, model: Model | None, worst: Decimal) -> Decimal:
    """The higher of what the deployment says and what its rates give."""
    stated = answer.headers.get("x-response-cost", "")
    figures = [Decimal(stated)] if PLAIN_DECIMAL.fullmatch(stated) else []
    if model and model.rates and (usage := usage_of(answer)):
        figures += [model.rates.cost(usage)] if usage.shows_tokens or not model.rates.by_tokens else []
    return max(figures, default=worst if answer.ok else Decimal(0))


def _retry_after(answer: Answer) -> int | None:
    delay = answer.headers.get("retry-after", "")
    retryable = answer.status in (429, 503) and answer.headers.get("x-should-retry") != "false"
    return int(delay) if retryable and delay.isdecimal() else None

"""The deployment under test, as the checks see it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from . import models
from .answer import Answer
from .client import Client, bearer
from .document import ABSENT, Document, Json, fill
from .exchange import value_at
from .generation import tame
from .models import Model
from .options import NO_KEY, VENDORS, Options
from .rates import Rates
from .routes import BY_NAME, ROUTES, Route, route_of
from .samples import PROMPT, TINY
from .verdicts import Inconclusive, Skip, Violation, at_least_one

COUNT_TOKENS = "/v1/messages/count_tokens"
WRONG_KEY = "conformance-wrong-key"
REQUESTS_PER_TASK = 200  # about the most that a full run pays for, on a model that is not for chat


class Endpoint(NamedTuple):
    """A route at one of its paths."""

    route: Route
    path: str
    stream: bool


class Probe(NamedTuple):
    """A request that should succeed, ready to be sent in any variation."""

    method: str
    path: str
    body: Json | None = None


class Target:
    """Holds the ordinary exchanges that many checks look at, so that each is paid for once."""

    def __init__(self, options: Options, document: Document) -> None:
        self.options, self.document = options, document
        self.client = Client(options, document)
        self.call = self.client.call
        self.listed: dict[str, Model] = {}
        self.violations: list[Violation] = []  # of the check that is running
        self.memo: dict[object, Any] = {}  # what one check has learnt or paid for, and another needs
        self._answers: dict[tuple[str, bool], list[Answer]] = {}
        self._too_expensive: dict[str, str] = {}  # by task, the reason

    @contextmanager
    def apart(self) -> Iterator[None]:
        """A violation inside is noted, and the check goes on, so that one fault hides no other."""
        try:
            yield
        except Violation as violation:
            self.violations += [violation, *violation.others]

    def connect(self) -> None:
        options = self.options
        self.served = self.call("GET", "/v1/models")
        if self.served.status in (401, 403):
            advice = "needs a key; give --key" if options.key == NO_KEY else "refuses the key"
            raise Inconclusive(f"{options.url} {advice} ({self.served.status})")
        if not self.served.ok and not (
            options.profile in VENDORS and (options.model or options.embedding_model)
        ):
            advice = "; give --model" if options.profile in VENDORS else ""
            raise Inconclusive(
                f"{self.served.request.url} answered {self.served.status}, so no model is known{advice}"
            )
        self.metadata = self.call("GET", "/v1/model/info")
        self.listed = self.client.listed = models.discover(self.served, self.metadata)
        self.client.models = models.choose(self.listed, options)
        # An expensive task is left out whole, so that it cannot use up the budget of all the other checks.
        for task, model in list(self.client.models.items()):
            need = REQUESTS_PER_TASK * model.worst_case(len(PROMPT))
            if task not in ("chat", "training") and need > self.options.max_spend:
                self._too_expensive[task] = f"judging {model.id} could cost ${need:.2f}; raise --max-spend"
                del self.client.models[task]
                free = [each for each in self.listed.values() if each.task == task and not each.charges]
                if free and model.id != self.options.model:
                    self.client.models[task] = free[0]

    @property
    def model(self) -> Model:
        return self.model_of("chat")

    def model_of(self, task: str) -> Model:
        if task not in self.client.models:
            raise Skip(self._too_expensive.get(task, f"the deployment lists no {task} model"))
        return self.client.models[task]

    def model_for(self, route: Route) -> Model:
        if not self._is_served(route):
            raise Skip(f"{self.model.id} cannot continue a raw prompt; try another --model")
        return self.model_of(route.task)

    def _is_served(self, route: Route) -> bool:
        return route is not BY_NAME["completions"] or self._completes

    @cached_property
    def _completes(self) -> bool:
        """No listing says which chat models serve /v1/completions. The others are refused by name."""
        body = BY_NAME["completions"].body(PROMPT, TINY) | {"model": self.model.id}
        answer = self.call("POST", "/v1/completions", body)
        refusal = answer.status, value_at(answer.json, "error.code"), value_at(answer.json, "error.param")
        return refusal != (400, "unsupported_parameter", "model")

    def rates_for(self, answer: Answer) -> Rates | None:
        route = route_of(answer.operation)
        return self.model_for(route).rates if route else None

    @property
    def routes(self) -> list[Route]:
        offered = self.document.operations
        listed = [
            route for route in ROUTES if route.operation in offered and route.task in self.client.models
        ]
        return list(filter(self._is_served, listed))

    def endpoints(self, route: Route, *, stream: bool) -> Iterator[Endpoint]:
        """A route's path and its aliases. Where a path ends in a verb, the verb says whether it streams."""
        if stream and not route.streaming:
            return
        operation = (stream and route.streaming and route.streaming.operation) or route.operation
        for path in self.document.operations[operation].paths:
            if ":" not in path or (":stream" in path) == stream:
                yield Endpoint(route, path, stream)

    def probe(
        self, endpoint: Endpoint, text: str = PROMPT, *, limit: int = TINY, model: str = "", **fields: Any
    ) -> Probe:
        route, path, stream = endpoint
        model = model or self.model_for(route).id
        body = route.body(text, limit) | ({} if "{model}" in path else {"model": model})
        if stream and route.streaming:
            path += route.streaming.query
            body |= route.streaming.switch
        return Probe("POST", fill(path, model=model), body | fields)

    def request(self, route: str, text: str = PROMPT, *, stream: bool = False, **fields: Any) -> Probe:
        return self.probe(next(self.endpoints(BY_NAME[route], stream=stream)), text, **fields)

    def ask(self, route: str, text: str = PROMPT, **fields: Any) -> Answer:
        return self.call(*self.request(route, text, **fields))

    def count(self, text: str = PROMPT, **fields: Any) -> Answer:
        body = {"model": self.model.id, "messages": [{"role": "user", "content": text}], **fields}
        return self.call("POST", COUNT_TOKENS, body).expect_status(200)

    def inference_probes(self, *, stream: bool = False, **variation: Any) -> list[Probe]:
        endpoints = [endpoint for route in self.routes for endpoint in self.endpoints(route, stream=stream)]
        return [self.probe(endpoint, **variation) for endpoint in endpoints]

    @cached_property
    def utility_probes(self) -> list[Probe]:
        counted = {route.counter: route.name for route in self.routes}
        probes = []
        for operation in self.document.operations.values():
            paths = [fill(path, model=self.model.id) for path in operation.paths]
            if operation.id in counted:
                probes += [Probe("POST", path, self.request(counted[operation.id]).body) for path in paths]
            elif operation.id in (
                "listServedModels",
                "getServedModel",
                "listModelMetadata",
                "getKeyStanding",
            ):
                probes += [Probe("GET", path) for path in paths]
        return probes

    def answers(self, route: Route, *, stream: bool) -> list[Answer]:
        """To the route's tiny request, on its path and each alias."""
        if (route.name, stream) not in self._answers:
            probes = map(self.probe, self.endpoints(route, stream=stream))
            self._answers[route.name, stream] = [self.call(*probe) for probe in probes]
        return self._answers[route.name, stream]

    @property
    def wholes(self) -> list[Answer]:
        return [answer for route in self.routes for answer in self.answers(route, stream=False)]

    @property
    def streams(self) -> list[Answer]:
        return [answer for route in self.routes for answer in self.answers(route, stream=True)]

    @cached_property
    def utilities(self) -> list[Answer]:
        return [self.call(*probe) for probe in self.utility_probes]

    @cached_property
    def malformed(self) -> list[Answer]:
        """Answers to a body with no prompt, and to one that is not JSON."""
        paths = [path for _, path, body in self.inference_probes() + self.utility_probes if body]
        return [self.call("POST", path, body) for path in paths for body in (self._bare(path), b'{"model":')]

    def _bare(self, path: str) -> Json:
        """It has an output limit, since some servers generate from no prompt."""
        operation = self.document.match("POST", path)
        assert operation
        return {"model": self.model.id, **tame({}, operation, self.document.widened, self.model.id)}

    @cached_property
    def unknown_model(self) -> list[Answer]:
        probes = self.inference_probes(model=ABSENT) + self.inference_probes(model=ABSENT, stream=True)
        return [self.call(*probe) for probe in probes]

    @cached_property
    def rejected(self) -> list[Answer]:
        """Answers to no key and to a wrong one."""
        probes = self.inference_probes() + self.utility_probes
        wrong: list[dict[str, str]] = [{}, bearer(WRONG_KEY), {"x-api-key": WRONG_KEY}]
        return [self.call(*probe, credentials=credentials) for probe in probes for credentials in wrong]

    @cached_property
    def deprecated(self) -> list[Answer]:
        """A count for each chat model that is listed as deprecated."""
        return [self.count(model=m.id) for m in self.listed.values() if m.deprecated and m.task == "chat"]

    @cached_property
    def catalog(self) -> Answer:
        return self.call("GET", "/api/catalog")

    @cached_property
    def tools(self) -> list[Json]:
        """Those that the deployment itself runs for the key."""
        return value_at(self.call("GET", "/v1/key").json, "tools") or []

    def tool(self, kind: str) -> Json:
        """The first of this kind."""
        return at_least_one([each for each in self.tools if each.get("type") == kind], f"{kind} tool")[0]

    @cached_property
    def offer(self) -> Answer:
        return self.call("GET", "/api/agent-key")

    @cached_property
    def published(self) -> Answer:
        return self.call("GET", "/openapi.json")

    @cached_property
    def minted(self) -> Answer:
        answer = self.call("POST", "/api/agent-key", patient=False)
        if isinstance(answer.json, dict) and (key := answer.json.get("key")):
            self.client.secrets[str(key)] = "TRIAL_KEY"
        return answer

    def refusals(self) -> list[Answer]:
        return self.malformed + self.unknown_model

    def seen(self, kind: str, *statuses: int, after: list[Answer]) -> list[Answer]:
        """The answers in `after`, then all others of the run so far, from one kind of operation."""
        answers = [
            answer
            for answer in dict.fromkeys(after + self.client.history)
            if answer.operation and answer.operation.kind == kind
            if answer.status in statuses or not statuses
        ]
        return at_least_one(answers, f"{kind} {' or '.join(map(str, statuses)) or 'answer'}")

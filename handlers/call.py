"""What a handler is given, what it may give back, and how it is tied to its operation."""

import re
from collections.abc import AsyncGenerator, Callable, Coroutine, Mapping
from dataclasses import dataclass
from datetime import datetime
from types import MappingProxyType
from typing import IO, Concatenate, Generic, Never, ParamSpec, TypeAlias, cast

from typing_extensions import TypeVar

from ..gateway.accounts import events
from ..gateway.billing.labels import from_headers
from ..gateway.caller import Caller
from ..gateway.config import TaskName
from ..gateway.deployment import Deployment
from ..gateway.errors import Refusal, SetupError
from ..gateway.limits.limiter import Share
from ..gateway.models.catalog import Model
from ..gateway.resources.responses.memory import ConnectionMemory
from ..gateway.scope import Scope
from ..gateway.store.rows import Author, Labels
from ..gateway.store.transaction import Transaction
from ..gateway.store.users import Person
from ..generated.operations import EventStream, OtherMedia, SeeOther, Signature

P = ParamSpec("P")
Result = TypeVar("Result")
Answer = TypeVar("Answer", default=object)
Body = TypeVar("Body", covariant=True, default=object)
Parameters = TypeVar("Parameters", covariant=True, default=object)


@dataclass(frozen=True, slots=True)
class Notice:
    """That something is deprecated, or has a date of removal."""

    deprecated_at: datetime | None
    sunset_at: datetime | None


class Call(Scope, Generic[Body, Parameters]):
    """The scope of a request that has passed the document's checks.

    A helper names only the body and the parameters that it reads. A bare `Call` can read neither.
    """

    body: Body
    parameters: Parameters  # of the path and the query
    memory: ConnectionMemory | None = None  # if it came as a message on a WebSocket
    address: str | None = None  # the client's
    quota_address = ""  # the client as public quotas count it
    signed_body = b""  # the body as it came, if the operation has `x-signed-body`
    cookies: Mapping[str, str] = MappingProxyType({})  # for an operation that takes a session
    person: Person | None = None  # if the session is a person's; there is then no key
    roles: frozenset[str] = frozenset()  # those of the person's that count for what the request names
    author: Author = Author()  # of what it changes; only an operation that manages has one

    def __init__(self, deployment: Deployment, headers: dict[str, str], caller: Caller) -> None:
        super().__init__(deployment, Share(deployment.limiter, is_free=True), caller)
        self.headers = headers
        self.permissions: frozenset[str] = frozenset()  # of the key
        self.session: str | None = None  # its token, if the key was found by a cookie
        self.reply_headers: dict[str, str] = {}
        self.notices: list[Notice] = []
        self.unknown_fields: list[str] = []  # of a paid request's body: those that no code reads

    @property
    def labels(self) -> Labels:
        """Those of its headers."""
        return from_headers(self.headers, self.deployment.config.server.user_headers)

    async def change(
        self, work: Callable[Concatenate[Transaction, P], Result], *args: P.args, **kwargs: P.kwargs
    ) -> Result:
        """A write whose events name the one who calls."""
        return await self.deployment.store.write(events.by(self.author, work), *args, **kwargs)

    async def model(self, name: str, *tasks: TaskName) -> Model:
        """Looks the model up for this key, and notes its deprecation for the answer's headers."""
        model = await self.deployment.models.find(self.key, name, *tasks)
        if (ticket := getattr(self, "ticket", None)) and not ticket.has_model:
            ticket.note_model(name, model.id)
        if model.config.deprecated_at or model.config.sunset_at:
            self.notices.append(Notice(model.config.deprecated_at, model.config.sunset_at))
        return model

    async def serving_models(self) -> list[Model]:
        """Those that this key may use."""
        return [model for model in await self.deployment.models.available(self.key) if model.serving]

    async def note_refused_model(self) -> None:
        """Logs the model of a paid request that was refused early, unless the key may not know of it."""
        body = getattr(self, "body", None)
        name = body.get("model") if isinstance(body, dict) else None
        if self.ticket.has_model or not isinstance(name, str):
            return
        try:
            self.ticket.note_model(name, (await self.deployment.models.find(self.key, name)).id)
        except Refusal as refusal:
            if refusal.code != "model_not_found" and (model := self.deployment.catalog.names.get(name)):
                self.ticket.note_model(name, model.id)


@dataclass(slots=True)
class Stream(EventStream, OtherMedia):
    """An answer in chunks. The status waits for the first, so an early refusal is an ordinary one."""

    media_type: str | Callable[[], str]  # a function, if only the first chunk tells
    chunks: AsyncGenerator[object]  # bytes, or what `write` takes
    # Its last bytes, if it is refused after its status was sent. Without them, it is left unfinished.
    write_error: Callable[[Refusal], bytes] | None = None
    keep_alive: bytes = b""  # that its clients pass over, if its format has any such
    write: Callable[[Never], bytes] | None = None  # the sender calls it, which spares each chunk a generator


@dataclass(slots=True)
class Content(OtherMedia):
    """A whole answer that is not JSON."""

    media_type: str
    body: bytes
    status: int = 200


class StreamedJson(Stream, Generic[Answer]):
    """An answer of the given type, which is too long to encode at once."""


class EncodedJson(Content, Generic[Answer]):
    """An answer of the given type, which a library has already encoded."""

    def __init__(self, body: bytes, status: int) -> None:
        super().__init__("application/json", body, status)


@dataclass(slots=True)
class Redirect(SeeOther):
    """Sends a browser on to a page, after a form."""

    location: str


@dataclass(slots=True)
class Download(OtherMedia):
    """A seekable file, which the server sends from its start and then closes."""

    media_type: str
    file: IO[bytes]


Handler: TypeAlias = Callable[[Call[Body, Parameters]], Coroutine[object, object, Answer]]


def handler_name(operation_id: str) -> str:
    return re.sub("(?=[A-Z])", "_", operation_id).lower()


def handles(
    signature: Signature[Body, Parameters, Answer],
) -> Callable[
    [Handler[Body, Parameters, Answer | EncodedJson[Answer] | StreamedJson[Answer]]],
    Handler[Body, Parameters, Answer],
]:
    """Has mypy check a handler against its operation. The function is marked, not wrapped."""

    def mark(handler: Handler[Body, Parameters, object]) -> Handler[Body, Parameters, Answer]:
        if handler.__name__ != handler_name(signature.operation_id):
            raise SetupError(
                f"{handler.__name__}() has the signature of another operation, {signature.operation_id}"
            )
        vars(handler)["signature"] = signature
        return cast("Handler[Body, Parameters, Answer]", handler)

    return mark

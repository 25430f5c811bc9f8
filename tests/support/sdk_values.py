"""Random JSON that is valid by an SDK's own types: its TypedDicts for requests, its models for answers."""

import collections.abc
import datetime
import enum
import random
import types
import typing
from functools import cache

import pydantic
import typing_extensions as extensions

DEEPEST = 5  # below it, only required fields are drawn


def branches(kind):
    """The members of a union, without None and without what only annotates them."""
    origin, inner = extensions.get_origin(kind), extensions.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return [branch for each in inner for branch in branches(each)]
    if origin in (typing.Annotated, extensions.Required, extensions.NotRequired):
        return branches(inner[0])
    if hasattr(kind, "__value__"):
        return branches(kind.__value__)
    return [] if kind is type(None) else [kind]


def members(kind):
    """The kinds of element in the list that is one of a type's branches."""
    lists = (each for each in branches(kind) if extensions.get_args(each) and not _is_literal(each))
    return branches(extensions.get_args(next(lists))[0])


@cache
def fields(kind):
    """Each field's name in JSON, with its type and whether it is required."""
    if issubclass(kind, pydantic.BaseModel):
        kind.model_rebuild()
        return {
            each.alias or name: (each.annotation, each.is_required())
            for name, each in kind.model_fields.items()
        }
    hints = extensions.get_type_hints(kind, include_extras=True)
    return {name: (hint, extensions.get_origin(hint) is extensions.Required) for name, hint in hints.items()}


def _is_literal(kind):
    return extensions.get_origin(kind) in (typing.Literal, extensions.Literal)


class Drawer:
    """`fixed` has the value of each field that cannot take any of its type; None leaves an optional one out."""

    def __init__(self, seed, fixed):
        self._random, self._fixed = random.Random(seed), fixed

    def __call__(self, kind, depth=0):
        choose = self._random.choice
        kind = choose(branches(kind) or [None])
        origin, inner = extensions.get_origin(kind) or kind, extensions.get_args(kind)
        if kind is None:
            return None
        if _is_literal(kind):
            return choose(inner)
        if isinstance(kind, enum.EnumMeta):
            return choose(list(kind)).value
        if extensions.is_typeddict(kind) or (isinstance(kind, type) and issubclass(kind, pydantic.BaseModel)):
            return self._object(kind, depth)
        if origin is dict:
            return {"key": self(inner[1] if inner else str, depth + 1)}
        if inner and (
            origin in (list, collections.abc.Iterable, collections.abc.Sequence) or "Sequence" in str(origin)
        ):
            return [self(inner[0], depth + 1) for _ in range(choose((1, 2)))]
        plain = {
            str: choose(("bolts", "nuts", "pins")),
            bytes: "AAAA",
            int: choose((1, 2)),
            float: choose((0.25, 0.5)),
            bool: choose((True, False)),
            datetime.datetime: "2030-01-01T00:00:00Z",
        }
        return plain.get(kind, {"any": "thing"})

    def _object(self, kind, depth):
        drawn = {}
        for name, (inner, is_required) in fields(kind).items():
            if is_required or (depth < DEEPEST and self._random.random() < 0.6):
                fixed = self._fixed.get(f"{kind.__name__}.{name}", self._fixed.get(name, ...))
                if fixed is ... or (fixed is None and is_required):
                    drawn[name] = self(inner, depth + 1)
                elif fixed is not None:
                    drawn[name] = fixed
        return drawn

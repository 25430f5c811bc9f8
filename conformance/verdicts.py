"""The ways in which a check ends without passing."""

from collections.abc import Iterable
from typing import TypeVar

from .exchange import Exchange

Item = TypeVar("Item")


class Violation(Exception):
    """The deployment broke a rule. The evidence is the exchanges that show it, in order.

    `cause` names the fault in words that are the same in every run. By default it is the problem
    without its numbers and quoted values.
    """

    def __init__(self, problem: str, *evidence: Exchange, cause: str = "") -> None:
        super().__init__(problem)
        self.evidence, self.cause = evidence, cause
        self.others: list[Violation] = []  # found along with it


class WrongStatus(Violation):
    """A status says little: two requests can get the same one for different reasons."""

    def __init__(self, problem: str, answer: Exchange) -> None:
        super().__init__(problem, answer, cause=f"the status is {answer.status}")


class Skip(Exception):
    """The rule has nothing to apply to in this deployment."""


class Inconclusive(Exception):
    """The rule applies, but could not be judged: the model is down, say, or the budget is spent."""


def raise_all(violations: Iterable[Violation]) -> None:
    if found := list(violations):
        found[0].others = found[1:]
        raise found[0]


def at_least_one(items: list[Item], what: str) -> list[Item]:
    """Keeps a check from passing because there was nothing to look at."""
    if not items:
        raise Skip(f"there was no {what} to judge")
    return items

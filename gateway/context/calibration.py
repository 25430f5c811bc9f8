"""Learns what a route charges for each trait of a prompt, and how sure it is of that.

This is a Kalman filter over the rates of a linear model. What a route has not shown yet (Chinese, say) keeps
its wide doubt, so it is estimated high, and what it has shown does not inflate the rest.
"""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass
from operator import mul

Traits = Mapping[str, float]

SCAFFOLDING = ("fixed", "no_system", "has_tools")  # traits that are 0 or 1, whatever the prompt's length
CAUTION = 3  # standard deviations between the likely figure and the one that errs high
DRIFT = 0.0002  # the share of the first doubt that each report gives back, as routes change


@dataclass(frozen=True, slots=True)
class Rate:
    """Tokens for one unit of a trait, before any report."""

    usual: float
    doubt: float  # how far routes differ from one another
    scatter: float = 0  # how far one route's prompts differ, as a share of the rate


class Calibration:
    def __init__(self, rates: Mapping[str, Rate]) -> None:
        self._priors = rates
        self._rates = [rate.usual for rate in rates.values()]
        self._covariance = [[0.0] * len(rates) for _ in rates]
        self._widen(1, rates)
        self._was_low = False

    def predict(self, traits: Traits, vagueness: float = 0) -> tuple[int, int]:
        """The likely tokens, and a figure that errs high. `vagueness` is doubt about the traits, in tokens."""
        likely, _, variance = self._project(traits, vagueness)
        likely = max(likely, 0)
        return round(likely), math.ceil(likely + CAUTION * math.sqrt(variance))

    def learn(self, traits: Traits, reported: int, vagueness: float = 0, *, hidden: bool = False) -> None:
        """`hidden` says that the report is more than the prompt's own text could ever make."""
        likely, pull, variance = self._project(traits, vagueness)
        error = reported - likely
        surprising = error**2 > CAUTION**2 * variance
        was_low, self._was_low = self._was_low, surprising and error < 0
        if self._was_low and not was_low:
            return  # it may have been cut; erring high is safe until it happens again
        if surprising:
            self._reconsider({n: x for n, x in traits.items() if n in SCAFFOLDING or not hidden}, error)
            _, pull, variance = self._project(traits, vagueness)
        for i, row in enumerate(self._covariance):
            gain = pull[i] / variance
            self._rates[i] += gain * error
            row[:] = [cell - gain * other for cell, other in zip(row, pull, strict=True)]
        self._widen(DRIFT, self._priors)

    def _project(self, traits: Traits, vagueness: float) -> tuple[float, list[float], float]:
        """The expected tokens, their covariance with each rate, and their variance."""
        amounts = [traits.get(name, 0) for name in self._priors]
        costs = list(map(mul, amounts, self._rates))
        pull = [sum(map(mul, row, amounts)) for row in self._covariance]
        scatter = sum((c * prior.scatter) ** 2 for c, prior in zip(costs, self._priors.values(), strict=True))
        return sum(costs), pull, max(sum(map(mul, pull, amounts)), 0) + scatter + vagueness**2 + 1

    def _reconsider(self, suspects: Traits, error: float) -> None:
        """Doubts the rates of these traits enough for them to explain the error."""
        doubt = sum((amount * self._priors[name].doubt) ** 2 for name, amount in suspects.items())
        self._widen(4 * error**2 / doubt, [name for name, amount in suspects.items() if amount])

    def _widen(self, share: float, names: Container[str]) -> None:
        for i, (name, prior) in enumerate(self._priors.items()):
            if name in names:
                self._covariance[i][i] += share * prior.doubt**2

"""Whether a route is down, judged so that no one team's requests can make it seem so."""

import math
import time
from collections import Counter
from dataclasses import dataclass, field

from ..config import RoutingConfig
from ..errors import UpstreamFault
from .transport.failures import never_connected

UNREACHABLE = "upstream_unreachable"
MAX_TEAMS = 1000  # whose faults one route remembers
PAID_PROBE_REST = 3600  # seconds after a paid probe that found nothing, so that no team can run up a bill


@dataclass(frozen=True, slots=True)
class Failure:
    kind: str  # the fault's code, or UNREACHABLE
    at: float = field(default_factory=time.time)


def kind_of(fault: UpstreamFault) -> str:
    return UNREACHABLE if never_connected(fault) else fault.code


class Health:
    """A route is down from when the evidence says so until it answers again.

    A request can cause a 500, a time-out or a broken connection. So a run of faults is evidence only if the
    connections could not be made, or several teams share in it. One team's run puts the route in doubt,
    which a probe settles; meanwhile only that team avoids it.
    """

    def __init__(self, config: RoutingConfig) -> None:
        self._config = config
        self.is_down = False
        self.owes_an_answer = False  # it went down while it could be reached, so that alone proves nothing
        self.wants_probe = False
        self.last_failure: Failure | None = None
        self.last_outage: Failure | None = None  # the last failure that found or left it down
        self.answered_at = self.reached_at = -math.inf  # by `time.monotonic`
        self._retry_at = 0.0
        self._paid_probe_at = -math.inf  # none is made before it
        # Since its last answer:
        self._unreachable = 0
        self._faults: Counter[int] = Counter()  # by team
        self._witnesses: set[int] = set()

    def is_avoided_by(self, team_id: int) -> bool:
        """Whether it is this team's last resort. After each `cooldown`, one request tries it in its place."""
        return self._is_failing(team_id) and time.monotonic() < self._retry_at

    def trying(self, team_id: int) -> None:
        if self._is_failing(team_id):
            self._retry_at = time.monotonic() + self._config.cooldown

    def succeeded(self) -> None:
        self.answered_at = time.monotonic()
        if self.is_down or self._faults:
            self.is_down = self.owes_an_answer = self.wants_probe = False
            self._forget_faults()

    def failed(self, fault: UpstreamFault, team_id: int, *, is_witness: bool) -> None:
        """A team that anybody can create is no witness, or one caller could pose as several."""
        if not fault.marks_route:
            return
        enough, kind = self._config.failures_before_cooldown, kind_of(fault)
        self.last_failure = Failure(kind)
        self._unreachable += kind == UNREACHABLE
        if team_id not in self._faults and len(self._faults) >= MAX_TEAMS:
            oldest = next(iter(self._faults))
            del self._faults[oldest]
            self._witnesses.discard(oldest)
        if not self._faults:
            self.put_off_paid_probe()
        self._faults[team_id] += 1
        if is_witness:
            self._witnesses.add(team_id)
        shared = sum(min(self._faults[team], math.ceil(enough / 2)) for team in self._witnesses)
        if self._unreachable >= enough or (len(self._witnesses) > 1 and shared >= enough):
            self._go_down(kind, owes_an_answer=kind != UNREACHABLE)
        elif self.is_down:
            self.last_outage = self.last_failure
        elif self._faults.total() % enough == 0:
            self.wants_probe = True
        self.trying(team_id)

    @property
    def failed_calls(self) -> int:
        return self._faults.total()

    @property
    def in_doubt(self) -> bool:
        return self.failed_calls >= self._config.failures_before_cooldown

    @property
    def wants_paid_probe(self) -> bool:
        """Whether calls have failed for a while, and only an answer can tell how it is now."""
        is_open = self.owes_an_answer if self.is_down else self.in_doubt and bool(self._witnesses)
        return is_open and time.monotonic() >= self._paid_probe_at

    def put_off_paid_probe(self, seconds: float = 0) -> None:
        wait = max(seconds, self._config.cooldown, self._config.probe_interval)
        self._paid_probe_at = max(self._paid_probe_at, time.monotonic() + wait)

    def probe_failed(self, kind: str, *, owes_an_answer: bool = False) -> None:
        """Callers' own answers outrank a probe."""
        if self._faults or time.monotonic() - self.answered_at > self._config.probe_interval:
            self._go_down(kind, owes_an_answer=owes_an_answer)

    def was_reached(self) -> None:
        self.reached_at = time.monotonic()
        if self.is_down and not self.owes_an_answer:
            self.is_down = False
            self._forget_faults()

    def _is_failing(self, team_id: int) -> bool:
        return self.is_down or self._faults.get(team_id, 0) >= self._config.failures_before_cooldown

    def _go_down(self, kind: str, *, owes_an_answer: bool) -> None:
        self.is_down, self.owes_an_answer = True, owes_an_answer
        self.last_failure = self.last_outage = Failure(kind)
        self._retry_at = time.monotonic() + self._config.cooldown

    def _forget_faults(self) -> None:
        self._unreachable = 0
        self._faults.clear()
        self._witnesses.clear()

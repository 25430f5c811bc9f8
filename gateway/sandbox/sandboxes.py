"""A worker's sandboxes: the check that one can be made, and the places that teams share."""

import asyncio
import logging
import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ..background import Background
from ..caller import Caller
from ..config import Config
from ..config.tools import CodeInterpreterConfig
from ..errors import SetupError
from ..limits.pool import Pool, take_any
from . import bubblewrap
from .sandbox import Sandbox, SandboxEnded

START_TIMEOUT = 60
_PACKAGE = Path(__file__).parents[2]
# Whether the limit on processes binds depends on the user that the host takes the code for.
_CHECK = """
import os, resource
resource.setrlimit(resource.RLIMIT_NPROC, (1, 1))
try:
    os.fork() or os._exit(0)
    print("the limit on processes does not hold")
except BlockingIOError:
    print("bounded")
"""

log = logging.getLogger(__name__)
Owner = tuple[int, str]  # a team's id, and that of its run or response


@dataclass(frozen=True, slots=True)
class Recipe:
    """How sandboxes are made. It is known to work."""

    settings: CodeInterpreterConfig
    command: list[str]


async def checked_recipe(config: Config, private: Sequence[Path]) -> Recipe | None:
    """Makes a sandbox and runs code in it, if the config has any. The code never sees `private` paths."""
    if (settings := config.tools.code_interpreter) is None:
        return None
    try:
        if sys.platform != "linux":
            raise SetupError("bubblewrap runs only on Linux")
        hidden = [_PACKAGE, *private, *_paths_in(config.model_dump())]
        python, disk = settings.python or sys.executable, settings.disk_mb * 2**20
        command = await asyncio.to_thread(bubblewrap.command, python, disk, hidden)
        async with asyncio.timeout(START_TIMEOUT):
            sandbox = await Sandbox.start(command, settings, min(os.sched_getaffinity(0)))
            try:
                async with sandbox.run(_CHECK) as reply:
                    if reply.output != "bounded\n":
                        raise SetupError(reply.output.strip().rpartition("\n")[2])
            finally:
                sandbox.close()
                await sandbox.wait_closed()
    except (SetupError, SandboxEnded, OSError) as error:
        cause = str(error) or "it did not start in time"
        raise SetupError(f"tools.code_interpreter: the sandbox cannot be made: {cause}") from None
    return Recipe(settings, command)


def _paths_in(value: Any, key: str = "") -> Iterator[Path]:
    """The files and folders that a config names: its secrets, and the store of teams' files."""
    if isinstance(value, dict | list):
        for name, each in value.items() if isinstance(value, dict) else ((key, each) for each in value):
            yield from _paths_in(each, str(name))
    elif isinstance(value, str) and (key.endswith("_file") or (key == "url" and "://" not in value)):
        yield Path(value).expanduser()


class Sandboxes:
    """Each belongs to one run or response. One that is resting gives its place to whoever needs it."""

    _recipe: Recipe | None = None

    def __init__(self, recipe: Recipe | None) -> None:
        self._places = Pool(0, share=1 / 2)
        self._open: dict[Owner, Sandbox] = {}
        self._resting: dict[Owner, asyncio.TimerHandle] = {}  # oldest first
        self._cores: Counter[int] = Counter()
        self._closing = Background()
        self.use(recipe)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for sandbox in [*self._open.values()]:
            sandbox.close()
        await self._closing.close()

    def use(self, recipe: Recipe | None) -> None:
        """For those that are made from now on."""
        self._recipe = recipe
        if recipe:  # a team takes half of what others leave, so one more makes the last place usable
            self._places.resize(recipe.settings.max_concurrency + 1)

    def find(self, owner: Owner) -> Sandbox | None:
        self._wake(owner)
        return self._open.get(owner)

    async def open(self, owner: Owner, caller: Caller, wait: float) -> Sandbox:
        """A new one, in place of any that the owner has. Raises SandboxEnded."""
        team_id = owner[0]
        self.close(owner)
        for resting in sorted(self._resting, key=lambda each: each[0] != team_id):
            if not self._places.has_room(team_id):
                self.close(resting)
        if not await take_any([self._places], team_id, caller, timeout=wait):
            raise SandboxEnded("all sandboxes are in use")
        core = min(os.sched_getaffinity(0), key=lambda each: (self._cores[each], hash((each, owner))))
        self._cores[core] += 1

        def release() -> None:
            self._cores[core] -= 1
            self._places.release(team_id)

        def forget() -> None:
            self._wake(owner)
            del self._open[owner]
            release()
            self._closing.start("closing a sandbox", sandbox.wait_closed())

        try:
            sandbox = await self._start(core)
        except BaseException:
            release()
            raise
        self.close(owner)  # a job that has lost its lease may have opened one meanwhile
        self._open[owner] = sandbox
        sandbox.when_closed(forget)
        return sandbox

    def rest(self, owner: Owner, seconds: float) -> None:
        """Keeps the owner's sandbox for so long, unless its place is needed."""
        if seconds <= 0 or self._places.queued:
            self.close(owner)
        elif self.find(owner):
            self._resting[owner] = asyncio.get_running_loop().call_later(seconds, self.close, owner)

    def close(self, owner: Owner) -> None:
        if sandbox := self._open.get(owner):
            sandbox.close()

    def _wake(self, owner: Owner) -> None:
        if timer := self._resting.pop(owner, None):
            timer.cancel()

    async def _start(self, core: int) -> Sandbox:
        if self._recipe is None:
            raise SandboxEnded("the code interpreter has been switched off")
        try:
            async with asyncio.timeout(START_TIMEOUT):
                return await Sandbox.start(self._recipe.command, self._recipe.settings, core)
        except OSError as error:
            log.error("a sandbox could not be made: %s", str(error) or "it did not start in time")
            raise SandboxEnded("the sandbox could not be made") from None

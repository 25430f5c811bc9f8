"""Many requests at once."""

import asyncio
import json
import threading
from dataclasses import dataclass

import aiohttp

from .gateway import generation


@dataclass
class Result:
    status: int | None  # None if the connection failed
    headers: dict
    text: str

    @property
    def code(self):
        return json.loads(self.text)["error"]["code"]


class Crowd:
    """Sends `total` requests in the background, `at_once` at a time, to the URLs in turn."""

    def __init__(self, urls, key, total, *, at_once=None, dialect="chat", pause=0, **request):
        self.results = []
        self.stopping = False
        self._urls, self._key, self._request = urls, key, generation(dialect, **request)
        self._pause = pause
        self._numbers = iter(range(total))
        self._thread = threading.Thread(target=asyncio.run, args=(self._run(at_once or total),), daemon=True)
        self._thread.start()

    def wait(self):
        self._thread.join(180)
        assert not self._thread.is_alive()
        return self.results

    async def _run(self, at_once):
        headers = {"authorization": f"Bearer {self._key}"}
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), headers=headers) as session:
            await asyncio.gather(*(self._send(session) for _ in range(at_once)))

    async def _send(self, session):
        path, body = self._request
        for number in self._numbers:
            if self.stopping:
                return
            await asyncio.sleep(self._pause)
            try:
                async with session.post(self._urls[number % len(self._urls)] + path, json=body) as response:
                    headers = {name.lower(): value for name, value in response.headers.items()}
                    self.results.append(Result(response.status, headers, await response.text()))
            except aiohttp.ClientError:
                self.results.append(Result(None, {}, ""))

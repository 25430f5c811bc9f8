"""Whether anybody still waits for a request's answer."""

from collections.abc import Awaitable, Callable

from .errors import Refusal


class Caller:
    """The server or a job says when the caller has left, and the pipeline when the stream may be closed."""

    has_left = False
    wait_for_disconnect: Callable[[], Awaitable[None]] | None = None  # set by the server
    wait_for_usage: Callable[[], Awaitable[None]] | None = None  # set by the pipeline, during a stream
    stopped: Refusal | None = None  # why it may have no more of the answer
    on_stop: Callable[[], None] | None = None  # set by the server, during a stream

    def stop(self, refusal: Refusal) -> None:
        """Whoever reads the stream tells the caller, and then treats it as having left."""
        if self.stopped is None:
            self.stopped = refusal
            if self.on_stop:
                self.on_stop()

    async def leave(self) -> None:
        """Returns once the stream may be closed. It must go on being read until then."""
        self.has_left = True
        if self.wait_for_usage:
            await self.wait_for_usage()

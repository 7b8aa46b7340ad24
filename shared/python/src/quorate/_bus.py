import asyncio
from dataclasses import dataclass
from typing import Any, Protocol

import nats.errors
from nats.aio.client import Client as Connection

from ._errors import QuorateError
from ._login import close_quietly, dial, locate
from ._timing import MAX_BACKOFF_S, NODE_SILENCE_S, RELOAD_S

# These end by themselves: the bus returns, other clients leave, or the file has been replaced.
_PASSING_CODES = ("unreachable", "too-many-connections", "credentials-unreadable")


class NoAnswerError(Exception):
    """One attempt got no answer, and the next may."""


class RequestTimeoutError(NoAnswerError):
    """The request was sent, and its time ran out."""


class Bus(Protocol):
    connections: int
    """Counts the connections made so far."""

    async def request(self, subject: str, body: bytes, timeout_s: float) -> bytes:
        """Makes one attempt. It raises `QuorateError` if another attempt would not help."""

    async def leave_node(self) -> None:
        """Makes the next request go to another node of the bus, if there is one."""

    async def close(self) -> None: ...


@dataclass(frozen=True)
class _Link:
    connection: Connection
    lost: asyncio.Future[None]
    connected_at: float
    has_other_nodes: bool


class NatsBus:
    """Connects whenever a request finds no connection. All waiting requests share one attempt."""

    def __init__(self, file: str | None, url: str | None) -> None:
        self.connections = 0
        self._file = file
        self._url = url
        self._loop = asyncio.get_running_loop()
        self._closed = False
        self._link: _Link | None = None
        self._dialling: asyncio.Task[_Link | QuorateError] | None = None
        self._next_node = 0

    async def _dial_any_node(self) -> _Link:
        """Begins after the node that it used last. If all fail, it raises a refusal in preference to an outage."""
        destination = locate(self._file, self._url)
        failures: list[QuorateError] = []
        for _ in destination.nodes:
            node = destination.nodes[self._next_node % len(destination.nodes)]
            self._next_node += 1
            lost: asyncio.Future[None] = self._loop.create_future()

            async def on_closed(lost: asyncio.Future[None] = lost) -> None:
                if not lost.done():
                    lost.set_result(None)

            try:
                connection = await dial(destination, node, on_closed)
            except QuorateError as failure:
                failures.append(failure)
            else:
                self.connections += 1
                return _Link(connection, lost, self._loop.time(), len(destination.nodes) > 1)
        raise min(failures, key=lambda failure: failure.code == "unreachable")

    async def _dial(self) -> _Link | QuorateError:
        """Returns its error, because every request that waited for it may have given up by then."""
        started = self._loop.time()
        while True:
            try:
                self._link = await self._dial_any_node()
            except QuorateError as failure:
                if failure.code != "credentials-refused" or self._loop.time() - started >= RELOAD_S:
                    return failure
            else:
                return self._link
            await asyncio.sleep(MAX_BACKOFF_S)

    def _check_open(self) -> None:
        if self._closed:
            raise QuorateError("closed", "this connection has been closed", "Connect again.")

    async def connect(self) -> _Link:
        self._check_open()
        if self._link and not self._link.connection.is_closed:
            return self._link
        if not self._dialling or self._dialling.done():
            self._dialling = asyncio.create_task(self._dial())
        dialling = self._dialling
        await asyncio.wait([dialling])
        self._check_open()
        result = dialling.result()
        if isinstance(result, QuorateError):
            raise result
        return result

    async def _exchange(self, link: _Link, subject: str, body: bytes, timeout_s: float) -> bytes:
        # nats-py lets a request wait for its whole timeout after the connection has been lost.
        reply = asyncio.create_task(link.connection.request(subject, body, timeout_s))
        try:
            outcomes: list[asyncio.Future[Any]] = [reply, link.lost]
            await asyncio.wait(outcomes, return_when=asyncio.FIRST_COMPLETED)
            if reply.done():
                return reply.result().data
            raise NoAnswerError("the connection was lost")
        finally:
            reply.cancel()
            # If the caller was cancelled just as the request failed, asyncio would log that nobody saw the error.
            reply.add_done_callback(lambda task: task.cancelled() or task.exception())

    async def request(self, subject: str, body: bytes, timeout_s: float) -> bytes:
        link: _Link | None = None
        try:
            async with asyncio.timeout(timeout_s):
                link = await self.connect()
                return await self._exchange(link, subject, body, timeout_s)
        except QuorateError as error:
            if error.code in _PASSING_CODES:
                raise NoAnswerError(error.message) from error
            raise
        except TimeoutError as error:
            if link:
                raise RequestTimeoutError("no answer in time") from error
            raise NoAnswerError("no connection in time") from error
        except (OSError, nats.errors.Error) as error:
            raise NoAnswerError(str(error)) from error

    async def leave_node(self) -> None:
        link = self._link
        if link and link.has_other_nodes and self._loop.time() - link.connected_at >= NODE_SILENCE_S:
            await self._drop(link)

    async def _drop(self, link: _Link) -> None:
        self._link = None
        if not link.lost.done():
            link.lost.set_result(None)
        await close_quietly(link.connection)

    async def close(self) -> None:
        self._closed = True
        if self._dialling:
            self._dialling.cancel()
            await asyncio.wait([self._dialling])
        if self._link:
            await self._drop(self._link)

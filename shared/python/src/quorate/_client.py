import asyncio
import math
import os
import secrets
from collections.abc import AsyncGenerator
from typing import Any, Self, TypeVar

from ._bus import Bus, NatsBus
from ._channel import Channel, Json
from ._codec import from_json, to_json
from ._errors import QuorateError, invalid_request, unreadable_answer
from ._events import EVENTS_SUBJECT, Event, read_events
from ._names import parse_name, parse_operation_id
from ._timing import COMMAND_HOLDS_S, QUERY_HOLD_S, REQUEST_TIMEOUT_S
from .types import Accepted, ClusterCommand, ClusterView, HostCommand, HostView, OperationView

View = TypeVar("View")

_VIEWS_PER_PAGE = 1000


class Receipt(Accepted):
    """Says that a command is in the log. Its operation goes on from there."""

    def __init__(self, accepted: Accepted, client: "Client") -> None:
        super().__init__(**vars(accepted))
        self._client = client

    async def wait(self) -> OperationView | None:
        """Follows the operation as `Client.follow` does. It returns None if there is none, as after a dry run."""
        return await self._client.follow(self.operation) if self.operation else None


class Client:
    """A connection to a control plane, which `connect` makes. Its queries always reflect the commands that it has sent.

    Refusals and outages are raised as `QuorateError`. Calls that wait have no deadline, and go on through restarts of
    the server and its bus. Cancelling a call does not cancel a command that was sent.
    """

    def __init__(self, bus: Bus) -> None:
        self._channel = Channel(bus)
        self._min_seq = 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Closes the connection. Pending and later calls fail with the code "closed"."""
        await self._channel.bus.close()

    async def send(self, cluster: str, command: ClusterCommand) -> Receipt:
        """Sends a command on a cluster, and returns as soon as it is in the log.

        A command with no `id` gets a random one, which makes the client's own repeats harmless. A command that fails
        with "unreachable", or is cancelled, may still have been recorded. To send it again safely, give it an `id`.
        """
        return await self._send(f"quorate.cmd.{parse_name('cluster', cluster)}", command)

    async def send_to_host(self, host: str, command: HostCommand) -> Receipt:
        """Sends a command on a host, as `send` does on a cluster."""
        return await self._send(f"quorate.host.{parse_name('host', host)}", command)

    async def _send(self, prefix: str, command: ClusterCommand | HostCommand) -> Receipt:
        body = {"id": secrets.token_hex(16), **to_json(command)}
        hold_s = COMMAND_HOLDS_S.get(command.verb, 0)
        try:
            answer = await self._channel.ask("controller", f"{prefix}.{command.verb}", body.copy, hold_s=hold_s)
        except QuorateError as error:
            if error.code != "unreachable":
                raise
            hint = f"{error.hint} The command may have been recorded all the same: look before sending it again."
            raise QuorateError(error.code, error.message, hint) from error
        accepted = from_json(Accepted, answer)
        self._min_seq = max(self._min_seq, accepted.seq)
        return Receipt(accepted, self)

    async def _forget_lost_commands(self, failure: QuorateError) -> None:
        """Resets `_min_seq` if the log has lost its tail, since queries would wait for a sequence that is gone."""
        if failure.code != "view-behind" or not (expected := self._min_seq):
            return
        try:
            await self._channel.attempt("projector", EVENTS_SUBJECT, {"after": expected, "limit": 1})
        except QuorateError as error:
            if error.code == "beyond-log" and self._min_seq == expected:
                self._min_seq = 0

    async def _query(
        self, subject: str, more: Json, *, hold_s: float = QUERY_HOLD_S, deadline: float | None = None
    ) -> Json:
        return await self._channel.ask(
            "projector",
            subject,
            lambda: {"minSeq": self._min_seq, "timeoutMs": int(QUERY_HOLD_S * 1000), **more},
            hold_s=hold_s,
            deadline=deadline,
            on_outage=self._forget_lost_commands,
        )

    async def _list(self, kind: type[View], subject: str) -> list[View]:
        views: list[View] = []
        body: Json = {"limit": _VIEWS_PER_PAGE}
        while True:
            page = await self._query(subject, body)
            views += [from_json(kind, view) for view in from_json(list[Any], page.get("data"))]
            if not page.get("next"):
                return views
            body["after"] = page["next"]

    async def cluster(self, name: str) -> ClusterView:
        """Returns a cluster's view, or fails with the code "unknown-cluster"."""
        answer = await self._query(f"quorate.query.cluster.{parse_name('cluster', name)}", {})
        return from_json(ClusterView, answer.get("data"))

    async def clusters(self) -> list[ClusterView]:
        """Returns all clusters that the caller may see, by name."""
        return await self._list(ClusterView, "quorate.query.clusters")

    async def hosts(self) -> list[HostView]:
        """Returns all hosts that the caller may see, by name."""
        return await self._list(HostView, "quorate.query.hosts")

    async def operation(self, operation_id: str) -> OperationView:
        """Returns an operation as it is now. Its id is in the receipt of its command."""
        answer = await self._query(f"quorate.query.operation.{parse_operation_id(operation_id)}", {})
        return from_json(OperationView, answer.get("data"))

    async def watch_operation(self, operation_id: str) -> AsyncGenerator[OperationView, None]:
        """Yields an operation at once and after each change, until it is done, failed or superseded."""
        subject = f"quorate.query.operation.{parse_operation_id(operation_id)}"
        body: Json = {}
        while True:
            answer = await self._query(subject, body, deadline=math.inf)
            operation = from_json(OperationView, answer.get("data"))
            digest = from_json(str, answer.get("digest"))
            if digest != body.get("unlike"):
                yield operation
            if operation.state in ("done", "failed", "superseded"):
                return
            body["unlike"] = digest

    async def follow(self, operation_id: str) -> OperationView:
        """Returns an operation's last view once it is done.

        If the operation fails, is cancelled or is superseded, its reason is raised.
        """
        async for operation in self.watch_operation(operation_id):
            last = operation
        if last.state == "done":
            return last
        if not (reason := last.reason):
            raise unreadable_answer("the operation was given up with no reason")
        raise QuorateError(reason.code, reason.message, reason.hint, reason.host)

    async def wait(self, cluster: str, *conditions: str, timeout: float | None = None) -> ClusterView:
        """Returns a cluster's view once etcd has confirmed that all conditions hold at once.

        Examples are "hosts=a,b" and "settled": see "Conditions for wait" in docs/cli.md. The cluster need not exist
        yet. After `timeout` seconds the call fails with the code "timeout" and says what does not hold, or with
        "unreachable" if that time falls in an outage. It awaits the last answer, which adds 5 seconds if that is lost.
        """
        subject = f"quorate.query.wait.{parse_name('cluster', cluster)}"
        now = asyncio.get_running_loop().time
        deadline = math.inf if timeout is None else now() + timeout
        while True:
            left_s = max(0, deadline - now())
            body = {"for": conditions, "timeoutMs": math.ceil(min(QUERY_HOLD_S, left_s) * 1000)}
            try:
                # The projector may also wait for a probe that confirms the conditions.
                answer = await self._query(subject, body, hold_s=QUERY_HOLD_S + REQUEST_TIMEOUT_S, deadline=deadline)
            except QuorateError as error:
                if error.code != "timeout" or now() >= deadline:
                    raise
            else:
                return from_json(ClusterView, answer.get("data"))

    def events(
        self, *, cluster: str | None = None, from_seq: int = 0, follow: bool = False
    ) -> AsyncGenerator[Event, None]:
        """Yields the events that the caller may read, in the log's order and without duplicates.

        With `follow` it waits for new events, through any outage. Without, it stops where the log ended at the start.
        To resume, pass the last `seq` that you handled as `from_seq`, and skip the ids that you have seen. It fails
        with the code "log-rewound" if the log has lost what was read from it.
        """
        if from_seq < 0:
            raise invalid_request(f"from_seq: {from_seq} is negative")
        subject = EVENTS_SUBJECT if cluster is None else f"{EVENTS_SUBJECT}.{parse_name('cluster', cluster)}"
        return read_events(self._channel, subject, from_seq, follow)


async def connect(credentials: str | os.PathLike[str] | None = None, *, url: str | None = None) -> Client:
    """Connects to a control plane, or fails if the bus cannot be reached or refuses the credentials.

    `credentials` is the path of a credentials file, by default QUORATE_CREDENTIALS. An open bus needs none. `url` is
    the bus's URL, or several separated by commas, by default QUORATE_NATS or the URLs in the file. The client
    reconnects by itself, and reads the file again each time.
    """
    file = os.fspath(credentials) if credentials else os.environ.get("QUORATE_CREDENTIALS")
    bus = NatsBus(file, url or os.environ.get("QUORATE_NATS"))
    try:
        await bus.connect()
    except BaseException:
        await bus.close()
        raise
    return Client(bus)

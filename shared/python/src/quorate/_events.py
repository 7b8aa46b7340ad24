import asyncio
import contextlib
import math
from collections import OrderedDict
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ._channel import Channel, Json
from ._codec import from_json
from ._errors import QuorateError
from ._timing import QUERY_HOLD_S, SCAN_S
from .types import DECIDED_EVENTS, OTHER_EVENTS, EventData

EVENTS_SUBJECT = "quorate.query.events"
_EVENTS_PER_PAGE = 500
# Anyone on an open bus can publish a copy of an event, so a reader remembers this many ids.
_RECENT_IDS = 10_000


@dataclass(frozen=True, kw_only=True)
class Event:
    """One event of the log. The fields after `type` are None where they do not apply."""

    seq: int
    """The event's place in the log. The events of one decision share it."""
    id: str
    at: datetime
    """This comes from the sender's clock, so order events by `seq`."""
    type: str
    cluster: str | None
    host: str | None
    operation: str | None
    by: str | None
    decision: str | None
    """The id of the controller's decision that holds the event."""
    data: EventData | None
    """The dataclass for `type`, such as `MemberEvent`. It is None for an event that this client does not know."""
    raw: dict[str, Any]
    """The whole event as the server sent it."""


@dataclass(frozen=True)
class _Page:
    events: list[dict[str, Any]]
    next: int | None
    seq: int


def decode_event(raw: Json) -> Event:
    def text(key: str) -> str | None:
        # A later type of event may use the key for something else.
        return value if isinstance(value := raw.get(key), str) else None

    event_type = from_json(str, raw.get("type"))
    data: EventData | None = None
    if kind := (DECIDED_EVENTS if text("decision") else OTHER_EVENTS).get(event_type):
        # An event in a later format is still delivered, with `raw` alone.
        with contextlib.suppress(QuorateError):
            data = from_json(kind, raw)
    return Event(
        seq=from_json(int, raw.get("seq")),
        id=from_json(str, raw.get("id")),
        at=from_json(datetime, raw.get("at")),
        type=event_type,
        cluster=text("cluster"),
        host=text("host"),
        operation=text("operation"),
        by=text("by"),
        decision=text("decision"),
        data=data,
        raw=raw,
    )


def _log_rewound() -> QuorateError:
    hint = "It was recreated or lost its tail, or your rights were narrowed. Read it again from the start."
    return QuorateError("log-rewound", "the event log no longer holds events that were read from it", hint)


async def read_events(channel: Channel, subject: str, from_seq: int, follow: bool) -> AsyncGenerator[Event, None]:
    hold_ms = int(QUERY_HOLD_S * 1000) if follow else 0
    body = {"after": max(0, from_seq - 1), "limit": _EVENTS_PER_PAGE, "timeoutMs": hold_ms}
    deadline = math.inf if follow else None
    max_hold_s = QUERY_HOLD_S + SCAN_S
    # A request is lost while a server starts, so a follower allows for a scan only once an attempt has timed out.
    hold_s = QUERY_HOLD_S if follow else max_hold_s
    recent: OrderedDict[str, None] = OrderedDict()
    end_seq: float | None = None
    last_seq, last_id = 0, ""
    connections, interrupted = channel.bus.connections, False

    async def on_outage(_: QuorateError) -> None:
        nonlocal interrupted
        interrupted = True

    while end_seq is None or body["after"] < end_seq:
        try:
            answer = await channel.ask(
                "projector",
                subject,
                body.copy,
                hold_s=hold_s,
                max_hold_s=max_hold_s,
                deadline=deadline,
                on_outage=on_outage,
            )
        except QuorateError as error:
            if error.code != "beyond-log":
                raise
            if end_seq is not None:
                raise _log_rewound() from error
            if not follow:
                return
            # The log has yet to reach `from_seq`.
            await asyncio.sleep(QUERY_HOLD_S)
            continue
        page = from_json(_Page, answer.get("data"))
        if end_seq is None:
            end_seq = math.inf if follow else page.seq
        # During an interruption the log may have lost its tail and grown again, so the last event is read once more.
        may_have_changed = interrupted or connections != channel.bus.connections
        connections, interrupted = channel.bus.connections, False
        if may_have_changed and body["after"] > (checkpoint := max(0, from_seq - 1, last_seq - 1)):
            body["after"] = checkpoint
            continue
        events = [decode_event(raw) for raw in page.events]
        if body["after"] < last_seq and not any((event.seq, event.id) == (last_seq, last_id) for event in events):
            raise _log_rewound()
        for event in events:
            last_seq, last_id = event.seq, event.id
            if event.seq <= end_seq and event.id not in recent:
                recent[event.id] = None
                if len(recent) > _RECENT_IDS:
                    recent.popitem(last=False)
                yield event
        if page.next is None and not follow:
            return
        body["after"] = page.seq if page.next is None else page.next

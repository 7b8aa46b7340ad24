import asyncio
import itertools
import json
import math
from collections.abc import Awaitable, Callable
from typing import Any

from ._bus import Bus, NoAnswerError, RequestTimeoutError
from ._codec import from_json
from ._errors import QuorateError, invalid_request, unreachable, unreadable_answer
from ._timing import NODE_SILENCE_S, PATIENCE_S, REQUEST_TIMEOUT_S, backoff_s
from .types import Reason

Json = dict[str, Any]

_MAX_REQUEST_BYTES = 64 * 1024
# The server is working on the request, which takes as long as it takes.
_WORKING_CODES = ("snapshot-building", "snapshot-fetching")
_LIMIT_CODES = ("busy", "rate-limited")
_OUTAGE_CODES = ("unreachable", "view-behind", "log-unavailable")


def _encode(body: Json) -> bytes:
    try:
        data = json.dumps(body, allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode()
    except (TypeError, ValueError) as error:
        raise invalid_request(f"body: {error}") from error
    if len(data) > _MAX_REQUEST_BYTES:
        message = f"body: {len(data)} bytes is over the limit of {_MAX_REQUEST_BYTES}"
        raise QuorateError("too-large", message, "Send less. Nothing was changed.")
    return data


def _decode(data: bytes) -> Json:
    try:
        answer = from_json(Json, json.loads(data))
    except ValueError as error:
        raise unreadable_answer(error) from error
    if answer.get("ok") is True:
        return answer
    reason = from_json(Reason, answer.get("error"))
    raise QuorateError(reason.code, reason.message, reason.hint, reason.host, answer.get("details"))


class Channel:
    """Repeats requests until they are answered, so every request must be safe to repeat."""

    def __init__(self, bus: Bus) -> None:
        self.bus = bus
        # This is when an answer last showed that the node leads to a working server.
        self._answered_at = -math.inf

    async def attempt(self, service: str, subject: str, body: Json, hold_s: float = 0) -> Json:
        try:
            return _decode(await self.bus.request(subject, _encode(body), REQUEST_TIMEOUT_S + hold_s))
        except NoAnswerError as error:
            raise unreachable(service, str(error)) from error

    async def ask(
        self,
        service: str,
        subject: str,
        body: Callable[[], Json],
        *,
        hold_s: float = 0,
        max_hold_s: float = 0,
        deadline: float | None = None,
        on_outage: Callable[[QuorateError], Awaitable[None]] | None = None,
    ) -> Json:
        """Returns the answer, or raises the refusal.

        `service` names who should answer, and `hold_s` is how long it may keep the request before it does. That grows
        up to `max_hold_s` with each attempt that times out. A failure after `deadline` ends the attempts.
        """
        now = asyncio.get_running_loop().time
        started = now()
        # Patience counts from the first failure, so that a request with a long hold is repeated too.
        failing_since = math.inf
        # A refusal implies that nothing changed, which is certain only if every attempt was refused.
        always_limited = True
        failures = itertools.count()
        while True:
            try:
                answer = await self.attempt(service, subject, body(), hold_s)
            except QuorateError as error:
                failure = error
            else:
                self._answered_at = now()
                return answer
            failing_since = min(failing_since, now())
            if hold_s < max_hold_s and isinstance(failure.__cause__, RequestTimeoutError):
                hold_s = min(max_hold_s, 2 * hold_s + 1)
            if failure.code in _WORKING_CODES:
                failing_since = self._answered_at = now()
            elif failure.code in _OUTAGE_CODES:
                always_limited = False
                # The client stays on a node that answers other calls, because they share the connection.
                if now() - max(started, self._answered_at) >= NODE_SILENCE_S:
                    await self.bus.leave_node()
                if on_outage:
                    await on_outage(failure)
            elif failure.code not in _LIMIT_CODES:
                self._answered_at = now()
                raise failure
            if now() >= (failing_since + PATIENCE_S if deadline is None else deadline):
                if always_limited or failure.code == "unreachable":
                    raise failure
                raise unreachable(service, failure.message) from failure
            await asyncio.sleep(backoff_s(next(failures)))

import asyncio
import json
import unittest
from unittest.mock import patch

from quorate import Client, QuorateError
from quorate._bus import NoAnswerError
from quorate.types import ImportCommand, RestoreCommand

ACCEPTED = {"ok": True, "changed": True, "seq": 7, "done": False, "warnings": []}


def refusal(code: str) -> dict[str, object]:
    return {"ok": False, "error": {"code": code, "message": "m", "hint": "h"}, "details": {"found": 1}}


class FakeBus:
    """Gives the answers in turn, and repeats the last. Each takes an hour of the loop's time. None is an outage."""

    def __init__(self, answers: tuple[object, ...]) -> None:
        self.answers = list(answers)
        self.skipped_s = 0
        self.timeouts_s: list[float] = []

    async def request(self, subject: str, body: bytes, timeout_s: float) -> bytes:
        self.skipped_s += 3600
        self.timeouts_s.append(timeout_s)
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        if answer is None:
            raise NoAnswerError("nothing is listening")
        return json.dumps(answer).encode()

    async def leave_node(self) -> None:
        """There is only one node."""

    async def close(self) -> None:
        """There is nothing to close."""


class ClientTest(unittest.IsolatedAsyncioTestCase):
    def client_that_hears(self, *answers: object) -> Client:
        bus, loop = FakeBus(answers), asyncio.get_running_loop()
        real_time = loop.time
        # In debug mode the loop would report each skipped hour as a slow callback.
        loop.set_debug(False)
        self.enterContext(patch.object(loop, "time", lambda: real_time() + bus.skipped_s))
        self.timeouts_s = bus.timeouts_s
        return Client(bus)

    async def test_waiting_has_no_deadline_of_its_own(self) -> None:
        meanwhile = (None, refusal("timeout"), refusal("busy"), refusal("view-behind"))
        with self.assertRaisesRegex(QuorateError, "forbidden"):
            await self.client_that_hears(*meanwhile, refusal("forbidden")).wait("prod", "healthy")

    async def test_a_timeout_says_why_the_wait_was_not_over(self) -> None:
        for meanwhile, code in ((None, "unreachable"), (refusal("timeout"), "timeout")):
            with self.subTest(code), self.assertRaises(QuorateError) as caught:
                await self.client_that_hears(meanwhile).wait("prod", "healthy", timeout=10_000)
            self.assertEqual(caught.exception.code, code)

    async def test_a_command_is_repeated_for_as_long_as_its_snapshot_is_being_built(self) -> None:
        client = self.client_that_hears(refusal("snapshot-building"), refusal("snapshot-fetching"), ACCEPTED)
        self.assertEqual((await client.send("prod", RestoreCommand(confirm="i"))).seq, 7)

    async def test_a_follower_waits_for_the_log_to_reach_its_start_until_the_caller_gives_up(self) -> None:
        events = self.client_that_hears(refusal("beyond-log")).events(from_seq=9, follow=True)
        with self.assertRaises(TimeoutError):
            async with asyncio.timeout(60):
                await anext(events)

    async def test_a_follower_allows_more_time_after_each_attempt_that_timed_out(self) -> None:
        with self.assertRaisesRegex(QuorateError, "forbidden"):
            await anext(self.client_that_hears(None, None, None, None, refusal("forbidden")).events(follow=True))
        self.assertEqual(self.timeouts_s, [3, 5, 9, 13, 13])

    async def test_a_refusal_keeps_its_hint_and_details(self) -> None:
        with self.assertRaises(QuorateError) as caught:
            await self.client_that_hears(refusal("forbidden")).send("prod", ImportCommand(hosts=["a"]))
        self.assertEqual((caught.exception.hint, caught.exception.details), ("h", {"found": 1}))

import asyncio
import json
import unittest
from unittest.mock import patch

from quorate import Client, QuorateError, connect
from quorate._bus import NoAnswerError, RequestTimeoutError
from quorate.types import ImportCommand, RestoreCommand

ACCEPTED = {"ok": True, "changed": True, "seq": 7, "done": False, "warnings": []}


def refusal(code: str) -> dict[str, object]:
    return {"ok": False, "error": {"code": code, "message": "m", "hint": "h"}, "details": {"found": 1}}


def page_of(log: str, after: int) -> dict[str, object]:
    """The log has one letter for each entry. The letter is the event's id, and the reader sees no "-"."""
    if after >= len(log):
        return refusal("forbidden")
    common = {"type": "rack.moved", "at": "2026-03-01T14:05:00Z"}
    events = [{"seq": seq, "id": it, **common} for seq, it in enumerate(log[after:], after + 1) if it != "-"]
    return {"ok": True, "data": {"events": events, "next": None, "seq": len(log)}}


class FakeBus:
    """Gives the answers in turn, and repeats the last. Each takes an hour of the loop's time.

    None is a timeout, and a string is a log for `page_of`.
    """

    def __init__(self, answers: tuple[object, ...]) -> None:
        self.answers = list(answers)
        self.skipped_s = 0
        self.timeouts_s: list[float] = []
        self.nodes_left = 0
        self.connections = 1

    async def request(self, subject: str, body: bytes, timeout_s: float) -> bytes:
        self.skipped_s += 3600
        self.timeouts_s.append(timeout_s)
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        if answer is None:
            raise RequestTimeoutError("no answer in time")
        if isinstance(answer, NoAnswerError):
            raise answer
        if isinstance(answer, str):
            answer = page_of(answer, json.loads(body)["after"])
        return json.dumps(answer).encode()

    async def leave_node(self) -> None:
        self.nodes_left += 1

    async def close(self) -> None:
        """There is nothing to close."""


class ClientTest(unittest.IsolatedAsyncioTestCase):
    def client_that_hears(self, *answers: object) -> Client:
        bus, loop = FakeBus(answers), asyncio.get_running_loop()
        real_time = loop.time
        # In debug mode the loop would report each skipped hour as a slow callback.
        loop.set_debug(False)
        self.enterContext(patch.object(loop, "time", lambda: real_time() + bus.skipped_s))
        self.bus = bus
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
        client = self.client_that_hears(NoAnswerError("no connection"), None, None, None, None, refusal("forbidden"))
        with self.assertRaisesRegex(QuorateError, "forbidden"):
            await anext(client.events(follow=True))
        self.assertEqual(self.bus.timeouts_s, [3, 3, 5, 9, 13, 13])

    async def test_a_follower_misses_nothing_in_a_log_that_changed_during_an_interruption(self) -> None:
        for later, ids, code in (
            ("ab-c", "abc", "forbidden"),
            ("abxc", "abxc", "forbidden"),
            ("ax-c", "ab", "log-rewound"),
            ("a--c", "ab", "log-rewound"),
        ):
            for reconnects in (False, True):
                with self.subTest(later=later, reconnects=reconnects):
                    client, got = self.client_that_hears("ab-", later if reconnects else None, later), ""
                    with self.assertRaisesRegex(QuorateError, code):
                        async for event in client.events(follow=True):
                            got += event.id
                            self.bus.connections += reconnects and event.id == "b"
                    self.assertEqual(got, ids)

    async def test_a_slow_command_is_repeated_after_its_first_failure(self) -> None:
        self.assertEqual((await self.client_that_hears(None, ACCEPTED).send("prod", ImportCommand(hosts=["a"]))).seq, 7)

    async def test_a_node_is_left_only_if_it_answers_no_other_call(self) -> None:
        client = self.client_that_hears(None, ACCEPTED)
        await client.send("prod", ImportCommand(hosts=["a"]))
        self.assertEqual(self.bus.nodes_left, 1)

        async def fail_after_another_call(*_: object) -> bytes:
            losing.stop()
            await client.send("other", ImportCommand(hosts=["b"]))
            raise RequestTimeoutError("no answer in time")

        losing = patch.object(self.bus, "request", fail_after_another_call)
        losing.start()
        await client.send("prod", ImportCommand(hosts=["a"]))
        self.assertEqual(self.bus.nodes_left, 1)

    async def test_a_machine_that_is_off_is_passed_over(self) -> None:
        async def never_accept(*_: object) -> None:
            await asyncio.Event().wait()

        async def log_in(*_: object, **__: object) -> None:
            self.fail("nats-py was left to wait for the machine")

        self.enterContext(patch("quorate._login.ACCEPT_TIMEOUT_S", 0))
        self.enterContext(patch("nats.aio.client.Client.connect", log_in))
        opened = self.enterContext(patch("asyncio.open_connection", side_effect=never_accept))
        with self.assertRaisesRegex(QuorateError, "unreachable"):
            await connect(url="a.test,b.test:4223")
        self.assertEqual([call.args for call in opened.call_args_list], [("a.test", 4222), ("b.test", 4223)])

    async def test_a_refusal_keeps_its_hint_and_details(self) -> None:
        with self.assertRaises(QuorateError) as caught:
            await self.client_that_hears(refusal("forbidden")).send("prod", ImportCommand(hosts=["a"]))
        self.assertEqual((caught.exception.hint, caught.exception.details), ("h", {"found": 1}))

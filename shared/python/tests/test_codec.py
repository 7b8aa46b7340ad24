import pickle
import unittest
from datetime import UTC, datetime

from quorate import QuorateError, to_json
from quorate._codec import from_json
from quorate.types import CertIssueCommand, Milestone, RecoverCommand, RestartCommand, RestoreCommand


class CodecTest(unittest.TestCase):
    def test_only_what_the_caller_set_is_sent_under_the_keys_of_the_protocol(self) -> None:
        restart = RestartCommand(metrics_port=0, set={"max_txn_ops": 256})
        self.assertEqual(to_json(restart), {"metricsPort": 0, "set": {"max_txn_ops": 256}})
        issue = CertIssueCommand(name="api", public_key="pem", cn=False)
        self.assertEqual(to_json(issue), {"name": "api", "publicKey": "pem", "cn": False})
        self.assertEqual(to_json(RecoverCommand(confirm="i", from_="a")), {"confirm": "i", "from": "a"})

    def test_a_time_is_sent_with_its_zone(self) -> None:
        restore = RestoreCommand(confirm="i", to_time=datetime(2026, 3, 1, 14, 5, tzinfo=UTC))
        self.assertEqual(to_json(restore)["toTime"], "2026-03-01T14:05:00+00:00")

    def test_values_and_fields_of_a_later_release_are_accepted(self) -> None:
        reason = {"code": "c", "message": "m", "hint": "h", "later": 1}
        given = {"stage": "later", "at": "2026-03-01T14:05:00.000Z", "seq": 1, "reason": reason, "later": []}
        milestone = from_json(Milestone, given)
        self.assertEqual((milestone.stage, milestone.reason and milestone.reason.code), ("later", "c"))

    def test_a_missing_field_or_a_wrong_type_is_unreadable(self) -> None:
        at = "2026-03-01T14:05:00Z"
        for given in (None, {"stage": "voter", "at": at}, {"stage": "voter", "at": at, "seq": "1"}):
            with self.subTest(given), self.assertRaisesRegex(QuorateError, "answer-unreadable"):
                from_json(Milestone, given)

    def test_an_error_can_pass_between_processes(self) -> None:
        error = pickle.loads(pickle.dumps(QuorateError("busy", "m", "h", details={"found": 1})))
        self.assertEqual((error.code, error.hint, error.details), ("busy", "h", {"found": 1}))

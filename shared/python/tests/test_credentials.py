import tempfile
import unittest
from pathlib import Path

from quorate import QuorateError
from quorate._credentials import read_credentials
from quorate._login import locate

CREDS = f"-----BEGIN NATS USER JWT-----\ne30\n------END NATS USER JWT------\nSU{'A' * 56}\n"


class CredentialsTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def save(self, text: str, name: str = "file.json", encoding: str = "utf-8") -> str:
        (self.folder / name).write_bytes(text.encode(encoding))
        return str(self.folder / name)

    def assert_unusable(self, path: str, why: str) -> None:
        with self.assertRaises(QuorateError) as caught:
            locate(path, "127.0.0.1")
        self.assertEqual(caught.exception.code, "credentials-unreadable")
        self.assertIn(why, caught.exception.message)
        self.assertNotIn("hunter2", repr(caught.exception))

    def test_a_bad_file_is_explained_without_its_secret(self) -> None:
        for text, why in {
            '{"v": 1, "password": hunter2}': "not a JSON object",
            '["hunter2"]': "not a JSON object",
            '{"v": 2, "password": {"text": "hunter2"}}': "it has version 2",
            '{"user": "a", "password": "hunter2"}': '"v" must be 1',
            '{"v": 1, "password": ["hunter2"]}': "wrong type",
            '{"v": 1, "password": "hunter2"}': "go together",
            '{"v": 1, "token": "hunter2", "cacert": "x"}': 'unknown field "cacert"',
            '{"v": 1, "token": "hunter2", "ca": "x"}': "not a certificate",
            '{"v": 1, "token": "hunter2", "ca": ""}': '"ca" is empty',
            '{"v": 1, "token": "hunter2", "caFile": null}': '"caFile" is empty',
            '{"v": 1, "cert": "x", "key": "hunter2"}': "its private key",
            '{"v": 1, "token": "hunter2", "caFile": "missing.pem"}': "missing.pem",
            '{"v": 1, "nkeySeed": "hunter2"}': "not the seed",
        }.items():
            with self.subTest(text):
                self.assert_unusable(self.save(text), why)

    def test_content_in_place_of_a_path_is_not_quoted(self) -> None:
        self.assert_unusable('{"password": "hunter2"}', "not its content")

    def test_a_creds_file_is_read_by_itself_or_beside_the_file_that_names_it(self) -> None:
        alone = self.save(CREDS.replace("\n", "\r\n"), "user.creds")
        for path in (alone, self.save('{"v": 1, "credsFile": "user.creds"}')):
            self.assertEqual(read_credentials(path).creds, CREDS)

    def test_an_unknown_field_is_ignored_in_a_file_that_has_a_ca(self) -> None:
        self.assertEqual(read_credentials(self.save('{"v": 1, "ca": "x", "later": true}')).ca, "x")

    def test_files_may_have_a_byte_order_mark(self) -> None:
        for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
            alone = self.save("\ufeff" + CREDS.replace("\n", "\r\n"), "user.creds", encoding)
            for path in (alone, self.save('\ufeff{"v": 1, "credsFile": "user.creds"}', encoding=encoding)):
                self.assertEqual(read_credentials(path).creds, CREDS)

"""Reads the file that "The credentials file" in docs/access.md describes. No error quotes a secret."""

import json
import re
import ssl
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ._codec import from_json, to_json
from ._errors import QuorateError

_SEED = r"SU[A-Z2-7]{56}"
# These fields may also be read from separate files, named by "caFile" and so on.
_FILE_FIELDS = ("ca", "cert", "key", "creds")
_OWN_CA = {("commonName", "Quorate bus"), ("organizationName", "Quorate")}


@dataclass(frozen=True, kw_only=True, repr=False)
class Credentials:
    v: int = 1
    urls: list[str] | None = None
    name: str | None = None
    role: str | None = None
    managed: bool | None = None
    user: str | None = None
    password: str | None = None
    token: str | None = None
    nkey_seed: str | None = None
    creds: str | None = None
    ca: str | None = None
    cert: str | None = None
    key: str | None = None


def unusable(path: str, why: object) -> QuorateError:
    hint = 'Give a file that "quorate access grant" wrote, or see "The credentials file" in docs/access.md.'
    return QuorateError("credentials-unreadable", f"the credentials in {path} cannot be used: {why}", hint)


def _read_text(path: Path) -> str:
    """Reads UTF-8, or UTF-16 with a byte order mark."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ValueError(f"{path} cannot be read ({error.strerror})") from None
    return data.decode(json.detect_encoding(data), errors="replace").replace("\r\n", "\n").strip() + "\n"


def _parse_json(text: str, folder: Path) -> Credentials:
    try:
        given = json.loads(text)
    except ValueError:
        given = None
    if not isinstance(given, dict):
        raise ValueError("it is not a JSON object, a NATS .creds file or an nkey seed")
    version = given.get("v")
    if isinstance(version, int) and version > 1:
        raise ValueError(f"it has version {version}, and this client reads version 1")
    if version != 1:
        raise ValueError('"v" must be 1')
    # An empty field may have been meant to name the CA, and the password would then be sent without TLS.
    empty = [name for name, value in given.items() if value in (None, "")]
    if empty and not (given.get("ca") or given.get("caFile")):
        raise ValueError(f'"{empty[0]}" is empty')
    for field in _FILE_FIELDS:
        if (linked := given.pop(f"{field}File", None)) not in (None, ""):
            given[field] = _read_text(folder / str(linked))
    try:
        credentials = from_json(Credentials, given)
    except QuorateError as error:
        raise ValueError(f"a field has the wrong type ({error.__cause__})") from None
    # An unknown field may be a misspelt "ca", and the password would then be sent without TLS.
    if not credentials.ca and (unknown := given.keys() - to_json(credentials).keys()):
        raise ValueError(f'unknown field "{min(unknown)}"')
    for one, other in (("user", "password"), ("cert", "key")):
        if bool(given.get(one)) != bool(given.get(other)):
            raise ValueError(f'"{one}" and "{other}" go together')
    if credentials.nkey_seed and not re.fullmatch(_SEED, credentials.nkey_seed):
        raise ValueError("nkeySeed: not the seed of a user")
    return credentials


def read_credentials(path: str) -> Credentials:
    """Reads Quorate's own format, a NATS .creds file or an nkey seed."""
    if re.match(rf"\s*(\{{|-----|{_SEED})", path):
        raise unusable('the argument "credentials"', "it takes the path of a file, not its content")
    try:
        text = _read_text(Path(path))
        if seed := re.search(rf"^{_SEED}$", text, re.MULTILINE):
            return Credentials(creds=text) if "NATS USER JWT" in text else Credentials(nkey_seed=seed[0])
        return _parse_json(text, Path(path).parent)
    except ValueError as error:
        raise unusable(path, error) from None


def _is_own_ca(context: ssl.SSLContext) -> bool:
    subjects = [{pair for part in ca["subject"] for pair in part} for ca in context.get_ca_certs()]
    return bool(subjects) and all(subject >= _OWN_CA for subject in subjects)


def tls_context(credentials: Credentials, path: str) -> ssl.SSLContext | None:
    """Returns None if the credentials do not ask for TLS."""
    if not credentials.ca and not credentials.cert:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if credentials.ca:
        try:
            context.load_verify_locations(cadata=credentials.ca)
        except (ssl.SSLError, TypeError):
            raise unusable(path, "ca: not a certificate in PEM") from None
        # The CA of a server's own bus signs for nothing else, so any name or tunnel that reaches the bus is fine.
        context.check_hostname = not _is_own_ca(context)
    else:
        context.load_default_certs()
    if credentials.cert:
        # The ssl module loads a key only from a file. Only this user can enter the folder.
        with tempfile.TemporaryDirectory() as folder:
            pair = Path(folder, "client.pem")
            pair.write_text(f"{credentials.cert}\n{credentials.key}\n", encoding="utf-8")
            try:
                context.load_cert_chain(pair, password="")
            except ssl.SSLError:
                raise unusable(path, '"cert" and "key" must be a certificate and its private key in PEM') from None
    return context

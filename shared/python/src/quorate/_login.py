"""Connects to one node of a bus, and says why if that fails."""

import asyncio
import contextlib
import hashlib
import re
import ssl
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from urllib.parse import SplitResult, unquote, urlsplit

import nats.errors
from nats.aio.client import Client as Connection
from nats.aio.client import RawCredentials

from ._credentials import Credentials, read_credentials, tls_context
from ._errors import QuorateError
from ._timing import ACCEPT_TIMEOUT_S, CLOSE_TIMEOUT_S, DIAL_TIMEOUT_S, PING_INTERVAL_S


@dataclass(frozen=True, repr=False)
class Destination:
    nodes: list[SplitResult]
    # An open bus has no file, and its credentials are empty.
    file: str | None
    credentials: Credentials
    tls: ssl.SSLContext | None


def _no_bus(message: str) -> QuorateError:
    return QuorateError("unreachable", message, "Pass credentials or url, or set QUORATE_CREDENTIALS or QUORATE_NATS.")


def _parse_url(url: str) -> SplitResult:
    # The parser's own message may quote a password.
    with contextlib.suppress(ValueError):
        node = urlsplit(url if "://" in url else f"nats://{url}")
        if node.hostname and node.port != 0:
            return node
    raise _no_bus("the bus's URL is not valid")


def locate(file: str | None, url: str | None) -> Destination:
    credentials = read_credentials(file) if file else Credentials()
    urls = url.split(",") if url else credentials.urls
    if not urls:
        raise _no_bus("no bus was named")
    tls = tls_context(credentials, file) if file else None
    nodes = [_parse_url(one.strip()) for one in urls]
    # If one URL asks for TLS, no node gets the password without it.
    if any(node.scheme == "tls" for node in nodes):
        nodes = [node._replace(scheme="tls") for node in nodes]
    return Destination(nodes, file, credentials, tls)


def _with_url_login(credentials: Credentials, node: SplitResult) -> Credentials:
    """nats-py would send the user and password, or the token, of a URL without percent-decoding them."""
    if not node.username or credentials.user or credentials.token:
        return credentials
    if node.password is None:
        return replace(credentials, token=unquote(node.username))
    return replace(credentials, user=unquote(node.username), password=unquote(node.password))


def connection_name(credentials: Credentials) -> str:
    """The name carries a proof of the password.

    A server that has lost its grants learns from it which file a refused client has, so that an operator can readmit
    that file.
    """
    name, password = "quorate python client", credentials.password
    if credentials.role in (None, "server") or not password:
        return name
    digest = hashlib.sha256(f"quorate login proof {password}".encode()).hexdigest()
    return f"{name} proof={password[: password.rfind('.') + 1]}{digest[:32]}"


def _explain(destination: Destination, node: SplitResult, error: BaseException) -> QuorateError:
    """The code is "unreachable" unless the same attempt would fail again."""
    bus = f"the bus at {node.netloc.rpartition('@')[2]}"
    text = str(error) or type(error).__name__
    refused = re.search("authorization violation|authentication expired", text, re.IGNORECASE)
    untrusted = isinstance(error, ssl.SSLCertVerificationError)
    needed_hint = (
        'Pass credentials, or set QUORATE_CREDENTIALS. An operator makes that file with "quorate access grant".'
    )
    untrusted_hint = (
        "No password was sent. If the server's secret has been rotated since, ask an operator for a new file. "
        "Otherwise check the address, that the file is for this bus, and the clocks of both machines."
    )
    if (refused or untrusted) and not destination.file and not node.username:
        return QuorateError("credentials-needed", f"{bus} asks for credentials ({text})", needed_hint)
    if refused:
        message = f"{bus} refuses the credentials: they are wrong, or have expired or been rotated or revoked"
        hint = 'An operator can look the name up with "quorate access list", and grant or readmit it.'
        return QuorateError("credentials-refused", message, hint)
    if "maximum account active connections" in text.lower():
        hint = "Look for a program that leaves its connections open, or give each program credentials of its own."
        return QuorateError("too-many-connections", f"{bus} allows no more connections with these credentials", hint)
    if re.search("ALERT_(BAD_CERTIFICATE|CERTIFICATE_REQUIRED|UNKNOWN_CA)", text):
        return QuorateError("credentials-needed", f"{bus} asks for a client certificate that it trusts", needed_hint)
    if untrusted:
        return QuorateError("bus-untrusted", f"the certificate of {bus} is not trusted ({text})", untrusted_hint)
    if isinstance(error, nats.errors.SecureConnWantedError):
        message = f"{bus} offers no TLS, which the credentials or the URL ask for"
        return QuorateError("bus-untrusted", message, untrusted_hint)
    hint = 'Check the address, and that "quorate server" runs. Running clusters do not depend on it.'
    return QuorateError("unreachable", f"cannot connect to {bus} ({text})", hint)


async def close_quietly(connection: Connection) -> None:
    # Closing writes what is buffered and waits for the other side to end TLS. That side may be gone or frozen.
    with contextlib.suppress(OSError):
        async with asyncio.timeout(CLOSE_TIMEOUT_S):
            await connection.close()


async def _check_accepts(node: SplitResult) -> None:
    """nats-py has one timeout for TCP and the handshake, and waits for it twice on a machine that is off."""
    async with asyncio.timeout(ACCEPT_TIMEOUT_S):
        _, writer = await asyncio.open_connection(node.hostname, node.port or 4222)
    writer.close()


async def dial(destination: Destination, node: SplitResult, on_closed: Callable[[], Awaitable[None]]) -> Connection:
    """The reconnection in nats-py is off.

    It would keep the old credentials, and would send buffered commands after their callers had been told that they
    failed.
    """
    latest: Exception | None = None

    async def remember(error: Exception) -> None:
        nonlocal latest
        latest = error

    credentials = _with_url_login(destination.credentials, node)
    connection = Connection()
    try:
        if len(destination.nodes) > 1:
            await _check_accepts(node)
        await connection.connect(
            node.geturl(),
            name=connection_name(destination.credentials),
            user=credentials.user,
            password=credentials.password,
            token=credentials.token,
            nkeys_seed_str=credentials.nkey_seed,
            user_credentials=RawCredentials(credentials.creds) if credentials.creds else None,
            # With a context, nats-py sends nothing to a server that offers no TLS.
            tls=destination.tls,
            allow_reconnect=False,
            # Without these two, it would dial an address that refuses connections for two minutes.
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            connect_timeout=DIAL_TIMEOUT_S,
            ping_interval=PING_INTERVAL_S,
            max_outstanding_pings=1,
            error_cb=remember,
            closed_cb=on_closed,
        )
    except BaseException as error:
        # When it runs out of attempts, nats-py says only that there are no servers.
        cause = latest or error
        await close_quietly(connection)
        if isinstance(error, OSError | nats.errors.Error):
            raise _explain(destination, node, cause) from cause
        raise
    return connection

"""Reads member events with nats-py alone, until it is killed: stock.py KIND [DURABLE]

It prints each event's sequence, and does so for a durable consumer once the server has confirmed the acknowledgement.
"""

import asyncio
import contextlib
import json
import os
import ssl
import sys
from pathlib import Path
from typing import Any

import nats

SUBJECT = "quorate.evt.member.>"


async def main(login: dict[str, Any], kind: str, durable: str | None = None) -> None:
    connection = await nats.connect(
        login["urls"],
        user=login["user"],
        password=login["password"],
        tls=ssl.create_default_context(cadata=login["ca"]),
        reconnect_time_wait=1,
        max_reconnect_attempts=-1,
    )
    js = connection.jetstream()
    if kind == "pull":
        puller = await js.pull_subscribe(SUBJECT, durable=durable)
        while True:
            # A fetch fails in one of these ways while there is no event or no server.
            with contextlib.suppress(TimeoutError, nats.js.errors.ServiceUnavailableError):
                for message in await puller.fetch(10, timeout=2):
                    await message.ack_sync(timeout=30)
                    print(message.metadata.sequence.stream, flush=True)
    subscription = await js.subscribe(SUBJECT, durable=durable, ordered_consumer=kind == "ordered")
    async for message in subscription.messages:
        if durable:
            await message.ack_sync(timeout=30)
        print(message.metadata.sequence.stream, flush=True)


asyncio.run(main(json.loads(Path(os.environ["QUORATE_CREDENTIALS"]).read_text()), *sys.argv[1:]))

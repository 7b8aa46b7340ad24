"""Drives the Python client for the tests. test/support/driver.ts describes its input and output."""

import asyncio
import json
import logging
import sys
from typing import Any

import quorate
from quorate import types


def emit(line: dict[str, Any]) -> None:
    print(json.dumps(quorate.to_json(line)), flush=True)


def cluster_command(verb: str, body: dict[str, Any]) -> types.ClusterCommand:
    common = {"id": body.get("id"), "dry_run": body.get("dryRun")}
    match verb:
        case "form":
            return types.FormCommand(
                hosts=body["hosts"], await_hosts=body.get("awaitHosts"), set=body.get("set"), **common
            )
        case "add":
            return types.AddCommand(hosts=body["hosts"], await_hosts=body.get("awaitHosts"), **common)
        case "remove":
            return types.RemoveCommand(hosts=body["hosts"], **common)
    raise ValueError(f"the driver lacks the command {verb}")


class Driver:
    client: quorate.Client

    async def perform(self, call: dict[str, Any]) -> object:
        name = call.get("name", "")
        match call["method"]:
            case "connect":
                self.client = await quorate.connect(call.get("credentials"), url=call.get("url"))
            case "close":
                await self.client.close()
            case "send":
                receipt = await self.client.send(name, cluster_command(call["verb"], call["body"]))
                emit({"call": call["call"], "item": receipt})
                return await receipt.wait()
            case "undrain":
                return await self.client.send_to_host(name, types.HostUndrainCommand())
            case "cluster":
                return await self.client.cluster(name)
            case "clusters":
                return await self.client.clusters()
            case "hosts":
                return await self.client.hosts()
            case "operation":
                return await self.client.operation(name)
            case "wait":
                timeout = call["timeoutMs"] / 1000 if "timeoutMs" in call else None
                return await self.client.wait(name, *call["conditions"], timeout=timeout)
            case "events":
                from_seq, follow = call.get("fromSeq", 0), call.get("follow", False)
                async for event in self.client.events(cluster=name or None, from_seq=from_seq, follow=follow):
                    known = {"seq": event.seq, "id": event.id, "type": event.type, "host": event.host}
                    emit({"call": call["call"], "item": {**known, "data": event.data}})
            case method:
                raise ValueError(f"the driver lacks the method {method}")
        return None

    async def answer(self, call: dict[str, Any]) -> None:
        try:
            emit({"call": call["call"], "result": await self.perform(call)})
        except quorate.QuorateError as error:
            emit({"call": call["call"], "error": {"code": error.code, "message": error.message, "hint": error.hint}})


async def main() -> None:
    driver = Driver()
    calls = asyncio.StreamReader(limit=2**20)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(calls), sys.stdin)
    async with asyncio.TaskGroup() as tasks:
        async for line in calls:
            tasks.create_task(driver.answer(json.loads(line)))


# nats-py makes asyncio log this whenever a server ends a connection that has TLS. The tests fail on any other output.
logging.getLogger("asyncio").addFilter(lambda record: "eof_received() has no effect" not in record.getMessage())
asyncio.run(main())

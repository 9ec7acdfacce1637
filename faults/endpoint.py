"""A loopback endpoint that notes every call in a file, and misbehaves when a case asks it to."""

import asyncio
import gzip
import json
import os
import random
import signal
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_OK = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"
MISBEHAVIOURS = {
    "resets": ["reset", "reset in the body", "hang up"],
    "stalls": ["silence", "trickle"],
    "sends garbage": ["noise", "noisy body", "bad chunks", "bad gzip", "html", "nothing", "NaN"],
}


def _framed(body: bytes, headers: bytes = b"") -> bytes:
    return b"%b%bContent-Length: %d\r\n\r\n%b" % (_OK, headers, len(body), body)


def _answer(asked: dict[str, Any]) -> bytes:
    """`size` is that of the whole body, and `depth` its levels of nesting."""
    levels = asked.get("depth", 1) - 1
    start = b'{"answer":%d,"deep":%b0%b,"text":"' % (asked["q"], b"[" * levels, b"]" * levels)
    return start + b"x" * (asked.get("size", 0) - len(start) - 2) + b'"}'


def _reply(asked: dict[str, Any], fault: str | None) -> bytes:
    body, noise = _answer(asked), random.Random(asked["q"]).randbytes(300)
    if asked.get("gzip"):
        return _framed(gzip.compress(body, 1), b"Content-Encoding: gzip\r\n")
    return {
        None: _framed(body),
        "reset in the body": _framed(body)[:-1],
        "hang up": _framed(body)[:-1],
        "trickle": _framed(body + b" " * 10**4)[: -(10**4)],
        "noise": noise + b"\r\n\r\n",
        "noisy body": _framed(noise),
        "bad chunks": _OK + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n" + body,
        "bad gzip": _framed(noise, b"Content-Encoding: gzip\r\n"),
        "html": _framed(b"<html>Bad gateway</html>"),
        "nothing": _framed(b""),
        "NaN": _framed(b'{"answer": NaN}'),
    }.get(fault, b"")


async def _serve(listener: socket.socket, logs: Path) -> None:
    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.IncompleteReadError):
            while await respond(reader, writer):
                pass
        writer.close()

    async def respond(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bool:
        head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
        length = int(head.partition("content-length:")[2].split()[0])
        asked = json.loads(await reader.readexactly(length))
        log, fault = logs / head.split()[1].strip("/"), asked.get("fault")
        with log.open("a") as file:
            file.write(f"{asked['q']}\n")
        if fault and log.read_text().split().count(str(asked["q"])) > asked["times"]:
            fault = None
        writer.write(_reply(asked, fault))
        await writer.drain()
        if fault == "silence":
            await reader.read()
        while fault == "trickle":
            await asyncio.sleep(0.05)
            writer.write(b" ")
            await writer.drain()
        if fault and fault.startswith("reset"):
            at_once = struct.pack("ii", 1, 0)
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, at_once)
        return fault in (None, "noisy body", "html", "nothing", "NaN")

    await (await asyncio.start_server(converse, sock=listener)).serve_forever()


@contextmanager
def serving(logs: Path) -> Iterator[str]:
    """Yield the URL. A call to `URL/name` adds its `q` to the file `logs/name`."""
    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        if not (pid := os.fork()):
            try:
                asyncio.run(_serve(listener, logs))
            finally:
                os._exit(0)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)

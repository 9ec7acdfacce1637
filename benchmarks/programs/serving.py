"""Serves one handler on a free loopback port, and prints that port."""

import asyncio
import socket
from collections.abc import Awaitable, Callable

from aiohttp import web


async def serve(respond: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]) -> None:
    listening = socket.create_server(("127.0.0.1", 0), backlog=1024)
    runner = web.ServerRunner(web.Server(respond, access_log=None))
    await runner.setup()
    await web.SockSite(runner, listening, backlog=1024).start()
    print(listening.getsockname()[1], flush=True)
    await asyncio.Event().wait()

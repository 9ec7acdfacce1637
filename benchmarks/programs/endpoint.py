"""The endpoint under every benchmark. It prints its port, then answers `q` with `q`."""

import asyncio
import json
import secrets
from functools import cache

from aiohttp import web
from serving import serve

VERDICT = json.dumps({"pass": True, "rationale": "fine"})


@cache
def rows(count: int) -> str:
    return json.dumps([{"id": n, "name": f"item {n}", "price": n / 4} for n in range(count)])


async def respond(request: web.BaseRequest) -> web.Response:
    """The path is /KIND/MILLISECONDS/PADDING, and may go on."""
    kind, delay_ms, padding = request.path.split("/")[1:4]
    asked = await request.json()
    if int(delay_ms):
        await asyncio.sleep(int(delay_ms) / 1000)
    if kind == "judge":
        choice = {"message": {"content": VERDICT}, "finish_reason": "stop"}
        return web.json_response({"model": "judge", "choices": [choice]})
    if kind == "rows":
        text = f'{{"answer": {json.dumps(asked["q"])}, "rows": {rows(int(padding))}}}'
        return web.json_response(text=text)
    answer = {"answer": asked["q"]}
    if int(padding):
        # Random, since DuckDB would compress a repeated text to nothing.
        answer["text"] = secrets.token_hex(int(padding) // 2)
    return web.json_response(answer)


asyncio.run(serve(respond))

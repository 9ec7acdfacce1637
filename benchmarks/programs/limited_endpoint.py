"""Endpoints with a rate limit or an outage. It prints its port, then serves /NAME for each.

Its argument is a JSON object of each name's `Limits`. /NAME/counts returns what that one saw.
"""

import asyncio
import json
import math
import random
import sys
import time
from collections import Counter
from dataclasses import dataclass, field

from aiohttp import web
from serving import serve

VERDICT = json.dumps({"pass": True, "rationale": "fine"})


@dataclass
class Limits:
    delay_s: float
    """The mean time of an answer. Each takes between half and one and a half times this."""
    per_minute: float = 0
    burst: float = 0
    retry_after: bool = False
    per_window: int = 0
    window_s: float = 1
    at_once: int = 0
    down_after: int = 0
    down_s: float = 0
    hangs_up: bool = False
    token_s: float = 0


@dataclass
class Endpoint:
    limits: Limits
    first_at: float = 0
    last_at: float = 0
    n_requests: int = 0
    n_refused: int = 0
    in_flight: int = 0
    down_at: float = math.inf
    bucket: tuple[float, float] = (math.inf, 0)
    windows: Counter[float] = field(default_factory=Counter)

    def refusal(self, request: web.BaseRequest, now: float) -> web.Response | None:
        limits = self.limits
        if limits.token_s:
            issued_at = float(request.headers["Authorization"].removeprefix("Bearer "))
            return web.Response(status=401) if now - issued_at > limits.token_s else None
        if self.n_requests == limits.down_after:
            self.down_at = now
        if self.down_at <= now < self.down_at + limits.down_s:
            if limits.hangs_up and request.transport:
                request.transport.abort()
            return web.Response(status=503)
        if limits.per_minute:
            return self._take_from_bucket(now)
        self.windows[window := (now - self.first_at) // limits.window_s] += 1
        is_over = 0 < limits.per_window < self.windows[window]
        return web.Response(status=429) if is_over or 0 < limits.at_once <= self.in_flight else None

    def _take_from_bucket(self, now: float) -> web.Response | None:
        (left, at), rate = self.bucket, self.limits.per_minute / 60
        left = min(self.limits.burst, left + (now - at) * rate)
        self.bucket = left - (left >= 1), now
        headers = {"Retry-After": str(math.ceil((1 - left) / rate))}
        if left >= 1:
            return None
        return web.Response(status=429, headers=headers if self.limits.retry_after else None)


ENDPOINTS = {name: Endpoint(Limits(**keys)) for name, keys in json.loads(sys.argv[1]).items()}


async def respond(request: web.BaseRequest) -> web.Response:
    name, _, rest = request.path[1:].partition("/")
    endpoint = ENDPOINTS[name]
    if rest == "counts":
        busy_s = endpoint.last_at - endpoint.first_at
        return web.json_response([endpoint.n_requests, endpoint.n_refused, busy_s])
    if rest == "token":
        # It gives no lifetime, so only a 401 shows that a token has expired.
        return web.json_response({"access_token": str(time.monotonic()), "token_type": "bearer"})
    asked, now = await request.json(), time.monotonic()
    endpoint.first_at = endpoint.first_at or now
    endpoint.n_requests += 1
    if (refusal := endpoint.refusal(request, now)) is not None:
        endpoint.n_refused += 1
        return refusal
    endpoint.in_flight += 1
    await asyncio.sleep(endpoint.limits.delay_s * random.uniform(0.5, 1.5))
    endpoint.in_flight -= 1
    endpoint.last_at = time.monotonic()
    if "messages" in asked:
        choice = {"message": {"content": VERDICT}, "finish_reason": "stop"}
        return web.json_response({"model": "judge", "choices": [choice]})
    return web.json_response({"answer": asked["q"]})


asyncio.run(serve(respond))

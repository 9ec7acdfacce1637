"""The floor: the same calls from a bare aiohttp loop that keeps nothing. URL CONCURRENCY"""

import asyncio
import json
import sys
from pathlib import Path

import aiohttp


async def main(url: str, concurrency: int) -> None:
    async def work() -> None:
        for line in lines:
            case = json.loads(line)
            async with session.post(url, json=case["input"]) as response:
                assert (await response.json())["answer"] == case["expected"]["answer"]

    with Path("cases.jsonl").open() as lines:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            await asyncio.gather(*(work() for _ in range(concurrency)))


asyncio.run(main(sys.argv[1], int(sys.argv[2])))

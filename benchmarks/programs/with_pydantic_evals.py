"""The same calls and check through pydantic-evals, which stores nothing. URL CONCURRENCY"""

import asyncio
import json
import sys
from pathlib import Path

import aiohttp
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected


async def main(url: str, concurrency: int) -> None:
    rows = map(json.loads, Path("cases.jsonl").read_text().splitlines())
    cases = [Case(name=r["id"], inputs=r["input"], expected_output=r["expected"]) for r in rows]
    dataset = Dataset(name="benchmark", cases=cases, evaluators=[EqualsExpected()])
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def ask(inputs: dict) -> dict:
            async with session.post(url, json=inputs) as response:
                return await response.json()

        report = await dataset.evaluate(ask, max_concurrency=concurrency, progress=False)
    assert len(report.cases) == len(cases) and report.averages().assertions == 1


asyncio.run(main(sys.argv[1], int(sys.argv[2])))

"""Serves two models' recorded answers to GSM8K, each at its own path."""

import argparse
import json
import shutil
from pathlib import Path

from aiohttp import web


def read_rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


def final_answer(solution: str) -> str:
    """The last line after `A: `, without commas. A solution with no such line has no answer."""
    last = solution.rstrip().rpartition("\n")[2]
    return last.removeprefix("A: ").replace(",", "") if last.startswith("A: ") else ""


def application(data: Path, error_share: float) -> web.Application:
    solutions = {row["id"]: row for row in read_rows(data / "solutions.jsonl")}
    cases = read_rows(data / "cases.jsonl")
    known = {case["input"]["question"]: (n, solutions[case["id"]]) for n, case in enumerate(cases)}

    async def answer(request: web.Request) -> web.Response:
        number, recorded = known.get((await request.json())["question"], (0, {}))
        if request.match_info["model"] not in recorded:
            raise web.HTTPNotFound
        # Evenly spread, and the same cases on every attempt.
        if int((number + 1) * error_share) > int(number * error_share):
            raise web.HTTPInternalServerError
        solution = recorded[request.match_info["model"]]
        return web.json_response({"answer": final_answer(solution), "solution": solution})

    app = web.Application()
    app.router.add_post("/{model}", answer)
    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with cases.jsonl and solutions.jsonl")
    parser.add_argument("--port", type=int, default=8808)
    parser.add_argument("--error-share", type=float, default=0, help="of cases that get HTTP 500")
    arguments = parser.parse_args()
    shutil.copyfile(arguments.data / "cases.jsonl", Path(__file__).with_name("cases.jsonl"))
    app = application(arguments.data, arguments.error_share)
    web.run_app(app, host="127.0.0.1", port=arguments.port)

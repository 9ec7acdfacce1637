"""An S3 that locks objects, drops connections or freezes."""

import asyncio
import base64
import hashlib
from urllib.parse import unquote

import pytest

from support.server import Server, hang_up, reply, stream
from support.workdir import NO_WORSE, finish

NO_CHECKSUM = (
    "<Error><Code>InvalidRequest</Code><Message>Content-MD5 OR x-amz-checksum- HTTP header is "
    "required for Put Object requests with Object Lock parameters</Message></Error>"
)


class LockedBucket:
    """Like AWS, it refuses an upload with no checksum, or a wrong one."""

    def __init__(self):
        self.objects = {}

    def __call__(self, call):
        key = unquote(call.path).removeprefix("/runs/")
        if call.method == "GET":
            return reply(200, self.objects[key])
        digest = base64.b64encode(hashlib.md5(call.body).digest()).decode()
        if call.headers.get("Content-MD5") != digest:
            return reply(400, NO_CHECKSUM)
        self.objects[key] = call.body
        return reply()


@pytest.fixture
def s3(monkeypatch):
    with Server(LockedBucket()) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "id")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-a-real-secret")
        yield server


@pytest.fixture
def address(gated, s3):
    """Of a bundle that is in the bucket."""
    bundle = gated.path / gated.cli("push", "latest", "--to", "main").out.strip()
    s3.answer.objects |= {f"main/{bundle.name}/{f.name}": f.read_bytes() for f in bundle.iterdir()}
    gated.policy(NO_WORSE)
    return f"s3://runs/main/{bundle.name}"


def test_a_push_sends_a_checksum(gated, s3):
    done = gated.cli("push", "latest", "--to", "s3://runs/main")
    assert done.code == 0, done.err
    assert gated.cli("verify", done.out.strip()).code == 0


@pytest.mark.parametrize(("n_drops", "code"), [(1, 0), (99, 5)])
def test_a_download_that_breaks_off_is_tried_again(gated, s3, address, n_drops, code):
    bucket = s3.answer

    def dropping(call):
        whole = bucket(call)
        if sum(one.path == call.path for one in s3.calls) > n_drops:
            return whole
        head = f"HTTP/1.1 200 OK\r\nContent-Length: {len(whole.body) + 1}\r\n\r\n"
        return hang_up(call, head.encode() + whole.body[: len(whole.body) // 2])

    s3.answer = dropping

    assert gated.cli("gate", "--baseline", address).code == code


async def frozen(_):
    await asyncio.Event().wait()


async def trickling(call):
    return await stream(call, *[b" "] * 10_000, pause_s=0.1)


@pytest.mark.parametrize("answer", [frozen, trickling])
def test_a_fetch_ends_at_max_runtime(gated, s3, address, answer):
    s3.answer = answer

    done = finish(gated.spawn("gate", "--baseline", address, "--max-runtime", 2))

    assert (done.code, "--max-runtime ran out" in done.err) == (5, True)


def test_so_does_a_push(gated, s3):
    s3.answer = frozen

    done = finish(gated.spawn("gate", "--push", "s3://runs/main", "--max-runtime", 1))

    assert (done.code, "--max-runtime ran out" in done.err) == (5, True)

import asyncio
import gc
import threading
from functools import partial

import pytest

from oloproof_runner.net.loop_bridge import LoopBridge


@pytest.fixture
def bridge():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="other")
    thread.start()
    yield LoopBridge(loop)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def finish(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, 60))


@pytest.mark.parametrize("n_calls", [1, 15, 16, 17, 100])
def test_each_call_gets_its_own_result_or_error(bridge, n_calls):
    async def work(n):
        await asyncio.sleep(n % 3 / 1000)
        if n % 4 == 3:
            raise ValueError(n)
        return n, threading.current_thread().name

    async def call(n):
        try:
            return await bridge.run(partial(work, n))
        except ValueError as error:
            return error.args

    async def call_all():
        return await asyncio.gather(*map(call, range(n_calls)))

    assert finish(call_all()) == [(n,) if n % 4 == 3 else (n, "other") for n in range(n_calls)]


def test_cancelling_a_call_cancels_its_work_and_no_other(bridge):
    started, cancelled = threading.Event(), threading.Event()

    async def hang():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    async def outlast():
        while not cancelled.is_set():
            await asyncio.sleep(0.001)
        return "done"

    async def cancel_one():
        hung, other = (asyncio.create_task(bridge.run(work)) for work in (hang, outlast))
        await asyncio.to_thread(started.wait, 60)
        hung.cancel()
        return await other, hung.cancelled()

    assert finish(cancel_one()) == ("done", True)


def test_a_call_to_a_closed_loop_is_refused():
    loop = asyncio.new_event_loop()
    loop.close()
    with pytest.raises(RuntimeError, match="closed"):
        finish(LoopBridge(loop).run(partial(asyncio.sleep, 0)))


def test_an_error_that_comes_after_its_caller_left_is_not_logged(bridge, caplog):
    started, ended = threading.Event(), threading.Event()

    async def work():
        started.set()
        try:
            await asyncio.sleep(60)
        finally:
            ended.set()
            raise ValueError("late")

    async def cancel():
        call = asyncio.create_task(bridge.run(work))
        await asyncio.to_thread(started.wait)
        call.cancel()
        await asyncio.wait([call])
        await asyncio.to_thread(ended.wait)
        # Results come back in order, so the error has been handled once this one has.
        await bridge.run(partial(asyncio.sleep, 0))

    finish(cancel())
    gc.collect()
    assert caplog.messages == []

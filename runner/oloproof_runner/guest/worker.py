"""The child process: answers requests, one JSON line each, until its parent goes away."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import json
import os
import signal
import sys
import threading
from pathlib import Path

from oloproof_runner.guest import variables
from oloproof_runner.guest.calls import Caller, Message
from oloproof_runner.guest.loader import Loader
from oloproof_runner.guest.main_thread import MainThread
from oloproof_runner.guest.watcher import Watcher, interpreter_digest

# With more calls than this hung, a new process is the only way to free what they hold.
_MAX_STUCK = 32
# How long a call on the main thread has to unwind after its timeout.
_UNWIND_S = 0.5


class Worker:
    def __init__(self, max_bytes: int) -> None:
        # Move the pipes to new descriptors, so that the app's prints and reads cannot touch them.
        self._requests = os.fdopen(os.dup(0), "rb")
        self._replies = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._replies.write(b"\n")  # ends whatever a wrapper script printed before

        root = Path.cwd()
        self._start = {"interpreter": interpreter_digest(), "variables": dict(os.environ)}
        self._app_loop = asyncio.new_event_loop()
        # Requests are answered on the app's loop, unless its calls need the main thread free.
        self._loop = self._app_loop
        self._main = MainThread(self._app_loop)
        self._watcher = Watcher(root, ignores_bytecode=True)
        self._caller = Caller(str(root), max_bytes, self._main)
        self._loader = Loader(self._caller, self._watcher)
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._reply_lock = threading.Lock()

    def serve(self) -> None:
        sys.addaudithook(self._watcher.on_audit_event)
        variables.watch(self._watcher.on_variable_read)
        # Registered first, it runs last, and so reports what the app's exit handlers wrote.
        atexit.register(self._report_exit, os.getpid())
        threading.Thread(target=self._read, daemon=True).start()
        while True:
            asyncio.set_event_loop(self._app_loop)
            if self._loop is self._app_loop:
                self._app_loop.run_forever()
            # Imports run on the main thread with no loop running, as they would in a script.
            request = self._main.serve()
            if request["op"] == "exit":
                return
            reply = self._loader.load(request["reference"], request["role"], request["serial"])
            self._choose_loop()
            self._reply(request, {**reply, **self._start})

    def _choose_loop(self) -> None:
        if not self._caller.on_main_thread:
            self._loop = self._app_loop
        elif self._loop is self._app_loop:
            self._loop = asyncio.new_event_loop()
            threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def _read(self) -> None:
        for line in self._requests:
            with contextlib.suppress(ValueError):  # the parent was killed in mid-line
                self._loop.call_soon_threadsafe(self._receive, json.loads(line))
        os.killpg(0, signal.SIGKILL)

    def _receive(self, request: Message) -> None:
        if request["op"] in ("load", "exit"):
            if self._loop is self._app_loop:
                self._loop.stop()
            self._main.stop(request)
        else:
            handle = self._cancel if request["op"] == "cancel" else self._answer
            self._tasks[request["id"]] = self._loop.create_task(handle(request))

    async def _cancel(self, request: Message) -> None:
        """Cancel a call, and reply with whether this process can safely take more calls."""
        threads = self._caller.threads
        healthy = threads.n_stuck < _MAX_STUCK
        if task := self._tasks.pop(request["target"], None):
            healthy = healthy and not threads.is_blocked_by_lock(task)
            task.cancel()
        if request["on_main_thread"]:
            healthy = await self._main.wait_until_idle(_UNWIND_S)
        del self._tasks[request["id"]]
        self._reply(request, {"healthy": healthy})

    async def _answer(self, request: Message) -> None:
        try:
            reply = await self._caller.answer(request)
        except Exception as error:
            reply = {"error": {"kind": "exception", "message": repr(error)}}
        if self._tasks.pop(request["id"], None):
            self._reply(request, reply)

    def _report_exit(self, pid: int) -> None:
        if os.getpid() == pid:
            self._reply({"id": None}, {})

    def _reply(self, request: Message, reply: Message) -> None:
        with self._reply_lock:
            reply = {**reply, "id": request["id"], "uses": self._watcher.take()}
            self._replies.write(json.dumps(reply).encode() + b"\n")
            self._replies.flush()

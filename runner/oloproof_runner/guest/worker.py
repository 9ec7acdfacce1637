"""The child process: answers requests, one JSON line each, until its parent goes away."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import queue
import signal
import sys
import threading
from pathlib import Path

from oloproof_runner.guest import files
from oloproof_runner.guest.calls import Caller, Message
from oloproof_runner.guest.loading import Loader

# With more calls than this hung, a new process is the only way to free what they hold.
_MAX_STUCK = 32


class Worker:
    def __init__(self, max_bytes: int) -> None:
        # The pipes become private, so that the app's prints and reads cannot touch them.
        self._requests = os.fdopen(os.dup(0), "rb")
        self._replies = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._replies.write(b"\n")  # ends whatever a wrapper script printed before

        root = Path.cwd()
        self._watcher = files.Watcher(root, ignores_bytecode=True)
        self._caller = Caller(str(root), max_bytes)
        self._loader = Loader(self._caller, self._watcher)
        self._loop = asyncio.new_event_loop()
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._between_loops: queue.SimpleQueue[Message] = queue.SimpleQueue()

    def serve(self) -> None:
        sys.addaudithook(self._watcher.hear)
        threading.Thread(target=self._read, daemon=True).start()
        while True:
            asyncio.set_event_loop(self._loop)
            self._loop.run_forever()
            # Imports run on the main thread with no loop running, as they would in a script.
            request = self._between_loops.get()
            if request["op"] == "exit":
                return
            self._reply(request, self._loader.load(request["reference"], request["role"]))

    def _read(self) -> None:
        for line in self._requests:
            with contextlib.suppress(ValueError):  # the parent was killed in mid-line
                self._loop.call_soon_threadsafe(self._receive, json.loads(line))
        os.killpg(0, signal.SIGKILL)

    def _receive(self, request: Message) -> None:
        if request["op"] in ("load", "exit"):
            self._between_loops.put(request)
            self._loop.stop()
        elif request["op"] == "cancel":
            threads = self._caller.threads
            fit = threads.stuck < _MAX_STUCK
            if task := self._tasks.pop(request["target"], None):
                fit = fit and not threads.is_held_up(task)
                task.cancel()
            self._reply(request, {"fit": fit})
        else:
            self._tasks[request["id"]] = self._loop.create_task(self._answer(request))

    async def _answer(self, request: Message) -> None:
        try:
            reply = await self._caller.answer(request)
        except Exception as error:
            reply = {"error": {"kind": "exception", "message": repr(error)}}
        if self._tasks.pop(request["id"], None):
            self._reply(request, reply)

    def _reply(self, request: Message, reply: Message) -> None:
        reply = {**reply, "id": request["id"], "files": self._watcher.take()}
        self._replies.write(json.dumps(reply).encode() + b"\n")
        self._replies.flush()

"""Headless Chromium, driven by Playwright. A test that uses it is marked `component`."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

PHONE, DESKTOP = 375, 1280


@dataclass
class Tab:
    page: Any
    requests: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Script errors, policy violations, dialogs, and requests that would leave the machine."""

    @property
    def scrolls_sideways(self):
        root = "document.documentElement"
        return self.page.evaluate(f"{root}.scrollWidth > {root}.clientWidth")


@dataclass
class Browser:
    chromium: Any

    def open(self, url, *, width=DESKTOP, scheme="light", **options):
        """Open a tab with cookies of its own. The options are those of Playwright's context."""
        context = self.chromium.new_context(
            viewport={"width": width, "height": 800}, color_scheme=scheme, **options
        )
        tab = Tab(context.new_page())

        def on_request(request):
            tab.requests.append(request.url)
            if urlsplit(request.url).hostname not in (None, "127.0.0.1", "localhost"):
                tab.problems.append(f"request to {request.url}")

        def on_console(message):
            if message.type == "error":
                tab.problems.append(message.text)

        def on_dialog(dialog):
            tab.problems.append(f"dialog: {dialog.message}")
            dialog.dismiss()

        tab.page.on("request", on_request)
        tab.page.on("console", on_console)
        tab.page.on("dialog", on_dialog)
        tab.page.on("pageerror", lambda error: tab.problems.append(str(error)))
        tab.page.goto(url)
        return tab


@contextmanager
def browser():
    """Start the `chromium` on PATH, for which nothing but loopback resolves.

    Playwright holds this thread's event loop until the block ends, so run `Workdir.cli` before
    it, or `Workdir.process` within it.
    """
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium")
    assert program, "chromium is not on PATH"
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=[only_loopback])
        try:
            yield Browser(chromium)
        finally:
            chromium.close()

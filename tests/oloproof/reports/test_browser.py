import re

import pytest

from support.browser import DESKTOP, PHONE, browser
from support.reports import DIAGNOSIS, GATE, compared
from support.workdir import Workdir

pytestmark = pytest.mark.component
HOSTILE = " </pre></script><script>alert(1)</script><img src=x onerror=alert(1)>\"'" + "w" * 150


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    workdir = compared(Workdir(tmp_path_factory.mktemp("compared")), text=HOSTILE)
    workdir.cli(*GATE)
    workdir.store.put("diagnosis", DIAGNOSIS["id"], workdir.store.run("latest").run.id, DIAGNOSIS)
    assert workdir.cli("report", "latest", "--html", "a.html", "--include-content").code == 0
    return (workdir.path / "a.html").as_uri()


@pytest.fixture(scope="module")
def chromium(url):
    with browser() as started:
        yield started


def luminance(colour):
    scale = 1 if colour.startswith("color(") else 255
    shares = [float(part) / scale for part in re.findall(r"[0-9.]+", colour)[:3]]
    linear = [s / 12.92 if s <= 0.04045 else ((s + 0.055) / 1.055) ** 2.4 for s in shares]
    return sum(w * s for w, s in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


# Each pair of a text's colour and the background that it stands on.
COLOURS = """() => [...new Set([...document.querySelectorAll("body *:not(script, svg, svg *)")]
  .map((element) => {
    let behind = element;
    while (getComputedStyle(behind).backgroundColor === "rgba(0, 0, 0, 0)")
      behind = behind.parentElement;
    return `${getComputedStyle(element).color};${getComputedStyle(behind).backgroundColor}`;
  }))]"""


@pytest.mark.parametrize(("scheme", "width"), [("light", DESKTOP), ("dark", PHONE), ("dark", 900)])
def test_it_loads_nothing_fits_the_screen_and_can_be_read(chromium, url, scheme, width):
    tab = chromium.open(url, scheme=scheme, width=width)
    tab.page.locator(".case > summary").first.click()
    assert (tab.requests, tab.problems) == ([url], [])
    assert not tab.scrolls_sideways
    assert tab.page.inner_text("h1") == "Do not merge: a rule failed"
    first_rule = tab.page.locator(".rule").first.evaluate("e => e.offsetTop + e.offsetHeight")
    assert first_rule < 800
    background = tab.page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (luminance(background) < 0.1) == (scheme == "dark")
    for pair in tab.page.evaluate(COLOURS):
        darker, lighter = sorted(map(luminance, pair.split(";")))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair


def test_a_failed_interval_is_drawn_short_of_its_threshold_and_an_undecided_one_across(
    chromium, url
):
    page = chromium.open(url).page
    (_, upper, margin), (lower, higher, floor) = (
        rule.locator(".end, .threshold").evaluate_all(
            "lines => lines.map((line) => line.getBoundingClientRect().x)"
        )
        for rule in page.locator(".rule").all()
    )
    assert upper < margin
    assert lower < floor < higher


def test_cases_are_searched_by_content_and_narrowed_by_kind(chromium, url):
    page = chromium.open(url).page
    shown = page.locator(".case:visible")
    page.get_by_label("Search the cases").fill("runtimeERROR canary-error")
    assert shown.count() == 4
    assert page.inner_text("output") == "4 of 100 shown"
    page.get_by_label("Kind of case").select_option("improved")
    assert shown.count() == 0
    page.get_by_label("Search the cases").fill("")
    assert shown.locator("summary code").all_text_contents() == [f"c1{HOSTILE}"]


def test_a_case_opens_by_keyboard_and_without_scripts_on_both_sides_and_their_spans(chromium, url):
    page = chromium.open(url, java_script_enabled=False).page
    case = page.locator(".case").first
    case.locator("summary").press("Enter")
    ours, theirs = case.locator(".candidate"), case.locator(".baseline")
    assert "canary-output </pre></script>" in ours.inner_text()
    assert "canary-baseline" in theirs.inner_text()
    left, right = ours.bounding_box(), theirs.bounding_box()
    assert left["y"] == right["y"]
    assert left["x"] + left["width"] <= right["x"]
    names = ours.locator(".spans li > :first-child").all_inner_texts()
    assert names == ["case", "attempt", "evaluator"]
    assert page.locator(".filters").is_hidden()


def test_the_policy_runs_no_script_but_the_pages_own(chromium, url):
    tab = chromium.open(url)
    added = """() => {
        const script = document.createElement("script");
        script.textContent = "window.ran = true";
        document.body.append(script);
        return window.ran ?? false;
    }"""
    assert tab.page.evaluate(added) is False

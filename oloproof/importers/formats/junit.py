"""JUnit XML, as pytest, Jest, Vitest, Mocha, Surefire, go-junit-report and others write it."""

import math
import re
from collections import defaultdict
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from oloproof.importers.case_ids import content_id
from oloproof.importers.format import ResultFormat
from oloproof.importers.results import Results, Sample, Score, Scorer
from oloproof.importers.source_file import SourceFile
from oloproof_runner.values.jsontext import TooDeepError

_METRIC = "passed"
_ROOT = re.compile(rb"<(?:!DOCTYPE\s+)?testsuites?[\s/>\[]")
_FAILURES = ("failure", "flakyFailure", "rerunFailure")
_ERRORS = ("error", "flakyError", "rerunError")
_REPEAT = re.compile(r"(.*)(?:\[|-)([0-9]{1,6})-([0-9]{1,6})\]", re.DOTALL)
"""pytest-repeat's `test[2-5]` and `test[param-2-5]`."""
_PYTEST_ASSERTION = re.compile(
    r"assert\b|[\w.<>]*Assertion\w*(?::|$)|\[XPASS\(strict\)\]|Failed(?::(?! Timeout)|$)"
)
_CHECK = (
    r"[\w.$\\]*(?:Assert|Expectation|ComparisonFailure|MultipleFailures|TestFailedException"
    r"|ConditionNotSatisfied)"
)
_FAILED_CHECK = re.compile(
    rf"^[ \t]*(?:(?:cause: )?{_CHECK}|(?:Error: .*)?\bexpect\(|assert\.\w+\(received|Expected:"
    r"|(?:Error: )?Snapshot .* mismatched)",
    re.MULTILINE,
)
_EXCEPTION = r"[\w$.\\]*(?:Error|Exception|Timeout)\b(?=:|[ \t]*\[|[ \t]*$)"
_THROWN = re.compile(
    rf"^[ \t]*(?:(?:\[|Unknown )?{_EXCEPTION}|(?:at|\u276f) \S|Traceback \(|thrown: "
    r"|(?:Test )?[Tt]ime(?:out of|d out))",
    re.MULTILINE,
)
_PANIC = re.compile(r"^[ \t]*panic: ", re.MULTILINE)
_PLAIN_VALUE = r"(?:(?:test_)?(?:case|example|golden|row|sample)s?[_-]?)?-?\d{1,3}|True|False|None"
_PLAIN_NAME = re.compile(
    rf"[\w.$-]+(?:\(\))?(?:\[(?:{_PLAIN_VALUE})(?:[.-](?:{_PLAIN_VALUE})){{0,2}}\])?"
)
_UNLISTED = "a suite counts tests that the file does not hold"
_MAY_HAVE_STOPPED = "Only its last test did not pass, so under `pytest -x` others never ran."
_PATH = re.compile(r"[\w.$@/-]+")
_JEST_KEYS = ["name", "errors", "failures", "skipped", "timestamp", "time", "tests"]


def _recognises(file: SourceFile) -> bool:
    start = file.data[:65536].lstrip(b"\xef\xbb\xbf \t\r\n")
    return start.startswith(b"<") and _ROOT.search(start) is not None


def _read(file: SourceFile) -> list[Results]:
    root = _parse(file)
    if root.tag not in ("testsuites", "testsuite"):
        raise file.error("the root element is neither <testsuites> nor <testsuite>")
    attempts: dict[tuple[str, str], list[Element]] = defaultdict(list)
    from_pytest: set[tuple[str, str]] = set()
    # Mocha counts its skipped tests, and leaves them out.
    n_unlisted = max(0, _count(file, root, "skipped") - len(root.findall(".//skipped")))
    n_absent, why = 0, None
    for suite in (one for one in root.iter() if one.tag in ("testsuites", "testsuite")):
        tests = suite.findall("testcase")
        is_pytest = any(_is_pytest(root, one) for one in (suite, *suite.findall("testsuite")))
        n_stated = _count(file, suite, "tests")
        # pytest counts subtests, which have no element.
        if not is_pytest and suite.find("testsuite") is None:
            n_absent += max(0, n_stated - len(tests))
        if list(suite.attrib)[: len(_JEST_KEYS)] == _JEST_KEYS:
            _skip_todos(tests, n_stated)
        why = why or _why_unfinished(file, suite, tests, n_stated * (not is_pytest) - n_unlisted)
        for test in tests:
            if name := test.get("name"):
                attempts[key := (_owner(test, suite, is_pytest), name)].append(test)
                if is_pytest:
                    from_pytest.add(key)
    if not attempts:
        raise file.error("the file holds no test")
    repeats, n_repeats = _group_repeats(list(attempts), from_pytest)
    samples = [
        _sample(name, replicate, [attempts[key] for key in keys], keys[0] in from_pytest)
        for (name, replicate), keys in repeats.items()
    ]
    if n_absent := max(0, n_absent - n_unlisted):
        why = why or _UNLISTED
    faulty = [key for key, tests in attempts.items() if any(map(_faults, tests))]
    last = next(reversed(attempts))
    may_have_stopped = last in from_pytest and faulty == [last]
    return [
        Results(
            name="tests",
            scorers=[Scorer(name=_METRIC)],
            samples=samples,
            n_planned_cases=len(samples) // n_repeats + n_absent if n_absent else None,
            is_finished=why is None,
            unfinished_reason=why,
            may_have_stopped=may_have_stopped,
            notes=[_MAY_HAVE_STOPPED] if may_have_stopped else [],
        )
    ]


def _parse(file: SourceFile) -> Element:
    parser, builder, depth = expat.ParserCreate(), TreeBuilder(), 0

    def refuse_doctype(*_: object) -> NoReturn:
        # Entities can expand without limit or name other files, and no test tool writes one.
        raise file.error("a DOCTYPE is not allowed", f"line {parser.CurrentLineNumber}")

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        place = f"line {parser.CurrentLineNumber}"
        if depth > file.settings.max_depth:
            raise file.error(str(TooDeepError(file.settings.max_depth)), place)
        builder.start(tag, {**attributes, "#place": place})

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(file.data, True)
    except expat.ExpatError as error:
        place = f"line {error.lineno}, column {error.offset + 1}"
        raise file.error(f"not valid XML: {expat.ErrorString(error.code)}", place) from None
    except (LookupError, ValueError):
        raise file.error("the XML encoding is not supported", "line 1", "Use UTF-8.") from None
    return builder.close()


def _count(file: SourceFile, suite: Element, name: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text := suite.get(name) or "0"):
        raise file.error(f"the attribute `{name}` is not a count", suite.get("#place"))
    return int(text)


def _is_pytest(root: Element, suite: Element) -> bool:
    """Users can rename the suite, and older versions do not name the root."""
    return (
        suite.get("name") == "pytest"
        or root.get("name") == "pytest tests"
        or (
            list(suite.attrib)[:6] == ["name", "errors", "failures", "skipped", "tests", "time"]
            and "hostname" in suite.attrib
        )
    )


def _owner(test: Element, suite: Element, is_pytest: bool) -> str:
    """Node's runner gives every test the class `test`."""
    owner = test.get("classname", "")
    return owner if is_pytest or owner not in ("", "test") else suite.get("name", "")


def _skip_todos(tests: list[Element], n_stated: int) -> None:
    """Jest writes a `todo` as a pass that took no time, and leaves it out of its count."""
    instant = [test for test in tests if test.get("time") == "0" and len(test) == 0]
    for test in instant[: max(0, len(tests) - n_stated)]:
        test.set("status", "notrun")


def _why_unfinished(
    file: SourceFile, suite: Element, tests: list[Element], n_expected: int
) -> str | None:
    if not all(test.get("name") for test in tests):
        return "a test has no name, as when the run is interrupted"
    n_faults = sum(one.tag in _FAILURES + _ERRORS for one in suite.iter())
    n_stated = _count(file, suite, "failures") + _count(file, suite, "errors")
    if n_stated > n_faults or n_expected > len(suite.findall(".//testcase")):
        return _UNLISTED
    if any(one.tag in _ERRORS for one in suite) or any(map(_stops_others, tests)):
        return "an error kept some tests from running"
    return None


def _faults(test: Element) -> list[Element]:
    return [one for one in test if one.tag in _FAILURES + _ERRORS]


def _stops_others(test: Element) -> bool:
    """Whether it stands for an unknown number of tests that never ran."""
    messages = {"collection failure", "internal error", "Build error", "Runtime error"}
    is_hook = re.search(r'"(?:before all|before each|after each)" hook', test.get("name", ""))
    return test.get("classname") == "Test suite failed to run" or any(
        is_hook or one.get("message") in messages or _PANIC.search(one.text or "")
        for one in _faults(test)
    )


def _group_repeats(
    keys: list[tuple[str, str]], from_pytest: set[tuple[str, str]]
) -> tuple[dict[tuple[tuple[str, str], int], list[tuple[str, str]]], int]:
    """Return the tests of each case and replicate, and the number of replicates.

    Repeats are replicates if every test has as many. Otherwise a test's repeats all have to pass.
    """
    found: dict[tuple[str, str, int], dict[int, tuple[str, str]]] = defaultdict(dict)
    for key in keys:
        if key in from_pytest and (match := _REPEAT.fullmatch(key[1])):
            name = match[1] + "]" * ("[" in match[1])
            found[key[0], name, int(match[3])][int(match[2]) - 1] = key
    repeats = {
        key: ((owner, name), index, n)
        for (owner, name, n), runs in found.items()
        if len(runs) == n > 1 and sorted(runs) == list(range(n))
        for index, key in runs.items()
    }
    counts = {repeats[key][2] if key in repeats else 1 for key in keys}
    groups = defaultdict(list)
    for key in keys:
        case, index, _ = repeats.get(key, (key, 0, 1))
        groups[case, index if len(counts) == 1 else 0].append(key)
    return groups, min(counts) if len(counts) == 1 else 1


def _sample(
    key: tuple[str, str], replicate: int, runs: list[list[Element]], is_pytest: bool
) -> Sample:
    tests = [test for attempts in runs for test in attempts]
    faults = [fault for test in tests for fault in _faults(test)]
    failures = [fault for fault in faults if _is_assertion(fault, is_pytest)]
    skips = [one for test in tests for one in test.findall("skipped")]
    # Jest gives the title as the class too.
    owner, name = "" if key[0] == key[1] else key[0], key[1]
    names = owner and _without_content(owner, _PATH), _without_content(name, _PLAIN_NAME)
    sample = Sample(
        id="::".join(filter(None, names)),
        replicate=replicate,
        place=tests[0].get("#place", ""),
        input="::".join(filter(None, (owner, name))),
        output=_output(tests[-1]),
    )
    if failures:
        sample.scores[_METRIC] = Score(value=False, reason=_message(failures[0]))
    elif faults:
        sample.error = _message(faults[0])
    elif is_pytest and len(tests) > len(runs):
        # pytest-rerunfailures writes each attempt that did not pass as an empty element.
        sample.error = "The test was run again, and the file does not say how it first ended."
    elif any(one.get("type") in ("pytest.xfail", "XFAIL") for one in skips):
        sample.scores[_METRIC] = Score(value=False, reason=f"xfail: {_message(skips[0])}")
    elif all(map(_is_skipped, tests)):
        sample.skipped = True
    else:
        sample.scores[_METRIC] = Score(value=True)
    if not sample.skipped:
        sample.latency_ms = _latency_ms(tests)
    return sample


def _output(test: Element) -> dict[str, str | None] | None:
    """Properties are often measurements. As metadata they would change the case on every run."""
    found = {one.get("name", ""): one.get("value", one.text) for one in test.iter("property")}
    return found | {one.tag: one.text for one in test.findall("system-out") if one.text} or None


def _is_skipped(test: Element) -> bool:
    return test.find("skipped") is not None or test.get("status") in ("notrun", "disabled")


def _is_assertion(fault: Element, is_pytest: bool) -> bool:
    """Whether a check failed. Most tools also write <failure> for any other exception."""
    if fault.tag in _ERRORS:
        return False
    message, kind = _message(fault), fault.get("type", "")[:500]
    if is_pytest:
        # Older versions write a unittest's whole traceback as the message.
        is_unittest = message.startswith("self = ") and re.search(r"\bE {1,9}Assertion", message)
        return bool(is_unittest or _PYTEST_ASSERTION.match(message[:500].partition("\n")[0]))
    text = f"{message}\n{fault.text or ''}"
    if _PANIC.search(text):
        return False
    # Go's checks only log, and some of them log the word Error.
    if (message, kind) == ("Failed", "") or re.match(_CHECK, kind) or _FAILED_CHECK.search(text):
        return True
    return not (re.match(_EXCEPTION, kind) or _THROWN.search(text))


def _message(element: Element) -> str:
    """Jest gives no message apart from its stack trace."""
    text = element.get("message") or (element.text or "").partition("\n    at ")[0]
    return text.strip() or element.tag


def _without_content(name: str, plain: re.Pattern[str]) -> str:
    """Digest parameters and titles, which often quote a prompt, since ids leave the machine."""
    if plain.fullmatch(name):
        return name
    function = re.match(r"\w+(?=[\[(/])", name)
    return f"{function[0]}[{content_id(name)}]" if function else content_id(name)


def _latency_ms(tests: list[Element]) -> float | None:
    try:
        seconds = sum(float(test.get("time", "")) for test in tests)
    except ValueError:
        return None
    return seconds * 1000 if 0 <= seconds * 1000 < math.inf else None


FORMAT = ResultFormat("junit", "a JUnit XML report", _recognises, _read, hides_content_ids=True)

import pytest

from support.config_files import config_text, places


def http(body):
    return f"\n  name: bot\n  version: v1\n  http:\n    url: http://127.0.0.1:1\n    body: {body}"


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("1e-3", 0.001),
        ("1.0e3", 1000.0),
        ("-.5", -0.5),
        ("1_000", 1000),
        ("0", 0),
        ("2026-01-01", "2026-01-01"),
        ("'no'", "no"),
        ("!!str 010", "010"),
        ("[true, null, =]", [True, None, "="]),
        ("{on: 1, no: 2, 010: 3}", {"on": 1, "no": 2, "010": 3}),
        ("18446744073709551617", 18446744073709551617),
    ],
)
def test_free_values(files, typed, value):
    body = files.load(system=http(typed)).config.system.http.body
    assert (body, type(body)) == (value, type(value))


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("no", "Write false, or 'no' in quotes"),
        ("[On]", "Write true, or 'On' in quotes"),
        ("010", "octal"),
        ("1:30", "base 60"),
        (".nan", "finite"),
        ("1e999", "finite"),
        ("!ENV KEY", "tag !ENV is not supported"),
        ("!!binary aGk=", "tag !!binary is not supported"),
        ("!!int ten", "cannot be read as int"),
        ("{{input.q}}", "placeholder in quotes"),
        ('"\\bword"', "backspace"),
        ('"\\d+"', "single quotes"),
        ("*.txt", "quote"),
        ("&loop [*loop]", "not refer to a complete &anchor"),
        ("{<<: 1}", "only maps can be merged"),
        ("a\x07b", "control character"),
    ],
)
def test_unclear_free_values_are_refused(files, typed, words):
    problem = files.problem(system=http(typed))
    assert problem.line == 8
    assert words in str(problem)


@pytest.mark.parametrize("typed", ["no", "010", "1:30", "12e4567", "2026-01-01"])
def test_a_text_key_keeps_the_spelling(files, typed):
    system = f"\n  name: bot\n  callable: app:f\n  version: {typed}\n  config:\n    x: {typed}"
    loaded = files.load(system=system).config.system
    assert (loaded.version, type(loaded.version), loaded.config) == (typed, str, {"x": typed})


def test_a_numeric_version_is_refused_with_its_spelling(files):
    problem = files.problem(system="{name: bot, callable: 'app:f', version: 1.10}")
    assert problem.suggestion == "Put it in quotes: '1.10'."


def test_a_boolean_key_takes_yes_and_no(files):
    text = "[{type: exact_match, criterion: c, strip: no, casefold: On}]"
    [evaluator] = files.load(evaluators=text).config.evaluators
    assert (evaluator.strip, evaluator.casefold) == (False, True)


@pytest.mark.parametrize("typed", ["010", "1:30", "yes", "true", ".inf", "1.5"])
def test_a_number_key_takes_only_a_plain_number(files, typed):
    assert places([files.problem(replicates=typed)]) == [("oloproof.yaml", 5, "replicates")]


def test_a_repeated_key_names_both_lines(files):
    problem = files.problem(config=config_text() + "project: other\n")
    assert (problem.line, problem.message) == (5, "is already set on line 1")


def test_anchors_and_merges(files):
    text = "\n- &base {type: regex, criterion: a, pattern: x}\n- {criterion: b, <<: *base}"
    evaluators = files.load(evaluators=text).config.evaluators
    assert [(e.criterion, e.pattern) for e in evaluators] == [("a", "x"), ("b", "x")]


CLEAN = config_text(project="Größe 大小")


@pytest.mark.parametrize(
    "saved", ["\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), f"---\n# note\n\n{CLEAN}---\n"]
)
def test_other_ways_to_save_give_the_same_config(files, saved):
    assert files.load(config=saved).config == files.load(config=CLEAN).config


@pytest.mark.parametrize(
    ("saved", "line", "words"),
    [
        (CLEAN.encode("utf-16"), 1, "not UTF-8"),
        (b"version: 1\nproject: caf\xe9\n", 2, "not UTF-8"),
        ("# nothing\n", 1, "empty"),
        ("- a\n", 1, "must be a map"),
        (f"{CLEAN}---\n{CLEAN}", 5, "second document"),
        ("system:\n\tname: x\n", 2, "not tabs"),
        (f"```yaml\n{CLEAN}```\n", 1, "Markdown fence"),
        (CLEAN.replace(": ", ":\u00a0", 1), 2, "no-break space"),
        ("project: [a\ndataset: b\n", 2, "starts on line 1"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_an_unreadable_file_names_the_cause(files, saved, line, words):
    problem = files.problem(config=saved)
    assert problem.line == line
    assert words in str(problem)


def test_the_size_limit_from_both_sides(files):
    size = len(CLEAN.encode())
    assert files.load(config=CLEAN, limits={"max_config_bytes": size}).config.project
    problem = files.problem(config=CLEAN, limits={"max_config_bytes": size - 1})
    assert "OLOPROOF_MAX_CONFIG_BYTES" in problem.suggestion


def test_the_size_limit_counts_expanded_aliases(files):
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]\n" for n in range(1, 30)]
    assert "aliases expanded" in files.problem(config="l0: &l0 x\n" + "".join(levels)).message


def lists(levels, inner=""):
    return "[" * levels + inner + "]" * levels


def test_the_depth_limit_from_both_sides(files):
    assert files.load(system=http(lists(97))).config.system.http.body
    for body in lists(98), lists(100_000), f"[&a {lists(60)}, {lists(60, '*a')}]":
        assert "OLOPROOF_MAX_DEPTH" in files.problem(system=http(body)).suggestion

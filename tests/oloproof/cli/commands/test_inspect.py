from support.server import Server, in_turn, reply
from support.workdir import rows


def test_a_case_shows_its_attempts_and_spans(workdir):
    with Server(in_turn(lambda _: reply(503, "busy"), lambda _: {"answer": "zero"})) as server:
        workdir.project(rows(1), url=server.url).cli("run")
    shown = workdir.cli("inspect", "latest", "--case", "c0").out
    for part in ('"q": 0', '"answer": 0', '"zero"', "2 attempts", "HTTP 503: busy"):
        assert part in shown
    tree = [line.split()[0] for line in shown.partition("spans:\n")[2].splitlines()]
    assert tree == ["case", "attempt", "attempt", "evaluator"]


def test_users_text_cannot_drive_the_terminal_or_the_workflow(workdir):
    text = "\x1b[2J\n::error::x ##[error]y [bold]z\ud800\u202e"
    workdir.project([{"id": "a", "input": {"q": text}, "expected": {"answer": "no"}}])
    commands = ("run --include-content", "inspect latest --failures", "inspect latest --case a")
    for shown in (workdir.cli(*command.split()).out for command in commands):
        assert "[bold]z" in shown
        assert not any(bad in shown for bad in ("\x1b", "##[", "\u202e", "\ud800"))
        assert not any(line.lstrip().startswith("::") for line in shown.splitlines())

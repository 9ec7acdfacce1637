import re

import pytest

from oloproof.cli import reference
from oloproof_gatekeeper.vocabulary import ExitCode, Reason
from oloproof_runner.settings import Settings
from support.paths import ROOT
from support.workdir import NO_WORSE, rows

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def read(name):
    return (ROOT / name).read_text("utf-8")


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text("utf-8"))


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    names = [page.relative_to(ROOT).as_posix() for page in PAGES[1:]]
    assert [name for name in names if f"({name})" not in read("README.md")] == []


def test_the_command_reference_is_current():
    assert read("docs/commands.md") == reference.page()


def test_every_reason_and_exit_code_is_explained():
    page = read("docs/decisions.md")
    assert [reason for reason in Reason if f"`{reason}`" not in page] == []
    assert [code for code in ExitCode if f"| {code:d} |" not in page] == []


def test_every_setting_is_documented():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    names = [f"OLOPROOF_{name.upper()}" for name in Settings.model_fields]
    assert [name for name in names if name not in manual] == []


def test_every_key_of_a_verdict_is_documented(workdir):
    workdir.project(rows(3)).policy(NO_WORSE)
    document = workdir.cli("gate", "--json").json
    keys = [*document, *document["decisions"][0]]
    assert [key for key in keys if f"`{key}`" not in read("docs/json.md")] == []


def test_the_sdk_pages_example_passes(workdir, monkeypatch):
    monkeypatch.chdir(workdir.path)
    names = {}
    exec(re.search(r"(?s)```python\n(.*?)```", read("docs/sdk.md"))[1], names)
    names["test_addition"]()
    assert workdir.store.run("latest").run.n_cases == 40


def test_every_path_in_the_architecture_page_exists():
    page = read("docs/architecture.md")
    paths = re.findall(r"`((?:oloproof|runner|gatekeeper|server|tests)/[\w/.]*)`", page)
    inside = [re.sub(r"^(runner|gatekeeper|server)/(?!olo)", r"\1/oloproof_\1/", p) for p in paths]
    assert len(paths) > 40
    assert [p for p in inside if "NAME" not in p and not (ROOT / p).exists()] == []

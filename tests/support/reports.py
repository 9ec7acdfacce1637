"""Projects whose reports have something in every part, and readers of those reports."""

from dataclasses import dataclass, field
from html.parser import HTMLParser

from oloproof.decisions.local_decider import LocalDecider
from support.workdir import FLOOR, NO_WORSE

# It reverses the texts it is given, so that each canary is in one category only.
APP = """
def answer(case):
    if case["n"] % 25 == 24:
        raise RuntimeError(case["error"][::-1])
    return {"answer": "wrong" if case["n"] % 5 == 0 else "right", "said": case["said"][::-1]}

def earlier(case):
    return {"answer": "wrong" if case["n"] == 1 else "right", "said": case["before"][::-1]}
"""
CANARIES = {
    "raw_inputs": ["canary-input", "canary-expected", "canary-metadata"],
    "raw_outputs": ["canary-output", "canary-baseline"],
    "error_detail": ["canary-error"],
}
DIAGNOSIS = {
    "id": "sha256:" + "ab" * 32,
    "criterion": "right",
    "intervention": {"kind": "gold-context", "params": {}},
    "selected": 20,
    "control_passed": 0,
    "recovered": 15,
    "confirmed": None,
    "missing": 0,
    "counts": {"RETRIEVAL_MISS": 2, "UNRESOLVED": 18, "RANKED_OUT": 0},
    "recommendations": [
        {
            "factor": "retrieval coverage",
            "label": "RETRIEVAL_MISS",
            "cases": 2,
            "of": 20,
            "scenario_ids": ["c0", "c5"],
            "experiments": [{"kind": "depth", "value": 20}],
        }
    ],
    "assumptions": ["The gold context is enough to answer."],
}


def compared(workdir, *rules, text="", **config):
    """Of 100 cases, the candidate fails 20 and errors on 4; the baseline fails `c1` alone.

    `text` goes into every id and every piece of content. `GATE` runs the two.
    """
    cases = [
        {
            "id": f"c{n}" + "".join(filter(str.isprintable, text)),
            "input": {
                "n": n,
                "q": f"canary-input{text}",
                "said": f"canary-output{text}"[::-1],
                "before": f"canary-baseline{text}"[::-1],
                "error": f"canary-error{text}"[::-1],
            },
            "expected": {"answer": "right", "why": f"canary-expected{text}"},
            "metadata": {"lang": f"canary-metadata{text}" if n < 3 else ["en", "pt"][n % 2]},
        }
        for n in range(100)
    ]
    workdir.project(cases, app=APP, slices=["metadata.lang"], **config)
    earlier = {"name": "earlier", "version": "0", "callable": "app:earlier"}
    workdir.config("earlier.yaml", **config | {"slices": ["metadata.lang"], "system": earlier})
    workdir.policy(*rules or [FLOOR, NO_WORSE | {"margin": 0.02}])
    return workdir


GATE = ("gate", "--baseline-config", "earlier.yaml")
FILES = ("--summary-file", "report.md", "--junit", "report.xml", "--html", "report.html")


def latest(workdir):
    return LocalDecider(workdir.store).recall(workdir.store.run("latest"))


def read(workdir, name):
    return (workdir.path / name).read_text("utf-8")


@dataclass(eq=False)
class Page(HTMLParser):
    """The tags of some HTML, and its text within and outside `<code>`."""

    tags: list[str] = field(default_factory=list)
    prose: str = ""
    code: list[str] = field(default_factory=list)
    in_code: bool = False

    @classmethod
    def of(cls, html):
        page = cls()
        HTMLParser.__init__(page)
        page.feed(html)
        return page

    @classmethod
    def of_markdown(cls, markdown):
        """Parse it with GitHub's own parser, with raw HTML let through."""
        from cmarkgfm import Options, markdown_to_html_with_extensions

        extensions = ["table", "autolink", "strikethrough", "tasklist"]
        options = Options.CMARK_OPT_UNSAFE | Options.CMARK_OPT_FOOTNOTES
        return cls.of(markdown_to_html_with_extensions(markdown, options, extensions))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.in_code = tag == "code"

    def handle_endtag(self, tag):
        self.in_code = False

    def handle_comment(self, data):
        self.tags.append("comment")

    def handle_data(self, data):
        if self.in_code:
            self.code.append(data)
        else:
            self.prose += data

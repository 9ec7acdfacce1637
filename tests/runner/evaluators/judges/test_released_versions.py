"""The versions that commit 2cea9e2 gave, which users' validation files name."""

import pytest

from support.judges import build

CHAT = {"provider": "openai", "model": "m"}
RUBRIC = {"criterion": "good", "rubric_text": "Pass good answers.", **CHAT}
QUESTION = {"criterion": "good", "question": "Good?", "min_probability": 0.5, **CHAT}
YES_NO = QUESTION | {"form": "yes_no"}
LOCAL = {"provider": "openai_compatible", "base_url": "http://127.0.0.1:9/v1"}
CLASSIFIER = {"criterion": "good", "model": "m", "base_url": "https://tei.example", "label": "ok"}
RELEASED = [
    ("rubric_judge", RUBRIC, "ed9b2788ac3a3323"),
    ("rubric_judge", RUBRIC | {"provider": "anthropic"}, "7d95a009eefc5f90"),
    ("rubric_judge", RUBRIC | LOCAL, "632e72852d75d041"),
    ("rubric_judge", RUBRIC | {"temperature": 0, "max_tokens": 512}, "ed9b2788ac3a3323"),
    ("rubric_judge", RUBRIC | {"temperature": 0.7, "max_tokens": 2000}, "8dc87fbe20b9383d"),
    ("groundedness_judge", CHAT, "c737de537b5ef185"),
    ("citation_support_judge", CHAT, "3903457e497282cc"),
    ("probability_judge", YES_NO, "e3948dd788175a71"),
    (
        "probability_judge",
        QUESTION | {"form": "choice", "options": {"b": "B", "a": "A"}, "pass_options": ["a"]},
        "4b3edf2e476a4545",
    ),
    (
        "cascade",
        {
            "criterion": "good",
            "first": YES_NO,
            "then": RUBRIC | {"type": "rubric_judge"},
            "escalate_between": [0.2, 0.8],
        },
        "4a041923002988f1",
    ),
    ("model_classifier", CLASSIFIER | {"min_score": 0.5}, "31b15c22c344bae9"),
]


@pytest.mark.parametrize(("kind", "options", "digest"), RELEASED)
def test_a_released_judge_keeps_its_version(kind, options, digest):
    assert build({"type": kind, **options}).version_of().startswith(f"sha256:{digest}")


def test_a_stage_with_new_parameters_is_a_new_judge():
    [(kind, options, digest)] = (one for one in RELEASED if one[0] == "cascade")

    def keeps_version(**added):
        judge = build({"type": kind, **options, "first": YES_NO | added})
        return judge.version_of().startswith(f"sha256:{digest}")

    assert keeps_version(attempts=2, headers={"X-Key": "${KEY}"})
    assert not keeps_version(parameters={"seed": 1})


def test_a_rubric_that_was_sent_unfilled_is_a_new_judge_unless_it_is_escaped():
    def keeps_version(rubric):
        judge = build({"type": "rubric_judge", **RUBRIC, "rubric_text": rubric})
        return judge.version_of().startswith("sha256:0c2ab7a2158441a5")

    assert keeps_version("Answers {% raw %}{{input.q}}{% endraw %}?")
    assert not keeps_version("Answers {{input.q}}?")

"""The parts of promptfoo's output that are read, in versions 1 to 3."""

from collections.abc import Iterator
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, StrictBool, StrictFloat
from pydantic.alias_generators import to_camel


class _Model(BaseModel, alias_generator=to_camel, defer_build=True):
    pass


class Assertion(_Model):
    type: str = ""
    value: Any = None
    threshold: float | None = None
    weight: float | None = None
    metric: str | None = None
    transform: Any = None
    provider: Any = None
    rubric_prompt: Any = None
    members: list["Assertion"] = Field(default_factory=list, alias="assert")

    def walk(self) -> Iterator["Assertion"]:
        yield self
        for member in self.members:
            yield from member.walk()


class Test(_Model):
    description: str | None = None
    vars: Any = None
    metadata: dict[str, Any] | None = None
    assertions: list[Assertion] | None = Field(None, alias="assert")
    threshold: float | None = None
    assert_scoring_function: Any = None
    options: dict[str, Any] | None = None
    providers: Any = None
    prompts: Any = None


class Grade(_Model):
    passed: StrictBool = Field(alias="pass")
    score: StrictFloat | None = None
    reason: Any = None
    assertion: Assertion | None = None
    component_results: list["Grade"] | None = None
    named_score_weights: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None


class Usage(_Model):
    prompt: int | None = None
    completion: int | None = None
    cached: int | None = None


class Response(_Model):
    output: Any = None
    error: Any = None
    cached: bool | None = None
    cost: float | None = None
    token_usage: Usage | None = None


class Provider(_Model):
    id: str = ""
    label: str | None = None


class Prompt(_Model):
    raw: str = ""
    label: str = Field("", validation_alias=AliasChoices("label", "display"))


class Row(_Model):
    success: StrictBool
    score: StrictFloat | None = None
    error: str | None = None
    failure_reason: int | None = None
    prompt: Prompt
    prompt_idx: int | None = None
    provider: Provider = Field(default_factory=Provider)
    test_idx: int | None = None
    repeat_index: int | None = None
    vars: dict[str, Any] | None = None
    test_case: Test | None = None
    response: Response | None = None
    grading_result: Grade | None = None
    named_scores: dict[str, StrictFloat | None] | None = None
    latency_ms: float | None = None


class Totals(_Model):
    test_pass_count: int = 0
    test_fail_count: int = 0
    test_error_count: int = 0


class Column(Prompt):
    """A prompt with a provider."""

    provider: str | None = None
    metrics: Totals | None = None

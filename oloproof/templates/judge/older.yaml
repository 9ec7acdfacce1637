# The same cases and judge, on an older system. Its failures show how many the judge catches.
version: 1
project: judge-example
dataset: data/messages.jsonl

system:
  name: support-replies
  version: "0"
  callable: app:older_answer

evaluators:
  - type: rubric_judge
    criterion: helpful
    rubric_file: rubric.md
    provider: openai_compatible
    model: stand-in
    base_url: http://127.0.0.1:18731/v1

# Support replies judged by a rubric, with the labels that let the judge decide.
version: 1
project: judge-example
dataset: data/messages.jsonl

system:
  name: support-replies
  version: "1"
  callable: app:answer

evaluators:
  - type: rubric_judge
    criterion: helpful
    rubric_file: rubric.md
    # A stand-in that app.py starts. For a real model, remove base_url and name the provider
    # (openai or anthropic) and the model.
    provider: openai_compatible
    model: stand-in
    base_url: http://127.0.0.1:18731/v1

# Once `oloproof evaluators validate` has written a validation file, list it under `validations:`.

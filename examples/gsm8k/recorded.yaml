version: 1
project: gsm8k
dataset: cases.jsonl
system:
  name: 6b_verification
  recorded:
    path: solutions.jsonl
    columns: {case_id: id, output: 6b_verification}
evaluators:
  - type: numeric
    criterion: correct
    expected_field: answer

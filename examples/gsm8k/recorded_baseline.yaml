version: 1
project: gsm8k
dataset: cases.jsonl
system:
  name: 175b_finetuning
  recorded:
    path: solutions.jsonl
    columns: {case_id: id, output: 175b_finetuning}
evaluators:
  - type: numeric
    criterion: correct
    expected_field: answer

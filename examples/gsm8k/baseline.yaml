version: 1
project: gsm8k
dataset: cases.jsonl
system:
  name: 175b_finetuning
  version: "1"
  http:
    url: http://127.0.0.1:8808/175b_finetuning
evaluators:
  - type: exact_match
    criterion: correct
    field: answer

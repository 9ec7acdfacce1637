version: 1
rules:
  - {id: answers, metric: answer_correct, min: 0.80}
  - {id: citations, metric: citations_valid, max_failures: 0}

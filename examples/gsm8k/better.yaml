version: 1
rules:
  - id: better
    metric: correct
    kind: superiority

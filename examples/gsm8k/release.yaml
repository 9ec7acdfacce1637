version: 1
rules:
  - id: floor
    metric: correct
    min: 0.35

version: 1
rules:
  # Undecided, however well the replies score, until the judge is validated against labels.
  - id: helpful-floor
    metric: helpful
    min: 0.75

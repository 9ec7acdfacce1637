version: 1
rules:
  # Undecided, however well the replies score, until labels show that the judge catches failures.
  - id: helpful-floor
    metric: helpful
    min: 0.75

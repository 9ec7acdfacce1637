version: 1
rules:
  - {id: right-answers, metric: right, min: 0.80}
  - {id: fast-enough, metric: latency_p90, max: 5000}

version: 1
rules:
  - {id: outcomes, metric: right_outcome, min: 0.80}
  - {id: tools, metric: agent_tool_sequence, min: 0.80}
  - {id: routes, metric: agent_route, min: 0.80}
  - {id: permissions, metric: agent_tool_permissions, max_failures: 0}
  - {id: refund-limit, metric: agent_constraints_satisfied, max_failures: 0}
  - {id: short, metric: steps_p90, max: 8}

"""The commands of Oloproof 0.1.0a20 that this product lacks. Each is refused by name."""

COMMANDS = (
    *("assurance", "audit", "eval", "evidence", "generate", "hazards", "keys", "prefer", "proofs"),
    *("record", "review-rule", "scores", "signoff", "simulated-users", "traces", "usage"),
    *("evaluators calibrate", "evaluators probe", "evaluators try"),
)


def unsupported_command(arguments: list[str]) -> str | None:
    return next((name for name in COMMANDS if name.split() in (arguments[:1], arguments[:2])), None)

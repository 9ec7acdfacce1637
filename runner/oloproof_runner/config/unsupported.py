"""Keys and types that Oloproof 0.1.0a20 accepts, and that get "not supported" here.

A name is looked up here only when the models do not have it.
"""

from fnmatch import fnmatchcase

from oloproof_runner.config.document import Where

KEYS: dict[Where, tuple[str, ...]] = {
    (): (
        *("suite_role", "adversarial", "metamorphic"),
        *("proofs", "review_rule", "require_suite_role", "minimum_simulated_user_realism"),
    ),
    ("system",): ("held", "per_step", "simulated_user", "environment"),
    ("evaluators",): ("media",),
}
TYPES = (
    *("human_score", "human_preference", "human_difference", "cost_per_accepted"),
    *("state_matches", "state_unchanged", "fault_recovery", "metamorphic_relation"),
    *("conversation_completed", "conversation_judge", "every_turn", "goal_reached"),
    *("turns_to_goal", "episode_*", "off_policy_*", "sequential_off_policy_*"),
    *("media_check", "image_matches_reference"),
)


def is_unsupported_key(parent: Where, key: str) -> bool:
    return key in KEYS.get(tuple(part for part in parent if isinstance(part, str)), ())


def is_unsupported_type(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in TYPES)

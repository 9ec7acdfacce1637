"""The hidden commands that action.yml runs as the steps of the GitHub Action."""


def action_gate() -> int:
    from oloproof.ci.action import gate_step
    from oloproof.ci.github_job import GitHubJob
    from oloproof.ci.inputs import ActionInstance

    return gate_step(ActionInstance(), GitHubJob())


def action_stop() -> None:
    from oloproof.ci.inputs import ActionInstance
    from oloproof.ci.services import remove_containers

    remove_containers(ActionInstance())


def action_comment() -> None:
    from oloproof.ci.comments import comment_step
    from oloproof.ci.github_job import GitHubJob
    from oloproof.ci.inputs import ActionInstance

    comment_step(ActionInstance(), GitHubJob())

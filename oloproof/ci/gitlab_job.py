"""What a GitLab job's variables say of its merge request, its commits and its tokens."""

from pathlib import Path

from pydantic import AwareDatetime, Field, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from oloproof_runner.errors import ConfigError, Problem

TOKEN_VARIABLE = "GITLAB_TOKEN"


class GitLabJob(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CI_", env_ignore_empty=True)

    token: SecretStr = Field(default=SecretStr(""), validation_alias=TOKEN_VARIABLE)
    job_token: SecretStr = SecretStr("")
    api_v4_url: str = ""
    project_id: str = ""
    project_dir: Path | None = None
    default_branch: str = ""
    pipeline_id: int = Field(default=0, ge=0)
    pipeline_created_at: AwareDatetime | None = None
    job_name: str = ""
    job_url: str = ""
    commit_sha: str = ""
    commit_branch: str = ""
    commit_before_sha: str = ""
    merge_request_iid: PositiveInt | None = None
    merge_request_project_id: str = ""
    merge_request_event_type: str = ""
    merge_request_source_branch_sha: str = ""
    merge_request_target_branch_sha: str = ""
    merge_request_diff_base_sha: str = ""

    @property
    def target_project(self) -> str:
        """The project that has the merge request. A fork's pipeline runs in another."""
        return self.merge_request_project_id or self.project_id

    @property
    def runs_in_a_fork(self) -> bool:
        return self.project_id not in ("", self.target_project)

    @property
    def has_token(self) -> bool:
        return bool(self.token.get_secret_value().strip())

    @property
    def head_commit(self) -> str:
        """The change's own last commit. GitLab names it apart only in a pipeline on a merge."""
        return self.merge_request_source_branch_sha or self.commit_sha

    @property
    def base_commit(self) -> str:
        """What the merge request builds on. In a merge train, that is the one ahead of it."""
        return self.merge_request_target_branch_sha or self.merge_request_diff_base_sha

    @property
    def is_on_default_branch(self) -> bool:
        is_a_branch = self.commit_branch and self.merge_request_iid is None
        return bool(is_a_branch) and self.commit_branch == self.default_branch


def read_gitlab_job() -> GitLabJob:
    try:
        return GitLabJob()
    except ValidationError as error:
        problems = (
            Problem(one["msg"], key=f"CI_{one['loc'][0]}".upper()) for one in error.errors()
        )
        raise ConfigError(*problems) from error

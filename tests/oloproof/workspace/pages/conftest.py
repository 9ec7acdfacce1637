from support.review_fixtures import provider, team  # noqa: F401

"""The GitHub integration: the pull-request comment, and the steps of the Action."""

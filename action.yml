name: oloproof gate
description: Run an AI system's suite, decide each rule on a confidence interval, and report on the pull request.
branding:
  icon: check-circle
  color: green

inputs:
  working-directory:
    description: The project's folder. The other paths start here.
    default: .
  config:
    description: The project's config file.
    default: oloproof.yaml
  policy:
    description: The policy. By default, release.yaml beside the config.
  enforce-base-policy:
    description: On a pull request, decide by the base branch's policy.
    default: "false"
  baseline:
    description: Compare with a stored run, or a bundle in a folder or at s3://.
  baseline-ref:
    description: Compare with the system at this git ref.
  baseline-config:
    description: Compare with the system in this config.
  max-runtime:
    description: Cancel the run after this many seconds.
  push:
    description: Push redacted evidence to s3://bucket/prefix or a folder.
  include-content:
    description: Put inputs, outputs and errors in the HTML report.
    default: "false"
  python:
    description: The interpreter that has the app's dependencies. By default, the job's python3.
  image:
    description: Run the runner and the gatekeeper as two containers of this image.
  image-env:
    description: The variables that the runner's container gets, as names or globs.
  comment:
    description: Post the report on the pull request.
    default: "true"
  comment-key:
    description: Each key has one comment. By default, one for each job, matrix entry, config and policy.
  matrix:
    description: The job's matrix entry, for the default comment key. Leave it as it is.
    default: ${{ toJSON(matrix) }}
  github-token:
    description: Posts the comment. No other step gets it.
    default: ${{ github.token }}

outputs:
  exit-code:
    description: 0 nothing blocks, 1 a rule failed, 2 refused, 3 not enough evidence, 4 manual review is required, 5 did not complete.
    value: ${{ steps.gate.outputs.exit-code || '5' }}
  release-action:
    description: ALLOW, WARN or BLOCK.
    value: ${{ steps.gate.outputs.release-action || 'BLOCK' }}
  run-id:
    description: The run's id. Empty if the gate left no run to report on.
    value: ${{ steps.gate.outputs.run-id }}
  summary-path:
    description: The Markdown report.
    value: ${{ steps.gate.outputs.summary-path }}
  junit-path:
    description: The JUnit report, if one was written.
    value: ${{ steps.gate.outputs.junit-path }}
  html-path:
    description: The HTML report, if one was written.
    value: ${{ steps.gate.outputs.html-path }}
  json-path:
    description: What `oloproof gate --json` printed, if it left a run to report on.
    value: ${{ steps.gate.outputs.json-path }}

runs:
  using: composite
  steps:
    - id: install
      name: Install oloproof
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/install.sh"

    # This step ends with the gate's code, and so does the Action.
    - id: gate
      name: Run the gate
      shell: bash
      run: exec "$OLOPROOF_ACTION_INSTALLED" -I -m oloproof action-gate
      env:
        OLOPROOF_ACTION_INSTALLED: ${{ steps.install.outputs.python }}
        OLOPROOF_ACTION_FOLDER: ${{ steps.install.outputs.folder }}
        OLOPROOF_ACTION_MATRIX: ${{ inputs.matrix }}
        OLOPROOF_ACTION_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        OLOPROOF_ACTION_CONFIG: ${{ inputs.config }}
        OLOPROOF_ACTION_POLICY: ${{ inputs.policy }}
        OLOPROOF_ACTION_ENFORCE_BASE_POLICY: ${{ inputs.enforce-base-policy }}
        OLOPROOF_ACTION_BASELINE: ${{ inputs.baseline }}
        OLOPROOF_ACTION_BASELINE_REF: ${{ inputs.baseline-ref }}
        OLOPROOF_ACTION_BASELINE_CONFIG: ${{ inputs.baseline-config }}
        OLOPROOF_ACTION_MAX_RUNTIME: ${{ inputs.max-runtime }}
        OLOPROOF_ACTION_PUSH: ${{ inputs.push }}
        OLOPROOF_ACTION_INCLUDE_CONTENT: ${{ inputs.include-content }}
        OLOPROOF_ACTION_PYTHON: ${{ inputs.python }}
        OLOPROOF_ACTION_IMAGE: ${{ inputs.image }}
        OLOPROOF_ACTION_IMAGE_ENV: ${{ inputs.image-env }}
        OLOPROOF_ACTION_COMMENT: ${{ inputs.comment }}
        OLOPROOF_ACTION_COMMENT_KEY: ${{ inputs.comment-key }}

    # The gate step stops its own services. This is for when it was killed.
    - name: Remove the containers
      if: always() && steps.install.outcome == 'success' && inputs.image != ''
      shell: bash
      run: exec "$OLOPROOF_ACTION_INSTALLED" -I -m oloproof action-stop
      env:
        OLOPROOF_ACTION_INSTALLED: ${{ steps.install.outputs.python }}
        OLOPROOF_ACTION_FOLDER: ${{ steps.install.outputs.folder }}
        OLOPROOF_ACTION_IMAGE: ${{ inputs.image }}

    - name: Comment on the pull request
      if: always() && steps.install.outcome == 'success' && inputs.comment != 'false'
      shell: bash
      run: exec "$OLOPROOF_ACTION_INSTALLED" -I -m oloproof action-comment
      env:
        GITHUB_TOKEN: ${{ inputs.github-token }}
        OLOPROOF_ACTION_INSTALLED: ${{ steps.install.outputs.python }}
        OLOPROOF_ACTION_FOLDER: ${{ steps.install.outputs.folder }}
        OLOPROOF_ACTION_MATRIX: ${{ inputs.matrix }}
        OLOPROOF_ACTION_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        OLOPROOF_ACTION_CONFIG: ${{ inputs.config }}
        OLOPROOF_ACTION_POLICY: ${{ inputs.policy }}
        OLOPROOF_ACTION_COMMENT_KEY: ${{ inputs.comment-key }}

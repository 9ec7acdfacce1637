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
    description: The project's config file. With from, it need not exist.
    default: oloproof.yaml
  policy:
    description: The policy. By default, release.yaml beside the config.
  from:
    description: Gate another tool's result files, which this job wrote, instead of running a suite. One path or glob on each line.
  baseline-from:
    description: Compare with the results in these files. One path or glob on each line.
  format:
    description: The result files' format. By default, it is recognised.
  select:
    description: The system, in a result file that has several.
  baseline-select:
    description: The baseline's system. Without baseline-from, it is in the candidate's file.
  deterministic:
    description: The imported scorers that call no model. One on each line.
  score-range:
    description: The range of an imported scorer's numbers, as NAME=LOW,HIGH. One on each line.
  pass-at:
    description: Make an imported scorer a pass rate, as NAME=SCORE. One on each line.
  system-version:
    description: The imported system's version, for a change that neither git nor the file shows.
  enforce-base-policy:
    description: Also decide a pull request by the base branch's policy, cases and evaluators.
    default: "true"
  paths:
    description: Pass as unchanged if a pull request touches neither these globs nor the project's files. One on each line.
  baseline:
    description: Compare with an ancestor's run in a folder, at s3:// or in the `workspace`, or with one bundle.
  baseline-ref:
    description: Compare with the system at this git ref. `auto` is the commit before the change. Beside baseline, it is the fallback.
  baseline-config:
    description: Compare with the system in this config. Beside baseline, it is the fallback.
  baseline-max-age:
    description: Refuse an older stored baseline, such as 7d.
  max-runtime:
    description: Cancel the run after this many seconds.
  push:
    description: Push redacted evidence to s3://bucket/prefix or a folder.
  shard:
    description: Run only this share of the cases, such as 2/4, and push it. Nothing is decided.
  merge:
    description: Decide the shards at this address.
  resume:
    description: Call only the cases that the commit's last run lacks. `true`, `false`, an address, or `auto` for when the job is run again.
    default: auto
  cloud:
    description: Run the suite as a managed job in the workspace.
    default: "false"
  workspace-url:
    description: Push the run to this workspace, and apply its decision.
  workspace-token:
    description: A pusher's token for the workspace.
  signing-key:
    description: Sign the evidence with this private key, in PEM.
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
    description: Each key has one comment. By default, one for each job, matrix entry, config, policy and result file.
  matrix:
    description: The job's matrix entry, for the default comment key. Leave it as it is.
    default: ${{ toJSON(matrix) }}
  github-token:
    description: Reads the pull request and its reviews, and posts the comment. The gate's step does not get it.
    default: ${{ github.token }}

outputs:
  exit-code:
    description: 0 nothing blocks, 1 a rule failed, 2 refused, 3 not enough evidence, 4 manual review is required, 5 did not complete.
    value: ${{ steps.gate.outputs.exit-code || '5' }}
  release-action:
    description: ALLOW, WARN or BLOCK.
    value: ${{ steps.gate.outputs.release-action || 'BLOCK' }}
  signed-off:
    description: true if a block was lifted by a sign-off.
    value: ${{ steps.gate.outputs.signed-off || 'false' }}
  unchanged:
    description: true if nothing was gated, because the pull request touches none of the paths.
    value: ${{ steps.gate.outputs.unchanged || 'false' }}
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

    - name: Read the pull request and its reviews
      if: inputs.shard == '' || github.event_name == 'issue_comment'
      shell: bash
      run: exec "$OLOPROOF_ACTION_INSTALLED" -I -m oloproof action-reviews
      env:
        GITHUB_TOKEN: ${{ inputs.github-token }}
        OLOPROOF_ACTION_INSTALLED: ${{ steps.install.outputs.python }}
        OLOPROOF_ACTION_FOLDER: ${{ steps.install.outputs.folder }}
        OLOPROOF_ACTION_MATRIX: ${{ inputs.matrix }}
        OLOPROOF_ACTION_COMMENT_KEY: ${{ inputs.comment-key }}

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
        OLOPROOF_ACTION_FROM: ${{ inputs.from }}
        OLOPROOF_ACTION_BASELINE_FROM: ${{ inputs.baseline-from }}
        OLOPROOF_ACTION_FORMAT: ${{ inputs.format }}
        OLOPROOF_ACTION_SELECT: ${{ inputs.select }}
        OLOPROOF_ACTION_BASELINE_SELECT: ${{ inputs.baseline-select }}
        OLOPROOF_ACTION_DETERMINISTIC: ${{ inputs.deterministic }}
        OLOPROOF_ACTION_SCORE_RANGE: ${{ inputs.score-range }}
        OLOPROOF_ACTION_PASS_AT: ${{ inputs.pass-at }}
        OLOPROOF_ACTION_SYSTEM_VERSION: ${{ inputs.system-version }}
        OLOPROOF_ACTION_ENFORCE_BASE_POLICY: ${{ inputs.enforce-base-policy }}
        OLOPROOF_ACTION_PATHS: ${{ inputs.paths }}
        OLOPROOF_ACTION_BASELINE: ${{ inputs.baseline }}
        OLOPROOF_ACTION_BASELINE_REF: ${{ inputs.baseline-ref }}
        OLOPROOF_ACTION_BASELINE_CONFIG: ${{ inputs.baseline-config }}
        OLOPROOF_ACTION_BASELINE_MAX_AGE: ${{ inputs.baseline-max-age }}
        OLOPROOF_ACTION_MAX_RUNTIME: ${{ inputs.max-runtime }}
        OLOPROOF_ACTION_PUSH: ${{ inputs.push }}
        OLOPROOF_ACTION_SHARD: ${{ inputs.shard }}
        OLOPROOF_ACTION_MERGE: ${{ inputs.merge }}
        OLOPROOF_ACTION_RESUME: ${{ inputs.resume }}
        OLOPROOF_ACTION_CLOUD: ${{ inputs.cloud }}
        OLOPROOF_ACTION_WORKSPACE_URL: ${{ inputs.workspace-url }}
        OLOPROOF_ACTION_WORKSPACE_TOKEN: ${{ inputs.workspace-token }}
        OLOPROOF_ACTION_SIGNING_KEY: ${{ inputs.signing-key }}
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
      if: always() && steps.install.outcome == 'success' && inputs.comment != 'false' && inputs.shard == ''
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
        OLOPROOF_ACTION_FROM: ${{ inputs.from }}
        OLOPROOF_ACTION_BASELINE_FROM: ${{ inputs.baseline-from }}
        OLOPROOF_ACTION_SELECT: ${{ inputs.select }}
        OLOPROOF_ACTION_BASELINE_SELECT: ${{ inputs.baseline-select }}

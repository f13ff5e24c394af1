name: ic-gateway policy
description: Check and test a policy, show what a change newly permits, and hold the servers to their lock file.

inputs:
  policy:
    description: A policy file or folder in the repository, or a built-in name.
    required: true
  config:
    description: The server list. Without it, servers are known by their names alone.
    default: ""
  scenarios:
    description: Scenario files, one to a line. The default is the policy's own.
    default: ""
  steps:
    description: Which of check, test, diff and lock to run. lock starts the servers, and runs only with a config.
    default: check test diff lock
  base:
    description: The commit to compare with. Without one, as on a push, diff is left out.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
  allow-widening:
    description: With "true", what diff finds is shown and does not fail the job.
    default: "false"
  reports:
    description: A folder in which to write a SARIF and a JUnit file for each step, or for diff a JSON file.
    default: ""
  binary:
    description: An ic-gateway to use. The default is to build this revision of it with cargo.
    default: ""

outputs:
  widened:
    description: '"true" if diff found a widening, or could not rule one out.'
    value: ${{ steps.run.outputs.widened }}

runs:
  using: composite
  steps:
    # Inputs reach the script as variables, so no text of theirs is ever read as shell.
    - id: run
      shell: bash
      run: '"$GITHUB_ACTION_PATH/run"'
      env:
        INPUT_POLICY: ${{ inputs.policy }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_SCENARIOS: ${{ inputs.scenarios }}
        INPUT_STEPS: ${{ inputs.steps }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_ALLOW_WIDENING: ${{ inputs.allow-widening }}
        INPUT_REPORTS: ${{ inputs.reports }}
        INPUT_BINARY: ${{ inputs.binary }}

name: runsbx
description: Run a script in a sandbox that needs no privilege
inputs:
  run:
    description: The script, for bash
    required: true
  policy:
    description: Lines of a policy, such as "share = dist"
    default: ''
runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/action"'
      env:
        INPUT_RUN: ${{ inputs.run }}
        INPUT_POLICY: ${{ inputs.policy }}

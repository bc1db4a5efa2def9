name: Warpcheck
description: Proves GPU kernels free of races, or shows the race. It needs no GPU.
branding:
  icon: check-circle
  color: green

inputs:
  files:
    description: The files to verify, one pattern a line, such as src/**/*.cu
    default: ""
  arguments:
    description: More arguments for `warpcheck verify`, quoted as for a shell but not expanded
    default: ""
  sarif-file:
    description: Where to write the findings as SARIF. If empty, they are printed instead
    default: warpcheck.sarif
  upload:
    description: Whether to send that file to code scanning, which needs the permission security-events
    default: "true"
  wheel:
    description: A wheel of Warpcheck to install. Without one, the action builds its own version with cargo
    default: ""

outputs:
  status:
    description: The exit status of `warpcheck verify`
    value: ${{ steps.verify.outputs.status }}

runs:
  using: composite
  steps:
    - id: key
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action" key'
      env:
        WHEEL: ${{ inputs.wheel }}
    - uses: actions/cache/restore@v4
      id: cache
      with:
        path: ${{ runner.temp }}/warpcheck
        key: ${{ steps.key.outputs.key }}-${{ github.sha }}
        restore-keys: ${{ steps.key.outputs.key }}-
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action" install'
      env:
        WHEEL: ${{ inputs.wheel }}
    - id: verify
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action" verify'
      env:
        FILES: ${{ inputs.files }}
        ARGUMENTS: ${{ inputs.arguments }}
        SARIF_FILE: ${{ inputs.sarif-file }}
    - uses: actions/cache/save@v4
      if: steps.cache.outputs.cache-hit != 'true'
      with:
        path: ${{ runner.temp }}/warpcheck
        key: ${{ steps.key.outputs.key }}-${{ github.sha }}
    - uses: github/codeql-action/upload-sarif@v3
      if: inputs.upload == 'true' && steps.verify.outputs.sarif == 'true'
      with:
        sarif_file: ${{ inputs.sarif-file }}
        category: warpcheck
    # The job fails last, so that the findings are uploaded and the proofs are kept.
    - shell: bash
      run: exit "$STATUS"
      env:
        STATUS: ${{ steps.verify.outputs.status }}

name: torchmatrix
description: Run your pytest suite on many PyTorch releases, or list the known changes that touch your code.
branding:
  icon: grid
  color: orange

inputs:
  command:
    description: "`test` runs your suite on many releases. `check` runs your code once, on the torch that the job has installed. `scan` only reads it, and needs no torch."
    default: test
  torch:
    description: For `test`, which releases, as for `--torch`. `project` takes the range in your pyproject.toml.
    default: project
  to:
    description: For `check` and `scan`, the release or the range to compare with, as for `--to`. `to` in [tool.torchmatrix] replaces `latest`.
    default: latest
  args:
    description: Further arguments for the command and for pytest, quoted as in a shell. `check` needs a script or `--pytest`. `scan` reads the working directory, unless they name paths.
    default: ""
  fail-on:
    description: Fail only on these kinds of change, such as `breaks`. By default any failing test fails `test`, and no finding fails `check` or `scan`.
    default: ""
  baseline:
    description: An earlier report.json. Only what is not in it fails the job.
    default: ""
  working-directory:
    description: The folder of your project.
    default: "."
  artifact:
    description: The name of the uploaded report. Give each job of a matrix its own.
    default: torchmatrix-report

outputs:
  report:
    description: The folder that holds index.html and report.json, and for `test` junit.xml.
    value: ${{ steps.test.outputs.report }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: "3.11"
        update-environment: false

    - name: Install torchmatrix
      shell: bash
      env:
        HOST_PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # Outside /opt/hostedtoolcache, this Python finds its libpython only through this variable.
        case "$HOST_PYTHON" in
          /opt/hostedtoolcache/*) ;;
          *) export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${HOST_PYTHON%/*}/../lib" ;;
        esac
        "$HOST_PYTHON" -m venv "$RUNNER_TEMP/torchmatrix"
        programs="$RUNNER_TEMP/torchmatrix/bin"
        if [ "$RUNNER_OS" = Windows ]; then programs="$RUNNER_TEMP/torchmatrix/Scripts"; fi
        "$programs/python" -m pip install --quiet "$GITHUB_ACTION_PATH"

    - id: test
      name: Run torchmatrix
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        COMMAND: ${{ inputs.command }}
        TORCH: ${{ inputs.torch }}
        TO: ${{ inputs.to }}
        ARGS: ${{ inputs.args }}
        FAIL_ON: ${{ inputs.fail-on }}
        BASELINE: ${{ inputs.baseline }}
        HOST_PYTHON: ${{ steps.python.outputs.python-path }}
        TORCHMATRIX_IN_ACTION: "1"
      run: |
        case "$HOST_PYTHON" in
          /opt/hostedtoolcache/*) ;;
          *) export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${HOST_PYTHON%/*}/../lib" ;;
        esac
        programs="$RUNNER_TEMP/torchmatrix/bin"
        if [ "$RUNNER_OS" = Windows ]; then programs="$RUNNER_TEMP/torchmatrix/Scripts"; fi
        report="$RUNNER_TEMP/torchmatrix-report"
        echo "report=$report" >> "$GITHUB_OUTPUT"
        case "${COMMAND:-test}" in
          test)
            options=(test --yes --out "$report" --junit-xml "$report/junit.xml")
            if [ -n "$TORCH" ]; then options+=(--torch "$TORCH"); fi ;;
          check | scan)
            options=(check --out "$report")
            if [ "$COMMAND" = scan ]; then options+=(--no-run); fi
            if [ "${TO:-latest}" != latest ]; then options+=(--to "$TO"); fi ;;
          *) echo "::error::The input 'command' must be test, check or scan."; exit 2 ;;
        esac
        if [ -n "$FAIL_ON" ]; then options+=(--fail-on "$FAIL_ON"); fi
        if [ -n "$BASELINE" ]; then options+=(--baseline "$BASELINE"); fi
        # Split as a shell would, with nothing in it expanded or run.
        split='import os, shlex; print(*(a + "\0" for a in shlex.split(os.environ["ARGS"])), sep="", end="")'
        "$programs/python" -X utf8 -c "$split" > "$RUNNER_TEMP/torchmatrix-args"
        while IFS= read -r -d '' argument; do options+=("$argument"); done < "$RUNNER_TEMP/torchmatrix-args"
        status=0
        "$programs/torchmatrix" "${options[@]}" > "$RUNNER_TEMP/torchmatrix.txt" || status=$?
        cat "$RUNNER_TEMP/torchmatrix.txt"
        { printf '### torchmatrix\n\n'; head -c 500000 "$RUNNER_TEMP/torchmatrix.txt" | sed '/^::/d; s/^/    /'; } >> "$GITHUB_STEP_SUMMARY"
        exit "$status"

    - if: ${{ !cancelled() && steps.test.outputs.report }}
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.test.outputs.report }}

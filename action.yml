name: wheelcheck
description: Check that wheels' native libraries load on a clean machine.
branding:
  icon: check-circle
  color: blue

inputs:
  wheels:
    description: Wheels, folders, globs or published releases, one on each line.
    default: dist
  args:
    description: More flags for `wheelcheck audit`, split as a shell would, such as `--assume vcredist --strict`.
    default: ""

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.13"
        update-environment: false
    - shell: bash
      # Inputs travel as variables, so that nothing in them is run by the shell.
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        WHEELS: ${{ inputs.wheels }}
        ARGS: ${{ inputs.args }}
      run: |
        "$PYTHON" -m pip install --quiet --disable-pip-version-check --target "$RUNNER_TEMP/wheelcheck" --upgrade "$GITHUB_ACTION_PATH"
        "$PYTHON" -I - <<'END'
        import os, shlex, sys
        sys.path.insert(0, os.path.join(os.environ["RUNNER_TEMP"], "wheelcheck"))
        from wheelcheck.cli import run
        wheels = [line.strip() for line in os.environ["WHEELS"].splitlines() if line.strip()]
        sys.argv[1:] = ["audit", "--format", "github", *shlex.split(os.environ["ARGS"]), "--", *wheels]
        run()
        END

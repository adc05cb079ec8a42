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
  python:
    description: A Python 3.11 or later with pip, for a container in which GitHub's own does not run.
    default: ""

runs:
  using: composite
  steps:
    - id: python
      if: inputs.python == ''
      uses: actions/setup-python@v5
      with:
        python-version: "3.13"
        update-environment: false
    - shell: bash
      # Inputs travel as variables, so that nothing in them is run by the shell.
      env:
        PYTHON: ${{ inputs.python || steps.python.outputs.python-path }}
        SET_UP: ${{ steps.python.outputs.python-path }}
        WHEELS: ${{ inputs.wheels }}
        ARGS: ${{ inputs.args }}
      run: |
        # A container mounts the tool cache elsewhere than Python's run path says, so it would not find libpython.
        if [ "$RUNNER_OS" = Linux ] && [ -n "$SET_UP" ]; then
          export LD_LIBRARY_PATH="${SET_UP%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        fi
        "$PYTHON" -I -m pip install --quiet --disable-pip-version-check --target "$RUNNER_TEMP/wheelcheck" --upgrade "$GITHUB_ACTION_PATH"
        # With the script on stdin, worker processes would look for a file of that name.
        "$PYTHON" -I -c '
        import os, shlex, sys
        sys.path.insert(0, os.path.join(os.environ["RUNNER_TEMP"], "wheelcheck"))
        from wheelcheck.cli import run
        wheels = [line.strip() for line in os.environ["WHEELS"].splitlines() if line.strip()]
        sys.argv[1:] = ["audit", "--format", "github", *shlex.split(os.environ["ARGS"]), "--", *wheels]
        run()
        '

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
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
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
        # Of the job's settings for pip, only those that reach an index apply to wheelcheck's own installation.
        # The subshell keeps the others, such as PIP_CONSTRAINT, for the audit.
        install_wheelcheck() (
          for name in "${!PIP_@}"; do
            case "$name" in
              PIP_*INDEX* | PIP_FIND_LINKS | PIP_*CERT | PIP_*PROXY* | PIP_TRUSTED_HOST | PIP_KEYRING_PROVIDER) ;;
              PIP_CONFIG_FILE | PIP_*TIMEOUT | PIP_RETRIES | PIP_*CACHE_DIR) ;;
              *) unset "$name" ;;
            esac
          done
          # pip ignores an empty variable, so it takes an empty file to override a constraint in pip.conf.
          nothing="$("$PYTHON" -I -c 'import os; print(os.devnull, end="")')"
          export PIP_CONSTRAINT="$nothing" PIP_REQUIRE_HASHES=0 PIP_REQUIRE_VIRTUALENV=0 PIP_USER=0
          "$PYTHON" -I -m pip install --quiet --disable-pip-version-check --only-binary :all: \
            --target "$RUNNER_TEMP/wheelcheck" --upgrade "$1"
        )
        # The extra demangles C++ names, and has no wheels for some Pythons.
        install_wheelcheck "${GITHUB_ACTION_PATH}[native]" 2>/dev/null || install_wheelcheck "$GITHUB_ACTION_PATH"
        # With the script on stdin, worker processes would look for a file of that name.
        "$PYTHON" -I -c '
        import os, shlex, sys
        sys.path.insert(0, os.path.join(os.environ["RUNNER_TEMP"], "wheelcheck"))
        from wheelcheck.cli import run
        wheels = [line.strip() for line in os.environ["WHEELS"].splitlines() if line.strip()]
        sys.argv[1:] = ["audit", "--format", "github", *shlex.split(os.environ["ARGS"]), "--", *wheels]
        run()
        '

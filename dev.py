"""Run a command from this checkout, with nothing but Python installed.

    python dev.py wheelcheck --help
    python dev.py pytest

The first run makes .venv and installs the project into it. Any command but wheelcheck brings the development tools too.
"""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = Path(sysconfig.get_path("scripts", "venv", {"base": str(VENV)}))


def install(*, tools: bool) -> None:
    pins, stamp = ROOT / "requirements-dev.txt", VENV / ("tools.stamp" if tools else "project.stamp")
    wanted = pins.read_text() + (ROOT / "pyproject.toml").read_text()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    if not (SCRIPTS.is_dir() and any(SCRIPTS.glob("pip*"))):
        venv.create(VENV, with_pip=True)
    print("dev.py: installing into .venv", file=sys.stderr)
    command = [SCRIPTS / "python", "-m", "pip", "install", "-qq", "-r" if tools else "-c", pins, "-e", ROOT]
    if subprocess.run(command, stdout=sys.stderr).returncode:
        sys.exit("dev.py: the installation failed")
    stamp.write_text(wanted)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("wheelcheck needs Python 3.11 or later")
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    install(tools=sys.argv[1] != "wheelcheck")
    sys.exit(subprocess.run([SCRIPTS / sys.argv[1], *sys.argv[2:]]).returncode)

from __future__ import annotations

import os
import re
from typing import Any

import click

from wheelcheck.api.repair import repair
from wheelcheck.cli import flags
from wheelcheck.cli.flags import flag, many
from wheelcheck.cli.invocation import Invocation
from wheelcheck.options import RepairOptions
from wheelcheck.report import FORMATS


def _split(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    # A command line that was written for Windows has semicolons, wherever it runs.
    separators = "," if parameter.name == "require_archs" else f";{os.pathsep}"
    return tuple(part.strip() for value in values for part in re.split(f"[{separators}]", value) if part.strip())


def _list(*names: str, metavar: str, help: str) -> click.Option:
    return many(*names, metavar=metavar, help=help, callback=_split)


def repair_flags() -> list[click.Option]:
    return [
        flag("-w", "--wheel-dir", metavar="DIR", help="Where to write. Default: wheelhouse."),
        flag("--dry-run", help="Print the plan, and write nothing."),
        _list("--add-path", metavar="DIRS", help="Look for libraries here, before PATH."),
        _list("--include", "--add-dll", metavar="NAMES", help="Vendor these too, under their own names."),
        _list(
            "--exclude",
            "--no-dll",
            "-e",
            metavar="GLOBS",
            help="Never vendor these. They are assumed, unless a dependency has them.",
        ),
        flag("--ignore-existing", "--ignore-in-wheel", help="Keep the names of what the wheel's own DLLs import."),
        flag("--with-mangle", help="With --ignore-existing, hash those names after all."),
        flag("--analyze-existing", help="Also mend the DLLs that nothing is seen to load."),
        flag("--analyze-existing-exes", help="Also mend the programs outside the scripts folder."),
        _list("--no-mangle", metavar="GLOBS", help="Vendor these under their own names."),
        flag("--no-mangle-all", help="Vendor everything under its own name."),
        flag("--strip", help="Run strip on the Linux binaries that are written. Windows files never need it."),
        flag(
            "-L",
            "--lib-sdir",
            metavar="SUFFIX",
            help="Ends the name of the vendored libraries' folder. Default: .libs.",
        ),
        _list("--namespace-pkg", metavar="PACKAGES", help="Leave these packages' __init__.py alone."),
        flag("--custom-patch", help="Patch in place of each line `# delvewheel: patch`."),
        flag("--include-symbols", help="Vendor .pdb files too."),
        flag("--include-imports", help="Vendor .lib files too."),
        flag("--no-diagnostic", help="Accepted for delvewheel's sake: no command line is ever recorded."),
        flag("--extract-dir", metavar="DIR", help="Also unpack the result here."),
        flag("--keep-signed", help="Leave signed files unedited."),
        flag(
            "--sign-command",
            metavar="COMMAND",
            help="Run on each new or edited binary, before RECORD. {file} is its path.",
        ),
        many("--license", metavar="GLOB=FILE", help="Ship this licence text for the vendored libraries that match."),
        flag(
            "--plat",
            metavar="TAG",
            envvar="AUDITWHEEL_PLAT",
            help="Linux: the policy to meet. Default: AUDITWHEEL_PLAT, or the oldest that fits.",
        ),
        flag("--only-plat", help="Linux: add no older tag to that of --plat."),
        _list("--require-archs", metavar="ARCH,ARCH", help="macOS: every binary must have these architectures."),
    ]


@flags.taking(repair_flags(), flags.environment(), flags.policy(), flags.output(FORMATS))
@click.command("repair", short_help="Make them load.")
@click.argument("targets", metavar="WHEEL...", nargs=-1, required=True, type=click.Path(readable=False))
def command(targets: tuple[str, ...], **given: Any) -> int:
    """Make wheels load: vendor what is missing, and point the loader at what is installed.

    The result is audited before it is written. List flags repeat, and split on the path separator.
    """
    with Invocation(given) as run:
        return run.deliver(
            repair(targets, run.options(RepairOptions), run.environment, run.policy, progress=run.progress)
        )

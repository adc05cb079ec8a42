"""Measure how often the audit agrees with a real loader, or record a new entry for a list.

    python -m tools.agreement [LIST]
    python -m tools.agreement --record linux pycurl "import pycurl; print(pycurl.version)"

docs/measurements.md describes the method.
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.requirements import InvalidRequirement

from tools.agreement.auditing import Result, measure
from tools.agreement.downloads import project_of
from tools.agreement.entries import AgreementError, System, read_list, to_json
from tools.agreement.machines import machine_for
from tools.agreement.recording import record
from tools.agreement.summary import describe_disagreement, table

HELD_OUT = Path(__file__).resolve().parents[1] / "lists" / "held-out.json"


def parse_arguments(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m tools.agreement", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("list", nargs="?", type=Path, default=HELD_OUT, metavar="LIST", help="default: held-out.json")
    parser.add_argument("--only", default="*", metavar="GLOB", help="measure only these entries, such as 'linux-*'")
    parser.add_argument("--reports", type=Path, metavar="DIR", help="save the report of each audit that disagrees")
    parser.add_argument(
        "--record",
        nargs=3,
        metavar=("SYSTEM", "REQUIREMENT", "CODE"),
        help="print a new entry. This runs the package's code on this machine",
    )
    parser.add_argument(
        "--with",
        dest="companions",
        action="append",
        default=[],
        metavar="REQUIREMENT",
        help="for --record: a companion, which the package needs and does not declare",
    )
    options = parser.parse_args(arguments)
    if options.companions and not options.record:
        parser.error("--with needs --record")
    if options.record:
        system, requirement, _ = options.record
        if system not in list(System):
            parser.error(f"SYSTEM must be {' or '.join(System)}, not {system}")
        try:
            project_of(requirement)
        except InvalidRequirement as error:
            parser.error(f"REQUIREMENT is not valid: {error}")
    return options


def print_new_entry(system: System, requirement: str, code: str, companions: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        machine = machine_for(system, Path(scratch).resolve())
        print(to_json(record(machine, system, requirement, code, companions)))


def print_agreement(path: Path, only: str, reports: Path | None) -> None:
    entries = [entry for entry in read_list(path) if fnmatchcase(entry.name, only)]
    if not entries:
        raise AgreementError(f"no entry of {path} matches {only}")

    all_results = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for results in pool.map(measure, entries):
            all_results += results
            _show_disagreements(results, reports)
    print(f"\n{table(all_results)}")


def _show_disagreements(results: list[Result], reports: Path | None) -> None:
    for number, result in enumerate(results):
        if result.agrees:
            continue
        print(describe_disagreement(result), flush=True)
        if reports is not None:
            reports.mkdir(parents=True, exist_ok=True)
            # Number 0 is the published wheel, and number 1 the entry's first fault.
            (reports / f"{result.entry.name}-{number}.json").write_text(result.output, encoding="utf-8")


def main(arguments: list[str]) -> None:
    options = parse_arguments(arguments)
    try:
        if options.record:
            system, requirement, code = options.record
            print_new_entry(System(system), requirement, code, options.companions)
        else:
            print_agreement(options.list, options.only, options.reports)
    except AgreementError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])

"""Write docs/findings.md from the catalogue that `wheelcheck explain` prints."""

import textwrap
from pathlib import Path

from wheelcheck.codes import CODES

PAGE = Path(__file__).resolve().parents[1] / "docs" / "findings.md"
INTRODUCTION = """\
# Findings

<!-- Made by `python -m tools.findings_page` from src/wheelcheck/codes.py. -->

An error makes the exit code 1. A warning does so only with `--strict`. The table gives each code's usual severity.
The severity of one finding depends on what a user would meet:

- It is an error if an extension module, a program in `scripts`, or a shipped library that Python code loads cannot be
  loaded. This holds even if a `try` hides the failure, because a feature goes missing.
- It is a warning if only a delay-loaded, weak or lazily bound import would fail.
- It is a warning if the fault is in a shipped library that nothing is seen to load. The exception is a wheel with no
  Python code that loads its libraries. There the libraries are the product, so their faults are errors.
- It is no finding if the code tries to load a library that is not shipped, and catches the failure. Such code is only
  testing for a feature.
- A fault inside a dependency counts only if importing your wheel runs into it. If the dependency catches the failure,
  it is a warning.
- A fault that cannot be proven is never an error.

A wheel is checked against every Python, C library and architecture that its tags promise. Each cause is reported once,
and the finding's `affects` field lists what it breaks.
"""


def page() -> str:
    table = [f"| [`{name}`](#{name}) | {code.severity} | {code.summary} |" for name, code in CODES.items()]
    sections = [
        f"## {name}\n\n{textwrap.fill(f'{code.summary} {code.cause}', 120)}\n\n"
        f"{textwrap.fill(f'**Fix.** {code.fix}', 120)}\n"
        for name, code in CODES.items()
    ]
    return "\n".join((INTRODUCTION, "| code | default | meaning |", "|---|---|---|", *table, "", *sections))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

"""Write docs/findings.md from the catalogue that `wheelcheck explain` prints."""

import textwrap
from pathlib import Path

from wheelcheck.codes import CODES

PAGE = Path(__file__).resolve().parents[1] / "docs" / "findings.md"
INTRODUCTION = """\
# Findings

<!-- Made by `python -m tools.findings_page` from src/wheelcheck/codes.py. -->

An error makes the exit code 1. A warning does so only with `--strict`. Severity follows what a user would meet:

- An extension module, a shipped binary that Python code loads, or a program in `scripts` that cannot load is an error,
  even where a `try` hides it.
- A delay-loaded, weak or lazily bound import that would fail is a warning. So is a fault of a shipped library that
  nothing is seen to load. In a wheel with no Python entry to its libraries, they are the product, and their
  faults are errors.
- A guarded load of a library that is not shipped is a feature test, and no finding.
- A dependency's own fault counts only where this wheel's start-up runs into it. If the dependency catches it, it is
  a warning.
- A wheel is judged by every Python and every C library that its tags promise, and by each slice of a universal2 tag.
- What cannot be proven is never an error.
- One cause is reported once. `affects` lists what it breaks.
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

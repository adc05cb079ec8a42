"""This tool writes docs/findings.md from the catalogue that `wheelcheck explain` prints."""

import textwrap
from pathlib import Path

from wheelcheck.codes import CODES

PAGE = Path(__file__).resolve().parents[1] / "docs" / "findings.md"
INTRODUCTION = """\
# Findings

<!-- Made by `python -m tools.findings_page` from src/wheelcheck/codes.py. -->

Each finding has a code, such as `missing-library`. `wheelcheck explain CODE` prints the same text as this page.
An error makes the exit code 1. A warning does so only with `--strict`.

A wheel is checked against every Python, C library and architecture that its tags promise. Each cause is reported once,
and the finding's `affects` field in JSON lists what it breaks.

## Error or warning

The [list of codes](#the-codes) gives each code's usual severity. The severity of one finding depends on what a user
would meet. wheelcheck assumes that users import the wheel's top-level packages, its extension modules and whatever
`--import` names. They also run its programs in `scripts`, and call any public function that loads one of its libraries
without needing arguments. All other code is optional.

| what fails | result |
|---|---|
| A load fails in code that users run, and nothing catches the failure. | Error. |
| A load fails in optional code, and nothing catches the failure. | Error if the wheel ships the library. Otherwise \
`unproven`, because parts such as GPU back ends are often left out on purpose. |
| A shipped library fails to load, and a `try` hides the failure. | Error, because a feature goes missing. There is no \
finding if the library loads later. |
| A library that is not shipped fails to load, and the code catches the failure. | No finding, because the code is \
testing for a feature. |
| A module of the wheel is absent, and nothing catches the failure. | Error in code that users run. In optional code \
it is `unproven`, because wheels often ship the wrappers of back ends that were not built. |
| Another project's module is not installed. | Error if the main package, or a module that `--import` names, needs it \
in order to import. |
| A file of the wheel is missing, and the wheel has no native code left. | Error, even if the code is optional or \
catches the failure. |
| Only a delay-loaded, weak or lazily bound import would fail. | Warning. |
| A shipped library has a fault, but nothing is seen to load it. | Warning. It is an error if the wheel has no Python \
code that loads its libraries, because the libraries are then the product. |
| A dependency has a fault. | It counts only if importing your wheel runs into it. It is a warning if the dependency \
catches the failure. |
| A fault cannot be proven. | The warning `unproven`, and never an error. |

## The codes
"""


def page() -> str:
    table = [f"| [`{name}`](#{name}) | {code.severity} | {code.summary} |" for name, code in CODES.items()]
    sections = [
        f"### {name}\n\n{textwrap.fill(f'{code.summary} {code.cause}', 120)}\n\n"
        f"{textwrap.fill(f'**Fix.** {code.fix}', 120)}\n"
        for name, code in CODES.items()
    ]
    return "\n".join((INTRODUCTION, "| code | default | meaning |", "|---|---|---|", *table, "", *sections))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

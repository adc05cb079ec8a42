from __future__ import annotations

import re
import sys
from collections.abc import Iterator

import click

from wheelcheck.cli.symptoms import Symptom, package_in, symptoms_in
from wheelcheck.codes import CODES, lookup
from wheelcheck.errors import UsageError
from wheelcheck.storage import decode


def _complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    return [code for code in CODES if code.startswith(typed)]


@click.command(
    "explain",
    short_help="What does this finding, or this error of a user's, mean?",
    # An exit status may be negative.
    context_settings={"ignore_unknown_options": True},
)
@click.argument("words", metavar="[CODE|ERROR]", nargs=-1, shell_complete=_complete)
def command(words: tuple[str, ...]) -> None:
    """What does this finding mean, and how is it fixed? Without CODE, list them all.

    It also takes what a user saw: an error's number such as 126, its text, or - for a traceback on stdin.
    """
    text = decode(sys.stdin.buffer.read()) if words == ("-",) and sys.stdin else " ".join(words)
    named = re.search(r"(?:error|warning)\[([a-z-]+)\]", text)
    if not words:
        click.echo("\n".join(f"{name:<26}{entry.severity:<9}{entry.summary}" for name, entry in CODES.items()))
    elif not (named or text in CODES) and (symptoms := symptoms_in(text)):
        click.echo("\n".join(_diagnosis(symptoms, package_in(text))))
    elif named or re.fullmatch(r"[A-Za-z_-]+", text):
        code = named[1] if named else text
        entry = lookup(code)
        paragraphs = (f"{entry.severity}[{code}]: {entry.summary}", entry.cause, f"Fix: {entry.fix}")
        click.echo("\n\n".join(click.wrap_text(paragraph, 100) for paragraph in paragraphs))
    else:
        raise UsageError(
            "this is neither a finding code nor a known error of a loader; run `wheelcheck doctor` where it fails"
        )


def _diagnosis(symptoms: list[Symptom], package: str | None) -> Iterator[str]:
    codes = dict.fromkeys(code for symptom in symptoms for code in symptom.codes)
    yield from (symptom.meaning for symptom in symptoms)
    yield from ("", "Likely findings (`wheelcheck explain CODE` says more):")
    yield from (f"  {code:<26}{CODES[code].summary}" for code in codes)
    platforms = [symptom.platform for symptom in symptoms if symptom.platform]
    if platforms:
        yield from ("", "To find the cause, audit the wheel on any computer. A published one is fetched by its tag:")
        yield "  wheelcheck audit WHEEL"
        yield f"  wheelcheck audit NAME==VERSION --platform {platforms[0]}"
    else:
        yield from ("", "To find the cause, run this in the environment where it fails:")
        yield f"  wheelcheck doctor --import {package or 'PACKAGE'}"
    if "missing-gpu-code" in codes:
        yield from ("", "To test a wheel for that GPU:", "  wheelcheck audit WHEEL --gpu sm_NN")

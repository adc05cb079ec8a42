"""This module defines `wheelcheck explain`."""

from __future__ import annotations

import re
import sys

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
    if not words:
        for name, entry in CODES.items():
            click.echo(f"{name:<26}{entry.severity:<9}{entry.summary}")
    elif words == ("-",) and sys.stdin:
        click.echo(_explanation(decode(sys.stdin.buffer.read())))
    else:
        click.echo(_explanation(" ".join(words)))


def _explanation(text: str) -> str:
    """Explain a finding that was pasted from a report, a finding's code, or an error that a user saw."""
    pasted_finding = re.search(r"(?:error|warning)\[([a-z-]+)\]", text)
    if pasted_finding:
        return _description(pasted_finding[1])
    if text in CODES:
        return _description(text)
    symptoms = symptoms_in(text)
    if symptoms:
        return "\n".join(_diagnosis(symptoms, package_in(text)))
    if re.fullmatch(r"[A-Za-z_-]+", text):
        # This may be a mistyped code, for which the lookup's error suggests the right one.
        return _description(text)
    raise UsageError(
        "this is neither a finding code nor a known error of a loader; run `wheelcheck doctor` where it fails"
    )


def _description(code: str) -> str:
    entry = lookup(code)
    paragraphs = [f"{entry.severity}[{code}]: {entry.summary}", entry.cause, f"Fix: {entry.fix}"]
    return "\n\n".join(click.wrap_text(paragraph, 100) for paragraph in paragraphs)


def _diagnosis(symptoms: list[Symptom], package: str | None) -> list[str]:
    """Say what the symptoms mean, which findings may lie behind them, and which command finds out."""
    lines = []
    codes: list[str] = []
    for symptom in symptoms:
        lines.append(symptom.meaning)
        codes += symptom.codes
    lines += ["", "Likely findings (`wheelcheck explain CODE` says more):"]
    for code in dict.fromkeys(codes):
        lines.append(f"  {code:<26}{CODES[code].summary}")

    platforms = [symptom.platform for symptom in symptoms if symptom.platform]
    if platforms:
        lines += ["", "To find the cause, audit the wheel on any computer. A published one is fetched by its tag:"]
        lines.append("  wheelcheck audit WHEEL")
        lines.append(f"  wheelcheck audit NAME==VERSION --platform {platforms[0]}")
    else:
        lines += ["", "To find the cause, run this in the environment where it fails:"]
        lines.append(f"  wheelcheck doctor --import {package or 'PACKAGE'}")
    if "missing-gpu-code" in codes:
        lines += ["", "To test a wheel for that GPU:", "  wheelcheck audit WHEEL --gpu sm_NN"]
    return lines

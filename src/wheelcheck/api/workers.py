"""A second process that works on the wheels it is told to, since one interpreter uses only one core."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO

from wheelcheck.api.session import Session, Work
from wheelcheck.model import TargetReport
from wheelcheck.options import Environment, Progress
from wheelcheck.tuning import tune_interpreter


class Worker:
    """Unlike `multiprocessing`, this never imports the caller's main module a second time."""

    def __init__(self, environment: Environment, paths: Sequence[str], work: Work) -> None:
        self._greeting: tuple[object, ...] = ((environment, paths, work),)
        # -P keeps the working folder, which may hold anything, off the import path.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )

    def report_on(self, path: str, progress: Progress) -> TargetReport | None:
        """The report before any policy, or None if the process has failed."""
        requests, answers = self._process.stdin, self._process.stdout
        assert requests
        assert answers
        messages, self._greeting = (*self._greeting, path), ()
        try:
            requests.writelines(map(pickle.dumps, messages))
            requests.flush()
            while not isinstance(answer := pickle.load(answers), TargetReport):
                method, arguments = answer
                getattr(progress, method)(*arguments)
        except (OSError, EOFError, ValueError, TypeError, AttributeError, pickle.PickleError):
            return None
        return answer

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        with suppress(OSError):
            self._process.communicate()


class _Relay(Progress):
    def __init__(self, answers: BinaryIO) -> None:
        self._answers = answers
        self._lock = threading.Lock()

    def send(self, message: object) -> None:
        with self._lock:
            self._answers.write(pickle.dumps(message))
            self._answers.flush()

    def say(self, message: str) -> None:
        self.send(("say", (message,)))

    def advance(self, task: str, done: int, total: int) -> None:
        self.send(("advance", (task, done, total)))


def _serve(requests: BinaryIO, relay: _Relay) -> None:
    environment, paths, work = pickle.load(requests)
    with Session(environment, None, relay) as session, suppress(EOFError):
        subjects = {subject.path: subject for subject in session.subjects(paths)}
        while True:
            relay.send(session.each([subjects[pickle.load(requests)]], work).targets[0])


def _take_over(descriptor: int) -> int:
    """The pipe moves to a new descriptor, so that nothing else can read or write it as a standard stream."""
    private = os.dup(descriptor)
    os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    return private


if __name__ == "__main__":
    tune_interpreter()
    _serve(os.fdopen(_take_over(0), "rb"), _Relay(os.fdopen(_take_over(1), "wb")))
    os._exit(0)

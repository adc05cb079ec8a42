"""Packing a draft into a wheel."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import BinaryIO

from wheelcheck.errors import InputError, describe
from wheelcheck.machine.distribution import WheelDistribution
from wheelcheck.model import Action, Repair
from wheelcheck.options.repair import RepairOptions
from wheelcheck.repairs.dist_info import Papers
from wheelcheck.repairs.plan import Draft
from wheelcheck.storage import replacing
from wheelcheck.wheelfile.archive import CHUNK
from wheelcheck.wheelfile.writer import Prepared, prepare, write_wheel


@contextmanager
def packing(
    draft: Draft, papers: Papers, options: RepairOptions, digests: Mapping[str, str], pool: Executor, scratch: Path
) -> Iterator[Callable[[], Prepared | None]]:
    """Compress in the background, while the draft is audited. The function waits for that; None if nothing changes."""
    changes, level, stop = draft.members() | papers.members, options.zip_compression_level, Event()

    def pack(spool: BinaryIO) -> Prepared | None:
        if not changes and level is None:
            return None
        try:
            return prepare(draft.wheel.wheel, changes, spool, pool, level=level, digests=digests, stop=stop)
        except OSError as error:
            raise InputError(scratch, f"cannot be written: {describe(error)}") from None

    with tempfile.TemporaryFile(dir=scratch) as spool, ThreadPoolExecutor(1) as thread:
        try:
            yield thread.submit(pack, spool).result
        finally:
            stop.set()


class Wheelhouse:
    """Where the wheels of one call go. None takes the place of an input, or of another."""

    def __init__(self, inputs: Iterable[str]) -> None:
        self._taken = {os.path.realpath(path) for path in inputs}

    def put(
        self,
        wheel: WheelDistribution,
        name: str,
        packed: Prepared | None,
        actions: Sequence[Action],
        options: RepairOptions,
    ) -> Repair:
        """Write `packed` under this name; without it, the wheel as it is."""
        output, original = Path(options.wheel_dir, name), wheel.archive.source
        place = os.path.realpath(output)
        if packed is None and place == os.path.realpath(wheel.wheel.label):
            return Repair((), str(output), written=not options.dry_run)
        if place in self._taken:
            advice = "choose another folder with -w"
            raise InputError(output, f"is an input or another output of this run, and is not overwritten; {advice}")
        self._taken.add(place)
        with open(os.devnull, "wb") if options.dry_run else replacing(output) as sink:
            size = write_wheel(packed, sink) if packed else original.size
            if not (packed or options.dry_run):
                original.prefetch([(0, size)])
                sink.writelines(original.read(at, CHUNK) for at in range(0, size, CHUNK))
        if options.extract_dir and not options.dry_run:
            _extract(output, Path(options.extract_dir))
        return Repair(tuple(dict.fromkeys(actions)), str(output), not options.dry_run, size - original.size)


def _extract(wheel: Path, folder: Path) -> None:
    import zipfile

    try:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder)
    except OSError as error:
        raise InputError(folder, f"cannot be written: {describe(error)} (--extract-dir)") from None

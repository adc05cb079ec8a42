"""Packs a draft into a wheel, and puts that in the output folder."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from typing import BinaryIO, Self

from wheelcheck.errors import InputError, describe
from wheelcheck.machine.distribution import File, WheelDistribution
from wheelcheck.machine.facts import FactStore
from wheelcheck.model import Action, Repair
from wheelcheck.options.repair import RepairOptions
from wheelcheck.repairs.dist_info import DistInfo
from wheelcheck.repairs.plan import Draft
from wheelcheck.storage import replacing
from wheelcheck.wheelfile.archive import CHUNK
from wheelcheck.wheelfile.writer import Prepared, prepare, write_wheel


class Packer:
    """Compresses a draft in the background while it is audited, since most drafts pass."""

    _packing: Future[Prepared | None]

    def __init__(self, own_binaries: Iterable[File], options: RepairOptions, facts: FactStore, scratch: Path) -> None:
        self._own_binaries = own_binaries
        self._level = options.zip_compression_level
        self._facts = facts
        self._scratch = scratch
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.cancel()

    def start(self, draft: Draft, dist_info: DistInfo) -> None:
        # These files have been hashed already, so RECORD needs no second pass over them.
        digests = {file.name: self._facts.get(file).digest for file in self._own_binaries}
        spool = self._cleanup.enter_context(tempfile.TemporaryFile(dir=self._scratch))  # noqa: SIM115
        thread = self._cleanup.enter_context(ThreadPoolExecutor(1))
        stop = Event()
        self._cleanup.callback(stop.set)
        self._packing = thread.submit(self._pack, draft, dist_info, digests, spool, stop)

    def cancel(self) -> None:
        """Stop the work on the last draft, and throw away what was packed of it."""
        self._cleanup.close()

    def result(self) -> Prepared | None:
        """Wait for the last draft to be packed. Return None if it changes nothing in the wheel."""
        return self._packing.result()

    def _pack(
        self, draft: Draft, dist_info: DistInfo, digests: Mapping[str, str], spool: BinaryIO, stop: Event
    ) -> Prepared | None:
        changes = draft.members() | dist_info.members
        if not changes and self._level is None:
            return None
        wheel, pool = draft.wheel.wheel, self._facts.pool
        try:
            return prepare(wheel, changes, spool, pool, level=self._level, digests=digests, stop=stop)
        except OSError as error:
            raise InputError(self._scratch, f"cannot be written: {describe(error)}") from None


class Wheelhouse:
    """The output folders of one call. No wheel takes the place of an input, or of another."""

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

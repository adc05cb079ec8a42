"""This module packs a draft into a wheel, and puts that in the output folder."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Event
from typing import BinaryIO, Self

from wheelcheck.errors import InputError, describe
from wheelcheck.machine.distribution import WheelDistribution
from wheelcheck.machine.facts import FactStore
from wheelcheck.model import Action, Repair
from wheelcheck.options.repair import RepairOptions
from wheelcheck.storage import replacing
from wheelcheck.wheelfile.archive import CHUNK
from wheelcheck.wheelfile.wheel import Wheel
from wheelcheck.wheelfile.writer import NewMember, Prepared, prepare, write_wheel


class Packer:
    """A packer compresses a draft in the background while it is audited, since most drafts pass."""

    _packing: Future[Prepared | None]

    def __init__(self, options: RepairOptions, facts: FactStore, scratch: Path) -> None:
        self._level = options.zip_compression_level
        self._facts = facts
        self._scratch = scratch
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.cancel()

    def start(self, wheel: WheelDistribution, changes: Mapping[str, NewMember]) -> None:
        spool = self._cleanup.enter_context(tempfile.TemporaryFile(dir=self._scratch))  # noqa: SIM115
        thread = self._cleanup.enter_context(ThreadPoolExecutor(1))
        stop = Event()
        self._cleanup.callback(stop.set)
        self._packing = thread.submit(self._pack, wheel.wheel, changes, spool, stop)

    def cancel(self) -> None:
        """Stop the work on the last draft, and throw away what was packed of it."""
        self._cleanup.close()

    def result(self, digests: Mapping[str, str]) -> Prepared | None:
        """Wait for the last draft to be packed. Return None if it changes nothing in the wheel.

        `digests` are the hashes of the input's members, so that RECORD needs no second pass over them.
        """
        prepared = self._packing.result()
        if prepared is None:
            return None
        return prepared.knowing(digests)

    def _pack(self, wheel: Wheel, changes: Mapping[str, NewMember], spool: BinaryIO, stop: Event) -> Prepared | None:
        if not changes and self._level is None:
            return None
        try:
            return prepare(wheel, changes, spool, self._facts.pool, level=self._level, stop=stop)
        except OSError as error:
            raise InputError(self._scratch, f"cannot be written: {describe(error)}") from None


class Wheelhouse:
    """This class writes the wheels of one call, so that none takes the place of an input or of another."""

    def __init__(self, inputs: Iterable[str]) -> None:
        self._taken = {os.path.realpath(path) for path in inputs}

    def _is_taken(self, place: str) -> bool:
        # On macOS, a name that differs only in case is the same file.
        for other in self._taken:
            if other == place:
                return True
            with suppress(OSError):
                if other.lower() == place.lower() and os.path.samefile(place, other):
                    return True
        return False

    def put(
        self,
        wheel: WheelDistribution,
        name: str,
        packed: Prepared | None,
        actions: Sequence[Action],
        options: RepairOptions,
    ) -> Repair:
        """Write `packed` under the normalised form of this name; without it, copy the wheel as it is."""
        if packed:
            _project, _version, tags = name.split("-", 2)
            name = f"{wheel.wheel.normal_stem}-{tags}"
        output = Path(options.wheel_dir, name)
        real_path = os.path.realpath(output)
        if packed is None and real_path == os.path.realpath(wheel.wheel.label):
            # The wheel needs no change, and lies in the output folder already.
            return Repair((), str(output), written=not options.dry_run)
        if self._is_taken(real_path):
            advice = "choose another folder with -w"
            raise InputError(output, f"is an input or another output of this run, and is not overwritten; {advice}")
        self._taken.add(real_path)

        original = wheel.archive.source
        size = original.size
        if options.dry_run:
            if packed:
                # Only writing tells the exact size.
                with open(os.devnull, "wb") as nowhere:
                    size = write_wheel(packed, nowhere)
        else:
            with replacing(output) as sink:
                if packed:
                    size = write_wheel(packed, sink)
                else:
                    original.prefetch([(0, size)])
                    for offset in range(0, size, CHUNK):
                        sink.write(original.read(offset, CHUNK))
            if options.extract_dir:
                _extract(output, Path(options.extract_dir))
        return Repair(
            tuple(dict.fromkeys(actions)), str(output), written=not options.dry_run, size_added=size - original.size
        )


def _extract(wheel: Path, folder: Path) -> None:
    import zipfile

    try:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder)
    except OSError as error:
        raise InputError(folder, f"cannot be written: {describe(error)} (--extract-dir)") from None

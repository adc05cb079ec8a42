"""Packing a draft into a wheel, and putting that where it belongs."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from threading import Event

from wheelcheck.errors import InputError, describe
from wheelcheck.machine.distribution import WheelDistribution
from wheelcheck.model import Action, Repair
from wheelcheck.options.repair import RepairOptions
from wheelcheck.repairs.draft import Draft
from wheelcheck.repairs.paperwork import Papers
from wheelcheck.storage import replacing
from wheelcheck.wheelfile.archive import CHUNK
from wheelcheck.wheelfile.source import LocalFile
from wheelcheck.wheelfile.writer import write_wheel


@contextmanager
def packing(
    draft: Draft, papers: Papers, options: RepairOptions, pool: Executor, scratch: Path
) -> Iterator[Callable[[], Path | None]]:
    """Pack in the background, while the draft is audited. The function waits for the file; None if nothing changes."""
    changes, path, stop = draft.members() | papers.members, scratch / "packed", Event()

    def pack() -> Path | None:
        if not changes and options.zip_compression_level is None:
            return None
        try:
            with path.open("wb", buffering=CHUNK) as sink:
                write_wheel(draft.wheel.wheel, changes, sink, pool, level=options.zip_compression_level, stop=stop)
        except OSError as error:
            raise InputError(path, f"cannot be written: {describe(error)}") from None
        return path

    try:
        with ThreadPoolExecutor(1) as thread:
            try:
                yield thread.submit(pack).result
            finally:
                stop.set()
    finally:
        path.unlink(missing_ok=True)


class Wheelhouse:
    """Where the wheels of one call go. None takes the place of an input, or of another."""

    def __init__(self, inputs: Iterable[str]) -> None:
        self._taken = {os.path.realpath(path) for path in inputs}

    def put(
        self,
        wheel: WheelDistribution,
        name: str,
        packed: Path | None,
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
        if not options.dry_run:
            with closing(LocalFile(packed)) if packed else nullcontext(original) as source, replacing(output) as sink:
                source.prefetch([(0, source.size)])
                sink.writelines(source.read(at, CHUNK) for at in range(0, source.size, CHUNK))
            if options.extract_dir:
                _extract(output, Path(options.extract_dir))
        added = packed.stat().st_size - original.size if packed else 0
        return Repair(tuple(dict.fromkeys(actions)), str(output), not options.dry_run, added)


def _extract(wheel: Path, folder: Path) -> None:
    import zipfile

    try:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder)
    except OSError as error:
        raise InputError(folder, f"cannot be written: {describe(error)} (--extract-dir)") from None

"""Packing a draft into a wheel."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import BinaryIO

from wheelcheck.errors import InputError, describe
from wheelcheck.options.repair import RepairOptions
from wheelcheck.repairs.draft import Draft
from wheelcheck.repairs.paperwork import Papers
from wheelcheck.wheelfile.writer import Prepared, prepare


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

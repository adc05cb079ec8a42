"""Fuzz the readers, the editors or the interpreter, guided by coverage. This needs `pip install atheris`.

python -m tools.fuzz pe|elf|macho|zip|interpreter SECONDS [CORPUS_FOLDER]
"""

import ast
import contextlib
import random
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["wheelcheck"]):
    import wheelcheck.binary.elf_edit
    import wheelcheck.binary.macho_edit
    import wheelcheck.binary.pe_edit
    import wheelcheck.loader.windows
    import wheelcheck.wheelfile.rare_methods  # noqa: F401
    from wheelcheck.binary import edit_binary, read_binary
    from wheelcheck.binary.base import BytesImage, FormatError
    from wheelcheck.binary.edit import Edit
    from wheelcheck.context.resources import Resources
    from wheelcheck.context.targets import targets_of
    from wheelcheck.errors import WheelcheckError
    from wheelcheck.interpreter.stdlib import (  # noqa: F401
        contexts,
        enumerations,
        filesystem,
        foreign,
        formats,
        functional,
        importing,
        introspection,
        kernel32,
        os_path,
        regex,
    )
    from wheelcheck.machine.distribution import File, WheelDistribution
    from wheelcheck.options import Environment
    from wheelcheck.wheelfile.wheel import Wheel

from tests import test_startup
from tests.support import differential, native, wheels

SCRATCH = tempfile.TemporaryDirectory()
FOLDER = Path(SCRATCH.name)


class Memory(BytesImage):
    """This class stands in for a wheel's file on disk."""

    verified = True

    def prefetch(self, spans):
        """Do nothing, since all the bytes are at hand."""

    def distrust(self):
        """Do nothing, since there is no cached copy."""

    def close(self):
        """Do nothing, since no file is open."""


def binary(data):
    with contextlib.suppress(FormatError):
        parts = read_binary(BytesImage(data))
        (FOLDER / "edited").write_bytes(data)
        renames = {entry.library: "x" * 300 for entry in parts[0].imports}
        edit_binary(FOLDER / "edited", parts[0], Edit(renames, search_paths=("added",)))


def archive(data):
    with contextlib.suppress(WheelcheckError):
        distribution = WheelDistribution(Wheel(Memory(data), "app-1.0-py3-none-any.whl", "fuzzed"))
        distribution.metadata.validate()
        for file in distribution.files:
            assert ".." not in file.relative.split("/") and not file.relative.startswith("/")
            assert len(file.read()) == file.size or file.expected


def interpreter(data):
    with Resources(Environment(no_cache=True), None) as resources:
        wheel = resources.shelf.open(FOLDER / "app-1.0-cp312-cp312-win_amd64.whl")
        code = File("app/__init__.py", "site", "app/__init__.py", wheel, test_startup.HEAD.encode() + data)
        resources.examine(resources.setup(wheel.overlaid([code]), targets_of(resources, wheel)[0], ()))


def mutate_code(data, max_size, seed):
    """Replace an expression or a statement with one of another program, since random bytes are hardly ever Python."""
    choose = random.Random(seed).choice
    try:
        tree = ast.parse(data)
        donor = ast.parse(choose(_programs()))
        kind = choose((ast.expr, ast.expr, ast.stmt))
        old = choose([node for node in ast.walk(tree) if isinstance(node, kind)])
        new = choose([node for node in ast.walk(donor) if isinstance(node, kind)])
        # The node is changed in place, which spares a search for its parent.
        old.__class__ = new.__class__
        old.__dict__ = new.__dict__
        return ast.unparse(tree).encode()[:max_size]
    except (SyntaxError, ValueError, IndexError, RecursionError, MemoryError):
        return atheris.Mutate(data, max_size)


def _programs():
    programs = [*test_startup.REACHES.values(), *test_startup.MISSES.values(), *test_startup.DOUBTFUL.values()]
    for idiom in (*differential.ADD, *differential.LOAD["windows"]):
        programs.append(differential.PRELUDE + idiom.replace("FOLDER", "LIB").replace("FILE", "core.dll"))
    odd_values = (
        "[None, b'\\0', -1, 2**70, 1.5, '', (), {}, {1}, ..., os, int, lambda: 0, range(3), [[]],"
        " 'a%sb{}', os.environ, sys.path]"
    )
    # They are repeated, so that they are often the donor.
    programs += [odd_values] * 20
    return [code.encode() for code in programs]


def _macho():
    thin = native.macho(
        "@rpath/a.dylib", ("f", "fg"), {"@rpath/b.dylib": ["b"]}, rpaths=("@loader_path",), platform="mac_x86_64"
    )
    return [thin, native.fat(thin), native.macho("@rpath/a.dylib", ("f",))]


SEEDS = {
    "pe": lambda: [
        wheels.ext(delay=("core.dll",)),
        wheels.ext(platform="win32"),
        wheels.core(forwards={"a": "b.c"}, load_flags=1),
    ],
    "elf": lambda: [
        native.elf("a.so", ("f",), {"b.so": ["b@V"]}, platform=p, version="X", rpath="x")
        for p in ("x86_64", "i686", "s390x")
    ],
    "macho": _macho,
    "zip": lambda: [
        wheels.make_wheel(
            FOLDER, {"app/a.py": "x" * 99, "app-1.0.data/data/b": "y"}, requires=["a"], method=m
        ).read_bytes()
        for m in (0, 8, 12, 14)
    ],
    "interpreter": _programs,
}

FUZZED = {"pe": binary, "elf": binary, "macho": binary, "zip": archive, "interpreter": interpreter}


def main():
    name, seconds = sys.argv[1:3]
    corpus = FOLDER / "corpus"
    if len(sys.argv) > 3:
        corpus = Path(sys.argv[3])
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed_data in enumerate(SEEDS[name]()):
        (corpus / f"seed{number}").write_bytes(seed_data)
    wheels.make_wheel(FOLDER, test_startup.package(""))
    limits = [f"-max_total_time={seconds}", "-timeout=20", "-rss_limit_mb=1500"]
    flags = [sys.argv[0], str(corpus), *limits, f"-artifact_prefix={corpus}-"]
    options = {}
    if name == "interpreter":
        options["custom_mutator"] = mutate_code
    atheris.Setup(flags, FUZZED[name], **options)
    atheris.Fuzz()


if __name__ == "__main__":
    main()

"""A repair leaves no folder of the build machine in the binaries."""

import pytest

from tests.support.native import elf
from tests.support.wheels import IMPORTS_EXT, LINUX, members

CORE = "libcore.so.1"


@pytest.mark.parametrize("kind", ["rpath", "runpath"])
def test_a_dropped_run_path_cannot_be_read(project, linux, kind):
    # With -O2 the linker stores the symbol `core` as the end of the run path.
    extension = elf("_ext.abi3.so", (), {CORE: ["core"]}, link=("-O2",), **{kind: "/home/secret/core"})
    project.built({CORE: elf(CORE, ("core",), **{kind: "/home/secret/lib"})})
    wheel = project.wheel({"app/__init__.py": IMPORTS_EXT, "app/_ext.abi3.so": extension}, tag=LINUX)
    for options in ({}, {"no_mangle_all": True}):
        result = project.repaired(wheel, **options)
        assert [name for name, data in members(result).items() if b"secret" in data] == []
        assert linux.run([result], "import app; print(app.answer())") == (True, "2")

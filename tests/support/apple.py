"""Apple's cctools and ld64, and sigtool, which judge the Mach-O files that a repair writes.

`python -m tests.support.apple` installs conda-forge's builds of them for Linux. It needs micromamba.
"""

import os
import subprocess
from pathlib import Path

from tests.support.native import zig

HOME = Path(os.environ.get("WHEELCHECK_TEST_APPLE") or Path.home() / ".cache" / "wheelcheck-apple-tools")
_PACKAGES = ("sigtool", "cctools_osx-arm64", "ld64_osx-arm64")
_LIBSYSTEM = """--- !tapi-tbd
tbd-version: 4
targets: [ arm64-macos ]
install-name: /usr/lib/libSystem.B.dylib
exports:
  - targets: [ arm64-macos ]
    symbols: [ dyld_stub_binder ]
...
"""


class AppleTools:
    @staticmethod
    def unavailable():
        if (HOME / "bin/sigtool").exists():
            return None
        return "no cctools or sigtool: run `python -m tests.support.apple`"

    def run(self, name, *arguments, may_warn=False):
        """Returns what a tool prints. It must succeed."""
        program = HOME / "bin" / name
        if name not in ("sigtool", "codesign"):
            (program,) = HOME.glob(f"bin/arm64-apple-darwin*-{name}")
        # The linker calls `codesign`, which sigtool supplies.
        environment = os.environ | {"PATH": f"{HOME / 'bin'}{os.pathsep}{os.environ['PATH']}"}
        done = subprocess.run([program, *arguments], capture_output=True, env=environment)
        assert done.returncode == 0 and (may_warn or not done.stderr), done.stderr.decode()
        return done.stdout

    def link(self, output, source, *flags):
        """Compiles C for arm64, and links it with chained fixups, which zig's linker cannot write."""
        Path("code.c").write_text(source)
        Path("libSystem.tbd").write_text(_LIBSYSTEM)
        options = "-O1", "-g0", "-fno-stack-protector", "-fno-sanitize=all"
        zig(Path.cwd(), "cc", "-target", "aarch64-macos.12.0", *options, "-c", "code.c", "-o", "code.o")
        platform = "-arch", "arm64", "-platform_version", "macos", "12.0", "14.0"
        # -Z leaves out the standard folders, which this machine lacks.
        layout = "-Z", "-fixup_chains", "-headerpad_max_install_names"
        self.run("ld", *platform, *layout, "code.o", *flags, "libSystem.tbd", "-o", output)
        return Path(output).read_bytes()


if __name__ == "__main__" and AppleTools.unavailable():
    subprocess.run(["micromamba", "create", "-y", "-q", "-c", "conda-forge", "-p", HOME, *_PACKAGES], check=True)

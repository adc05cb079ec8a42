"""ELF files that a real C library loads: glibc for each processor under qemu-user, and musl."""

import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import NamedTuple

from tests.support.native import zig

# The answer is 42 only if constructors ran, thread-local, zeroed and relocated data are right, and an unwinder would
# find the library's tables through its program headers.
_SOURCES = {
    "codec": "int codec(void) { return 30; }",
    "core": """
        typedef __UINTPTR_TYPE__ word;
        struct image { word base; const char *name; const unsigned *headers; unsigned short count; };
        int codec(void), dl_iterate_phdr(int (*)(struct image *, word, void *), void *);
        static int started, eight = 8, *volatile pointer = &eight;
        static __thread volatile int local = 2;
        char zeros[70000];
        __attribute__((constructor)) static void start(void) { started = pointer != 0; }
        static int unwindable(struct image *image, word size, void *address) {
            int holds = 0, table = 0, step = sizeof(word) == 8 ? 14 : 8;
            for (int n = 0; n < image->count; n++) {
                const unsigned *header = image->headers + n * step;
                const word *words = (const word *)header;
                holds |= *header == 1 && (word)address - image->base - words[2] < words[5];
                table |= *header == 0x6474e550 || *header == 0x70000001;
            }
            return holds && table;
        }
        int core(void) {
            for (int i = 0; i < sizeof zeros; i++) if (zeros[i]) return 0;
            return codec() + *pointer + local + started + dl_iterate_phdr(unwindable, &started);
        }
        void __aeabi_unwind_cpp_pr0(void) {} void __aeabi_unwind_cpp_pr1(void) {}
    """,
    "ext": "int core(void); int PyInit__ext(void) { return core(); }",
    "loader": """
        void *dlopen(const char *, int), *dlsym(void *, const char *), _exit(int);
        __attribute__((force_align_arg_pointer)) void _start(void) {
            void *file = dlopen("./app/_ext.abi3.so", 2);
            _exit(file ? ((int (*)(void))dlsym(file, "PyInit__ext"))() : 1);
        }
    """,
    "program": """
        int core(void); void _exit(int); char many_zeros[50 << 20];
        __attribute__((force_align_arg_pointer)) void _start(void) { _exit(core() + many_zeros[99]); }
    """,
}


class Processor(NamedTuple):
    tag: str
    zig_target: str
    libraries: str
    qemu: str | None = None
    pages: tuple[int, ...] = (4,)
    """In KiB."""

    @property
    def loader(self):
        return next(Path(self.libraries).glob("ld[-6]*.so.?" if self.qemu else "libc.so"), None)

    def unavailable(self):
        if sysconfig.get_platform() != "linux-x86_64" or not self.loader:
            return f"there is no C library in {self.libraries}"
        return None if not self.qemu or shutil.which(self.qemu) else f"{self.qemu} is not installed"

    def build(self, folder, *link):
        """_ext.abi3.so and `program` need libcore.so.1, which needs libcodec.so.1. `loader` opens the extension."""
        libc = [f"{self.libraries}/libc.so.6", str(self.loader)] if self.qemu else ["-L", self.libraries, "-lc"]
        program = ["--dynamic-linker", str(self.loader), "--allow-shlib-undefined"]
        links = {
            "codec": ["-shared", "-soname", "libcodec.so.1", "-o", "libcodec.so.1"],
            "core": ["-shared", "-soname", "libcore.so.1", "libcodec.so.1", "-o", "libcore.so.1"],
            "ext": ["-shared", "libcore.so.1", "-o", "_ext.abi3.so"],
            "loader": [*program, "-pie", "-o", "loader"],
            "program": [*program, "libcore.so.1", "-o", "program"],
        }
        for name, source in _SOURCES.items():
            (folder / f"{name}.c").write_text(source)
        flags = "-O1", "-g0", "-w", "-fPIC", "-fno-stack-protector", "-fno-sanitize=all", "-funwind-tables"
        for name, arguments in links.items():
            zig(folder, "cc", "-target", self.zig_target, *flags, "-c", f"{name}.c", "-o", f"{name}.o")
            zig(folder, "ld.lld", "--eh-frame-hdr", f"{name}.o", *arguments, *link, *libc)

    def build_program(self, path, source):
        """A musl program that starts at `_start`, and exports its functions to what it opens."""
        path.with_suffix(".c").write_text(source)
        flags = "-O1", "-w", "-fPIC", "-fno-stack-protector", "-fno-sanitize=all"
        zig(path.parent, "cc", "-target", self.zig_target, *flags, "-c", f"{path.name}.c", "-o", "program.o")
        link = "--dynamic-linker", str(self.loader), "-pie", "--export-dynamic", "-L", self.libraries, "-lc"
        zig(path.parent, "ld.lld", "program.o", *link, "-o", path.name)

    def run(self, program, folder, page=4):
        """The exit status, and what the loader said."""
        emulator = [shutil.which(self.qemu), "-L", Path(self.libraries).parent] if self.qemu else []
        emulator += ["-p", str(page << 10)] * (page != 4)
        Path(program).chmod(0o755)
        done = subprocess.run([*emulator, program], cwd=folder, env={}, capture_output=True, text=True, timeout=120)
        return done.returncode, done.stderr

    def sets_page_size(self):
        """Later releases of QEMU take the option, and ignore it."""
        version = subprocess.run([self.qemu, "--version"], capture_output=True, text=True).stdout.split()[2]
        return int(version.partition(".")[0]) < 9


def _cross(machine, zig_target, triple, qemu, pages=(4,)):
    return Processor(f"manylinux_2_39_{machine}", zig_target, f"/usr/{triple}/lib", f"qemu-{qemu}", pages)


PROCESSORS = {
    "aarch64": _cross("aarch64", "aarch64-linux-gnu", "aarch64-linux-gnu", "aarch64", (4, 16, 64)),
    "ppc64le": _cross("ppc64le", "powerpc64le-linux-gnu", "powerpc64le-linux-gnu", "ppc64le", (4, 64)),
    "s390x": _cross("s390x", "s390x-linux-gnu", "s390x-linux-gnu", "s390x"),
    "riscv64": _cross("riscv64", "riscv64-linux-gnu", "riscv64-linux-gnu", "riscv64"),
    "armv7l": _cross("armv7l", "arm-linux-gnueabihf", "arm-linux-gnueabihf", "arm"),
    "i686": _cross("i686", "x86-linux-gnu", "i686-linux-gnu", "i386"),
    "musl": Processor("musllinux_1_2_x86_64", "x86_64-linux-musl", "/usr/lib/x86_64-linux-musl"),
}

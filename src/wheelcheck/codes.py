"""Every finding code. `wheelcheck explain` and docs/findings.md are both made from this."""

from __future__ import annotations

from typing import NamedTuple

from wheelcheck.errors import UsageError, did_you_mean


class FindingCode(NamedTuple):
    severity: str
    summary: str
    cause: str
    fix: str


CODES = {
    "missing-library": FindingCode(
        "error",
        "A binary needs a library that nothing installed supplies.",
        "The library was on the build machine, so the wheel worked there. Users get WinError 126, `cannot open shared"
        " object file` or `Library not loaded`. Windows names the file that was asked for, not the one that is absent."
        " Start-up code that searches for a library, finds none and raises gets this finding too."
        " So does a library that lacks the companions which it is known to open by name (NVRTC, MKL, cuDNN); that is"
        " a warning where it works in part. A binary that holds the old name of a file which a repair tool has"
        " renamed gets a warning, since opening it by that name now fails.",
        "Run `wheelcheck repair --add-path FOLDER` to put it in the wheel, or require the package that ships it. If"
        " users must install it themselves, say so with `--assume NAME`.",
    ),
    "unreachable-library": FindingCode(
        "error",
        "A library is installed, but not where the loader looks at that moment.",
        "A loader searches only a few folders. For an extension on Windows they are its own folder, Python's,"
        " System32, and those given to `os.add_dll_directory()` so far; `PATH` is not among them. On Linux and macOS"
        " they are the run paths written in the binaries. A library that is already loaded is found by name, so order"
        " matters too. With `--layout target`, it is a warning for a library in a wheel's `data/lib`, which pip"
        " leaves out and uv keeps.",
        "Run `wheelcheck repair`: it adds the folder to the search, and copies nothing from a dependency.",
    ),
    "missing-symbol": FindingCode(
        "error",
        "The library that gets loaded lacks a function or variable that a binary imports.",
        "The binary was built against another version of the library, or another library of the same name was loaded"
        " first. Users get WinError 127, `undefined symbol` or `Symbol not found`. In C++ a changed signature is a new"
        " name. A symbol of glibc's in a musllinux wheel is missing too, as is a flat-namespace symbol that nothing"
        " defines on macOS, and a function that start-up code looks up through `ctypes` without a guard.",
        "Rebuild against the version that gets installed, or require the version that it was built against."
        " `--resolution all` finds the versions that work. If the cause is a name clash, `wheelcheck repair` renames"
        " your copy.",
    ),
    "wrong-architecture": FindingCode(
        "error",
        "A binary is for another processor or operating system than the wheel's tag.",
        "Often a 32-bit library in a 64-bit wheel, or a file that lacks one slice of a universal2 wheel. Windows says"
        " WinError 193. On macOS the linker passes over such a library, and users see that its symbols are missing.",
        "Ship the build for the wheel's platform, or correct the tag.",
    ),
    "corrupt-file": FindingCode(
        "error",
        "A file is cut short, absent, or not what RECORD says.",
        "An upload, a download or a copy was interrupted, or the file was changed after RECORD was written. The file"
        " that fails to load may be an intact one that needs it. A binary that RECORD does not list is a warning,"
        " and so is an edited file in `.dist-info`.",
        "Rebuild the wheel, or reinstall the package. Sign and strip files before RECORD is written.",
    ),
    "needs-redistributable": FindingCode(
        "error",
        "A binary needs a Visual C++ runtime that neither Windows nor Python supplies.",
        "Python ships `vcruntime140.dll`, but not `msvcp140.dll` or `vcomp140.dll`. Machines with Visual Studio, and"
        " CI runners, have them; a clean machine does not. Programs in `Scripts` do not even see Python's copy.",
        "Run `wheelcheck repair` to put the runtime in the wheel. If you require the Visual C++ Redistributable of"
        " your users, pass `--assume vcredist`.",
    ),
    "debug-runtime": FindingCode(
        "error",
        "A binary is linked to a debug runtime.",
        "These exist only where Visual Studio is installed, and may not be redistributed. Neither may `libomp140`,"
        " which `/openmp:llvm` links to.",
        "Build in release mode (`/MD`, not `/MDd`).",
    ),
    "wrong-python": FindingCode(
        "error",
        "A binary does not work with a Python that the wheel's tags promise.",
        "It imports a symbol that one of them does not export, has a suffix that one does not see, imports another"
        " version's Python library, or is tagged abi3 and yet linked to one version. On Linux and macOS an extension"
        " must not link to libpython at all.",
        "Build with the Python that the tag names. For abi3, define `Py_LIMITED_API` as the tag's oldest version,"
        " which also links to `python3.dll`.",
    ),
    "abi-mismatch": FindingCode(
        "error",
        "An extension was built for NumPy 1, and NumPy 2 or later gets installed.",
        "Users get `numpy.core.multiarray failed to import` or `numpy.dtype size changed`. It is a warning where the"
        " extension reaches NumPy only on use, as those made with pybind11 or in Rust do: it imports, and may then"
        " fail or misread arrays.",
        "Build against NumPy 2, which gives an extension that works with both. Or require `numpy<2`.",
    ),
    "platform-too-new": FindingCode(
        "error",
        "A binary needs a newer glibc, musl, libstdc++, libc++, macOS, iOS or Android than the wheel's tag promises.",
        "Installers trust the tag, so the wheel is installed on machines where it cannot load. A symbol without a"
        " version counts from the release that first had it. It is a warning where only a later update of the tag's"
        " macOS is needed, since installers know only major versions.",
        "Build on an older base, set `MACOSX_DEPLOYMENT_TARGET` for every library, or use the tag that the finding"
        " names (`wheelcheck repair --plat TAG` on Linux).",
    ),
    "loader-rejects": FindingCode(
        "error",
        "The loader refuses the file itself.",
        "glibc refuses an executable stack (from 2.41), `-z nodlopen`, a program in place of a library, misaligned"
        " segments, undeclared packed relocations, and more than about 1.7 kB of initial-exec TLS in a process; musl"
        " refuses any, and IFUNC. Windows refuses `/INTEGRITYCHECK` without a signature, and load flags that do not go"
        " together. macOS refuses a bundle as a linked library, segments with the wrong permissions or layout, and"
        " arm64 code without a valid signature, which any edit voids. In recent binaries it"
        " also refuses a repeated rpath or library, no UUID, no library at all, and a misaligned string table."
        " Android refuses text relocations, writable code, initial-exec TLS and a file without section headers. iOS"
        " takes only dylibs that are named `*.so`. Pyodide refuses a `-pthread` build.",
        "The finding names the linker flag. On macOS, `wheelcheck repair` signs the file again and drops repeated"
        " rpaths.",
    ),
    "unresolvable-dependency": FindingCode(
        "error",
        "A requirement has no wheel for this platform and Python, or requirements conflict.",
        "`pip install` fails, or builds from source. It is a warning where a source archive exists.",
        "Correct the requirement or its marker. For a package that is not published yet, pass `--find-links FOLDER`.",
    ),
    "missing-module": FindingCode(
        "error",
        "Importing the package needs a module that nothing installed supplies.",
        "Either the build left an extension module out, or a requirement is missing from the metadata. The source tree"
        " and the developer's environment hide both from the tests. An extension needs NumPy, cffi or sip if its"
        " strings show that it starts with them. An import that is caught counts only if the wheel is left with no"
        " native code. In a repair, this is a warning.",
        "Build the extension into the wheel, or require the package. If it is optional, catch ImportError. If users"
        " install it apart, name it with `--with`.",
    ),
    "wrong-tag": FindingCode(
        "error",
        "The tag promises platforms that the binaries do not serve.",
        "The wheel is tagged `any`, and always imports an extension module that it has for only some platforms. The"
        " build backend did not know of the extension. It is a warning where the wheel imports elsewhere, and yet all"
        " its binaries and programs are for one platform.",
        "Build one wheel for each platform. `wheelcheck repair` retags a wheel whose binaries are all for one.",
    ),
    "uninstallable": FindingCode(
        "error",
        "pip or uv refuses the file, or no installer picks its tags.",
        "A member fails its CRC, as happens when CI merges artifacts of one name. Or the zip archive has stray bytes,"
        " contradicts itself or uses bzip2 or LZMA; METADATA differs from the file name; Requires-Python rules out the"
        " tag's Python; an entry point or a script is not valid; or no machine has the tags, such as"
        " `macosx_15_5_arm64` or `cp312-cp312m`. A blank line in RECORD is a warning.",
        "The finding names the rule that is broken, and the cure. Mostly that is to build the wheel again.",
    ),
    "upload-refused": FindingCode(
        "warning",
        "The wheel installs, and PyPI refuses it.",
        "The archive has data descriptors, the file name is not normalised or `.dist-info` is spelt otherwise, or PyPI"
        " does not take a platform tag. Or METADATA names an absent `License-File`, an unknown classifier or a"
        " requirement with a direct URL, or has another value that is not valid. A `linux_*` tag and a local version"
        " get only a note, and a wheel with a `Private ::` classifier is exempt. Whether the description renders is"
        " left to `twine check`.",
        "Follow the finding's advice. A wheel that `wheelcheck repair` rewrites is packed and named as PyPI demands."
        " For another index, pass `--ignore upload-refused`, or `--ignore upload-refused:RULE` for one rule.",
    ),
    "empty-wheel": FindingCode(
        "warning",
        "The wheel installs nothing, and requires nothing.",
        "The build backend found no package, or an ignore file hid it. Users install the release, and get"
        " ModuleNotFoundError.",
        "Tell the build backend where the packages are.",
    ),
    "long-path": FindingCode(
        "warning",
        "A wheel that installs on Windows has a member of more than 160 characters.",
        "Unless long paths are enabled, Windows allows 260 characters, and the path of `site-packages` can take 100"
        " of them. Users get `No such file or directory` from pip.",
        "Shorten the paths, or leave those files out.",
    ),
    "missing-gpu-code": FindingCode(
        "error",
        "No CUDA code of the wheel runs on a GPU that `--gpu` names.",
        "Machine code runs only on GPUs of its own major version, from its minor version on. PTX runs on its own GPU"
        " and all later ones. Users get `no kernel image is available for execution on the device`. It is a warning"
        " where only some binaries lack the code.",
        "Add the GPU, or PTX for an older one, to the architectures that the build compiles for.",
    ),
    "missing-wheel": FindingCode(
        "error",
        "No wheel serves a build that `--expect` names.",
        "A job of the build failed or was skipped, or its wheel was not collected. Users of that platform and Python"
        " build from source, or get an older release.",
        "Build the wheel, or take the build out of `--expect`.",
    ),
    "too-large": FindingCode(
        "error",
        "The wheel is larger than `--max-size`.",
        "An index refuses a file beyond its limit, which can leave a release half uploaded.",
        "Strip debug symbols, or require a package that ships the large libraries; or raise the limit.",
    ),
    "not-checked": FindingCode(
        "warning",
        "The wheel holds binaries that wheelcheck cannot judge.",
        "They are for a system, processor or interpreter that is not modelled, such as FreeBSD or a later Pyodide.",
        "Test them on that platform, and pass `--ignore not-checked`.",
    ),
    "unstable-abi": FindingCode(
        "warning",
        "An abi3 extension uses a symbol outside the stable ABI of its tag.",
        "Every Python so far exports the symbol, so the wheel loads. Nothing promises that the next will, or that the"
        " symbol means the same in each.",
        "Define `Py_LIMITED_API` as the tag's oldest version, or build a wheel for each Python.",
    ),
    "needs-cpu-feature": FindingCode(
        "warning",
        "A binary needs instructions beyond its tag's baseline, and does not test for them.",
        "Its notes say that it needs a later x86-64 level, or that it uses AVX and holds no `cpuid` instruction."
        " Mostly it was built with `-march=native`. Users of older processors get `Illegal instruction`. Only Linux"
        " binaries carry such notes.",
        "Build for the baseline, and choose faster code at run time.",
    ),
    "page-size": FindingCode(
        "warning",
        "A binary cannot load on kernels with 16K or 64K pages.",
        "Its segments are laid out for 4K pages, as the build machine had. Many ARM and POWER systems use larger"
        " ones, and say `ELF load command alignment not page-aligned`. Newer Android devices have 16K pages, and"
        " Google Play demands that apps support them.",
        "Link with `-Wl,-z,max-page-size=65536` (16384 for Android), and edit the file only with tools that keep that"
        " alignment.",
    ),
    "needs-driver": FindingCode(
        "warning",
        "A binary needs the library of a GPU or device driver.",
        "It loads only where the driver is installed. A driver's library must match the driver, so it is never"
        " vendored.",
        "Pass `--assume gpu-driver` if you require the driver, or load the library only when it is used.",
    ),
    "optional-windows-feature": FindingCode(
        "warning",
        "A binary needs a DLL or a function that some editions or builds of Windows lack.",
        "N editions lack Media Foundation, Server Core lacks parts of the desktop, and early builds of Windows 10"
        " lack `dxcore.dll` and `icu.dll`. Windows 10 1607 and Server 2016 lack functions such as"
        " `SetThreadDescription`; a short table of those is checked.",
        "Delay-load the DLL or look the function up with `GetProcAddress`, or"
        " pass `--assume NAME` and tell your users.",
    ),
    "name-collision": FindingCode(
        "warning",
        "Two different libraries have one name, and the first that is loaded wins.",
        "A loader knows loaded libraries by name alone, so a binary gets another package's copy. The symbols match"
        " today; the behaviour, or the next release, may not.",
        "Run `wheelcheck repair`: it gives your copy a unique name.",
    ),
    "shadowed-library": FindingCode(
        "warning",
        "A library of the system or of Python wins over the shipped one of the same name.",
        "KnownDLLs and loaded modules come before any folder, and a legacy search tries System32 before `PATH`.",
        "Give the shipped library another name, or remove it.",
    ),
    "duplicate-library": FindingCode(
        "warning",
        "The wheel ships a renamed copy of a library that a dependency loads too.",
        "A repair tool vendored it. Both copies load, each with global state of its own. The C and C++ runtimes are"
        " exempt.",
        "Repair the original wheel with `wheelcheck repair`, which uses the dependency's copy.",
    ),
    "duplicate-runtime": FindingCode(
        "warning",
        "Two OpenMP runtimes load into one process.",
        "They compete for the cores, and Intel's and LLVM's abort with `OMP: Error #15` when they meet. They may come"
        " from the wheel, from two dependencies, or from a package that `--with` names.",
        "Link to the runtime that the dependency ships.",
    ),
    "old-runtime": FindingCode(
        "warning",
        "A C++ runtime from before a known break may serve a binary that was built after it.",
        "Every symbol binds, and yet code built with toolset 14.40 or later crashes in `std::mutex` on an older"
        " `msvcp140.dll`. One that is loaded under its plain name also serves every package that is imported later,"
        " even where the Redistributable is installed.",
        "Ship a runtime at least as new as the toolset, under a unique name, as `wheelcheck repair` does.",
    ),
    "file-conflict": FindingCode(
        "warning",
        "Two distributions install different files at one path.",
        "The one that is installed last wins, and uninstalling either removes the file.",
        "Move the file into your own package's folder, or stop shipping it.",
    ),
    "undeclared-dependency": FindingCode(
        "warning",
        "A library comes from a distribution that the wheel does not require directly.",
        "It is installed only because something else requires it, or because of `--with`. That can change at any"
        " release.",
        "Add the distribution to the wheel's requirements.",
    ),
    "left-behind": FindingCode(
        "warning",
        "A vendored library names a library, a plug-in folder or data that this machine has and the wheel lacks.",
        "Only `repair` reports this. No import table lists what a library opens by itself, such as the SASL mechanisms"
        " or a database client's authentication plug-ins. The wheel imports without them, and passes its tests on the"
        " build machine, where they are still found. The library's strings do not say whether users need them.",
        "Add the flags that the finding gives: `--include` for a library, or `--include-data` and `--set-env` for a"
        " folder. `wheelcheck verify --run` shows which libraries your tests take from this machine. If users do not"
        " need what is named, pass `--ignore left-behind:LIBRARY`.",
    ),
    "unproven": FindingCode(
        "warning",
        "The outcome depends on something that cannot be known without running code.",
        "A folder or a library is chosen by native code, by the user's machine, or by Python that wheelcheck cannot"
        " follow. What cannot be proven is never an error.",
        "Run `wheelcheck verify` to load it for real, or add the folder unconditionally.",
    ),
}


def lookup(code: str) -> FindingCode:
    if code not in CODES:
        raise UsageError(f"{code} is not a finding code{did_you_mean(code, CODES)}")
    return CODES[code]

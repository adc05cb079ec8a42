"""This module describes every finding code. `wheelcheck explain` and docs/findings.md both show its texts."""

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
        " object file` or `Library not loaded`. Windows names the file that Python tried to load, which is often not"
        " the missing one. Three other cases get this finding too. Start-up code searches for a library, finds none"
        " and raises an exception. NVRTC, MKL or cuDNN lacks a companion library that it opens by name (a warning if"
        " it still works in part). Or a binary holds the old name of a file that a repair tool has renamed (a"
        " warning).",
        "Run `wheelcheck repair --add-path FOLDER` to put it in the wheel, or require the package that ships it. If"
        " users must install it themselves, say so with `--assume NAME`.",
    ),
    "unreachable-library": FindingCode(
        "error",
        "A library is installed, but not where the loader looks at that moment.",
        "A loader searches only a few folders. For an extension on Windows, they are its own folder, Python's folder,"
        " System32, and the folders given to `os.add_dll_directory()` so far. `PATH` is not searched. On Linux and"
        " macOS, the loader searches the run paths that are written in the binaries. A library that is already loaded"
        " is found by name, so the order of loads matters too. With `--layout target`, a library in a wheel's"
        " `data/lib` folder gets a warning, because pip leaves that folder out, although uv keeps it.",
        "Run `wheelcheck repair`. It adds the folder to the search, and copies nothing from a dependency.",
    ),
    "missing-symbol": FindingCode(
        "error",
        "The library that gets loaded lacks a function or variable that a binary imports.",
        "The binary was built against another version of the library, or another library of the same name was loaded"
        " first. Users get WinError 127, `undefined symbol` or `Symbol not found`. In C++, changing a function's"
        " signature also changes its symbol. This finding also covers a glibc symbol in a musllinux wheel, a"
        " flat-namespace symbol that nothing defines on macOS, and a missing function that start-up code looks up"
        " through `ctypes` without catching the error.",
        "Rebuild against the version that gets installed, or require the version that you built against."
        " `--resolution all` finds the versions that work. If two libraries have the same name, `wheelcheck repair`"
        " renames your copy.",
    ),
    "wrong-architecture": FindingCode(
        "error",
        "A binary is built for a different processor or operating system than the wheel's tag names.",
        "The usual cause is a 32-bit library in a 64-bit wheel, or a file with only one architecture in a universal2"
        " wheel. Windows users get WinError 193. On macOS the linker ignores such a library, so users see missing"
        " symbols.",
        "Ship the build for the wheel's platform, or correct the tag.",
    ),
    "corrupt-file": FindingCode(
        "error",
        "A file is truncated, missing, or different from what RECORD says.",
        "An upload, a download or a copy was interrupted, or the file was changed after RECORD was written. The"
        " user's error message may name an intact file that needs the damaged one. The finding is only a warning for a"
        " binary that RECORD does not list, and for an edited file in `.dist-info`.",
        "Rebuild the wheel, or reinstall the package. Sign and strip files before RECORD is written.",
    ),
    "needs-redistributable": FindingCode(
        "error",
        "A binary needs a Visual C++ runtime that neither Windows nor Python supplies.",
        "Python ships `vcruntime140.dll`, but not `msvcp140.dll` or `vcomp140.dll`. CI runners and machines with"
        " Visual Studio have these files, but a clean machine does not. A program in `Scripts` cannot even find"
        " Python's `vcruntime140.dll`.",
        "Run `wheelcheck repair` to put the runtime in the wheel. If your users must install the Visual C++"
        " Redistributable, pass `--assume vcredist`.",
    ),
    "debug-runtime": FindingCode(
        "error",
        "A binary is linked to a debug runtime.",
        "Debug runtimes exist only where Visual Studio is installed, and you may not redistribute them. The same is"
        " true of `libomp140`, which the compiler flag `/openmp:llvm` links to.",
        "Build in release mode (`/MD`, not `/MDd`).",
    ),
    "wrong-python": FindingCode(
        "error",
        "A binary does not work with a Python that the wheel's tags promise.",
        "The binary imports a symbol that one of those Pythons does not export, or has a file suffix that one of them"
        " does not recognise. Or it links to the library of another Python version, or is tagged abi3 and yet links to"
        " one specific version. On Linux and macOS, an extension must not link to libpython at all.",
        "Build with the Python that the tag names. For abi3, set `Py_LIMITED_API` to the oldest version that the tag"
        " allows. On Windows, this also links the extension to `python3.dll`.",
    ),
    "abi-mismatch": FindingCode(
        "error",
        "An extension was built for NumPy 1, and NumPy 2 or later gets installed.",
        "Users get `numpy.core.multiarray failed to import` or `numpy.dtype size changed`. The finding is a warning"
        " if the extension first touches NumPy when it is called, as pybind11 and Rust extensions do. Such an"
        " extension imports, and may then fail or misread arrays.",
        "Build against NumPy 2, which gives an extension that works with both versions, or require `numpy<2`.",
    ),
    "platform-too-new": FindingCode(
        "error",
        "A binary needs a newer glibc, musl, libstdc++, libc++, macOS, iOS or Android than the wheel's tag promises.",
        "Installers trust the tag, so they install the wheel on machines where it cannot load. A symbol that carries"
        " no version is dated by the first release that had it. The finding is a warning if the binary needs only a"
        " later update of the tag's macOS version, because installers compare only major versions.",
        "Build on an older system, set `MACOSX_DEPLOYMENT_TARGET` for every library, or use the tag that the finding"
        " names (`wheelcheck repair --plat TAG` on Linux).",
    ),
    "loader-rejects": FindingCode(
        "error",
        "The loader refuses the file itself.",
        "Each loader has its own rules. glibc refuses an executable stack (from 2.41), `-z nodlopen`, a program that"
        " is loaded as a library, misaligned segments and undeclared packed relocations. It also has room for only"
        " about 1.7 kB of initial-exec thread-local storage (TLS) in a process. musl refuses all initial-exec TLS, and"
        " IFUNC symbols. Windows refuses an unsigned file that was linked with `/INTEGRITYCHECK`, and invalid"
        " combinations of load flags. macOS refuses a bundle that is linked as a library, and segments with the wrong"
        " permissions or layout. It refuses arm64 code without a valid signature, and any edit invalidates a"
        " signature. It also refuses a recently built binary that repeats an rpath or a library, has no UUID, links to"
        " no library, or has a misaligned string table. Android refuses text relocations, writable code, initial-exec"
        " TLS and files without section headers. iOS accepts only dylibs that are named `*.so`. Pyodide refuses a"
        " `-pthread` build.",
        "Change the linker flag that the finding names. On macOS, `wheelcheck repair` signs the file again and"
        " removes repeated rpaths.",
    ),
    "unresolvable-dependency": FindingCode(
        "error",
        "A requirement has no wheel for this platform and Python, or requirements conflict.",
        "`pip install` fails, or has to build the dependency from source. The finding is a warning if a source"
        " archive exists.",
        "Correct the requirement or its marker. For a package that is not published yet, pass `--find-links FOLDER`.",
    ),
    "missing-module": FindingCode(
        "error",
        "Importing the package needs a module that nothing installed supplies.",
        "Users get ModuleNotFoundError. Either the build left an extension module out, a requirement is missing from"
        " the metadata, or the wheel's Python lacks a standard module that the code imports. Your tests miss this when"
        " they run in the source tree or in a developer's environment. An extension counts as importing NumPy, cffi or"
        " sip if its strings show that it does so as it starts. A caught import counts only if the wheel has no native"
        " code left, as when its only extension is missing. Every venv is taken to have pip, and before Python 3.12"
        " also setuptools. With `--no-deps`, a module that a declared requirement could supply is not reported. In a"
        " repair, this finding is a warning.",
        "Build the extension into the wheel, or require the package. The finding names the likely package, or the extra"
        " that has it. If the module is optional, catch ImportError. If users install it separately, name it with"
        " `--with`.",
    ),
    "wrong-tag": FindingCode(
        "error",
        "The tag promises platforms that the binaries do not support.",
        "The wheel is tagged `any`, but it always imports an extension module that it has for only some platforms."
        " This happens when the build backend does not know about the extension. The finding is a warning if the wheel"
        " still imports on other platforms, although all its binaries and programs are for one.",
        "Build one wheel for each platform. If all the binaries are for one platform, `wheelcheck repair` retags the"
        " wheel.",
    ),
    "uninstallable": FindingCode(
        "error",
        "pip or uv refuses the file, or no installer would choose a wheel with its tags.",
        "The zip archive may be at fault: a member fails its CRC (as happens when CI merges artifacts of the same"
        " name), or the archive has stray bytes, contradicts itself, or uses bzip2 or LZMA. The metadata may be at"
        " fault: METADATA disagrees with the file name, Requires-Python excludes the tag's Python, or an entry point"
        " or a script is invalid. Or no machine has the tags, as with `macosx_15_5_arm64` or `cp312-cp312m`. A blank"
        " line in RECORD is only a warning.",
        "The finding names the broken rule and says what to do. Usually you must build the wheel again.",
    ),
    "upload-refused": FindingCode(
        "warning",
        "The wheel installs, but PyPI refuses it.",
        "PyPI refuses an archive with data descriptors, a file name that is not normalised, a `.dist-info` folder"
        " that is spelt differently from the file name, and some platform tags. It also refuses invalid METADATA, such"
        " as a missing `License-File`, an unknown classifier or a requirement with a direct URL. A `linux_*` tag or a"
        " local version gets only a note, and a wheel with a `Private ::` classifier is exempt. To check that the"
        " description renders, use `twine check`.",
        "Follow the finding's advice. When `wheelcheck repair` rewrites a wheel, it packs and names it as PyPI"
        " requires. If you publish on another index, pass `--ignore upload-refused`, or `--ignore upload-refused:RULE`"
        " for one rule.",
    ),
    "empty-wheel": FindingCode(
        "warning",
        "The wheel installs nothing, and requires nothing.",
        "The build backend found no package, or an ignore file hid it. Users install the release, and get"
        " ModuleNotFoundError. A wheel that only requires others is taken for a metapackage, unless one of its extras"
        " has pytest, which shows that there is code to test.",
        "Tell the build backend where the packages are.",
    ),
    "long-path": FindingCode(
        "warning",
        "A wheel that installs on Windows holds a path of more than 160 characters.",
        "Unless long paths are enabled, Windows allows 260 characters, and the path of `site-packages` can take 100"
        " of them. Users get `No such file or directory` from pip.",
        "Shorten the paths, or leave those files out.",
    ),
    "missing-gpu-code": FindingCode(
        "error",
        "The wheel has no CUDA code that runs on a GPU that `--gpu` names.",
        "Machine code runs only on GPUs with the same major version and the same or a later minor version. PTX runs"
        " on the GPU that it was built for and on all later ones. Users get `no kernel image is available for"
        " execution on the device`. The finding is a warning if only some of the binaries lack the code.",
        "Add the GPU to the architectures that you compile for, or add PTX for an older GPU.",
    ),
    "missing-wheel": FindingCode(
        "error",
        "No wheel matches a build that `--expect` names.",
        "A build job failed or was skipped, or its wheel was not collected. Users of that platform and Python have to"
        " build from source, or get an older release.",
        "Build the wheel, or remove the build from `--expect`.",
    ),
    "too-large": FindingCode(
        "error",
        "The wheel is larger than `--max-size`.",
        "An index refuses a file that exceeds its limit, which can leave a release half uploaded.",
        "Strip debug symbols, require a package that ships the large libraries, or raise the limit.",
    ),
    "not-checked": FindingCode(
        "warning",
        "The wheel holds binaries that wheelcheck cannot check.",
        "They are built for a system, processor or interpreter that wheelcheck does not model, such as FreeBSD or a"
        " newer Pyodide.",
        "Test them on that platform, and pass `--ignore not-checked`.",
    ),
    "unstable-abi": FindingCode(
        "warning",
        "An abi3 extension uses a symbol outside the stable ABI of its tag.",
        "Every Python so far exports the symbol, so the wheel loads today. The next Python may remove it, and it may"
        " not mean the same in every version.",
        "Set `Py_LIMITED_API` to the oldest version that the tag allows, or build a wheel for each Python.",
    ),
    "needs-cpu-feature": FindingCode(
        "warning",
        "A binary uses instructions that older processors lack, and does not test for them.",
        "The binary's ELF notes say that it needs a later x86-64 level than the tag's baseline, or that it uses AVX"
        " although it holds no `cpuid` instruction. The usual cause is `-march=native`. Users of older processors get"
        " `Illegal instruction`. Only Linux binaries carry such notes.",
        "Build for the baseline, and choose faster code at run time.",
    ),
    "page-size": FindingCode(
        "warning",
        "A binary cannot load on kernels with 16K or 64K pages.",
        "Its segments are laid out for the build machine's 4K pages. Many ARM and POWER systems use larger pages, and"
        " their users get `ELF load command alignment not page-aligned`. Newer Android devices have 16K pages, and"
        " Google Play requires apps to support them.",
        "Link with `-Wl,-z,max-page-size=65536` (16384 for Android), and edit the file only with tools that keep that"
        " alignment.",
    ),
    "needs-driver": FindingCode(
        "warning",
        "A binary needs the library of a GPU or device driver.",
        "The binary loads only where the driver is installed. A driver's library must match the driver, so a repair"
        " never copies it into the wheel.",
        "If users must have the driver, pass `--assume gpu-driver`. Otherwise, load the library only when it is used.",
    ),
    "optional-windows-feature": FindingCode(
        "warning",
        "A binary needs a DLL or a function that some editions or builds of Windows lack.",
        "N editions lack Media Foundation, Server Core lacks parts of the desktop, and early builds of Windows 10"
        " lack `dxcore.dll` and `icu.dll`. Windows 10 1607 and Server 2016 lack functions such as"
        " `SetThreadDescription`. wheelcheck knows those functions only from a short table. The table is"
        " model-labelled, and has not been checked against those versions of Windows.",
        "Delay-load the DLL, or look the function up with `GetProcAddress`. Or pass `--assume NAME`, and tell your"
        " users what they need.",
    ),
    "name-collision": FindingCode(
        "warning",
        "Two different libraries have the same name, and the one that is loaded first wins.",
        "A loader identifies loaded libraries by name alone, so a binary gets another package's copy. The symbols"
        " match today, but the behaviour may differ, and the next release may not match.",
        "Run `wheelcheck repair`, which gives your copy a unique name.",
    ),
    "shadowed-library": FindingCode(
        "warning",
        "A library of the system or of Python is loaded instead of the wheel's library of the same name.",
        "Windows uses its KnownDLLs and the modules that are already loaded before it searches any folder. The legacy"
        " search also tries System32 before `PATH`.",
        "Give the wheel's library another name, or remove it.",
    ),
    "duplicate-library": FindingCode(
        "warning",
        "The wheel ships a renamed copy of a library that a dependency loads too.",
        "A repair tool copied the library into the wheel. Both copies load, and each has its own global state. The C"
        " and C++ runtimes are exempt.",
        "Repair the original wheel with `wheelcheck repair`, which uses the dependency's copy.",
    ),
    "duplicate-runtime": FindingCode(
        "warning",
        "Two OpenMP runtimes load into one process.",
        "The runtimes compete for the cores, and Intel's and LLVM's abort with `OMP: Error #15` when both are loaded."
        " They may come from the wheel, from its dependencies, or from a package that `--with` names.",
        "Link to the runtime that the dependency ships.",
    ),
    "old-runtime": FindingCode(
        "warning",
        "A binary may get an older C++ runtime that is known not to work with it.",
        "Code that was built with toolset 14.40 or later crashes in `std::mutex` on an older `msvcp140.dll`, although"
        " no symbol is missing. Once an old copy is loaded under its plain name, every package that is imported later"
        " gets it too, even if the Redistributable is installed.",
        "Ship a runtime that is at least as new as the toolset, under a unique name. `wheelcheck repair` does this.",
    ),
    "file-conflict": FindingCode(
        "warning",
        "Two distributions install different files at the same path.",
        "The distribution that is installed last wins, and uninstalling either one removes the file.",
        "Move the file into your own package's folder, or stop shipping it.",
    ),
    "undeclared-dependency": FindingCode(
        "warning",
        "A library comes from a distribution that the wheel does not require directly.",
        "The distribution is installed only because another package requires it, or because of `--with`. That package"
        " can drop the requirement in any release.",
        "Add the distribution to the wheel's requirements.",
    ),
    "left-behind": FindingCode(
        "warning",
        "A vendored library refers to a library, a plug-in folder or data that is on this machine but not in the"
        " wheel.",
        "Only `repair` reports this. Some libraries open further files at run time, such as SASL mechanisms or a"
        " database client's authentication plug-ins, and no import table lists them. The wheel imports without these"
        " files. It also passes its tests on the build machine, where they are still found. wheelcheck cannot tell"
        " whether your users need them.",
        "Add the flags that the finding gives: `--include` for a library, or `--include-data` and `--set-env` for a"
        " folder. `wheelcheck verify --run` shows which libraries your tests take from this machine. If users do not"
        " need the files, pass `--ignore left-behind:LIBRARY`.",
    ),
    "unproven": FindingCode(
        "warning",
        "The outcome depends on something that cannot be known without running code.",
        "A folder or a library is chosen by native code, by the user's machine, or by Python code that wheelcheck"
        " cannot follow, such as code that exceeds its limits. Or only optional code needs a missing library, which may"
        " have been left out on purpose. Or the loads work only if an unsorted `glob` or `listdir` happens to give the"
        " right order. Or a wheel with a platform tag has no native code at all, so the build may have lost it."
        " wheelcheck does not report an error that it cannot prove.",
        "Run `wheelcheck verify` to load the wheel for real, or add the library's folder to the search"
        " unconditionally. Put `sorted()` around a listing. If users must be able to import an optional module, name it"
        " with `--import`.",
    ),
}


def lookup(code: str) -> FindingCode:
    if code not in CODES:
        raise UsageError(f"{code} is not a finding code{did_you_mean(code, CODES)}")
    return CODES[code]

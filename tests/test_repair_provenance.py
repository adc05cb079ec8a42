"""Where vendored libraries came from, and their licences."""

import json
import shutil
import subprocess
from fnmatch import filter as named
from pathlib import Path

import pytest

from tests.support.native import elf, macho
from tests.support.wheels import LINUX, MAC, app, core, members
from tests.test_linux import CORE, package
from wheelcheck.host.packages_system import apk_packages, rpm_packages


def write(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data.encode() if isinstance(data, str) else data)


def papers(project, wheel, **options):
    target = project.repair(wheel, **options)
    files = members(target.repair.output)
    text = files["app-1.0.dist-info/sboms/wheelcheck.cdx.json"].decode()
    assert project.root.name not in text
    licences = {name.partition("licenses/")[2]: files[name] for name in named(files, "*.dist-info/licenses/*")}
    return json.loads(text)["components"][0], licences, target.notes


def test_an_abi_number_is_no_version(project):
    project.built({CORE: elf(CORE, ("core",))})
    component, licences, notes = papers(project, project.wheel(package(), tag=LINUX))
    assert (component["name"], component.keys() & {"version", "purl"}, licences) == (CORE, set(), {})
    assert notes == (f"no licence text was found for {CORE}; see --license",)


def test_conda(project):
    record = {
        "name": "core",
        "version": "4.5",
        "build": "h12_0",
        "subdir": "linux-64",
        "channel": "https://user:secret@example.invalid/t/secret/forge/linux-64",
        "license": "MIT",
        "files": [f"lib/{CORE}"],
        "extracted_package_dir": str(project.root / "pkgs/core"),
    }
    write(project.build, {f"lib/{CORE}": elf(CORE, ("core",)), "conda-meta/core.json": json.dumps(record)})
    write(project.root, {"build/conda-meta/broken.json": "[", "pkgs/core/info/licenses/LICENSE": "terms"})
    component, licences, notes = papers(project, project.wheel(package(), tag=LINUX), add_path=["build/lib"])
    assert component["purl"] == "pkg:conda/core@4.5?build=h12_0&channel=forge&subdir=linux-64"
    assert (component["version"], component["licenses"]) == ("4.5", [{"license": {"name": "MIT"}}])
    assert (licences, notes) == ({"core/LICENSE": b"terms"}, ())


def test_vcpkg(project):
    installed = {
        "x64-windows/bin/core.dll": core(),
        "x64-windows/share/core-lib/copyright": "terms",
        "vcpkg/info/core-lib_2024_05_x64-windows.list": "x64-windows/\r\nx64-windows/bin/core.dll\r\n",
        "vcpkg/status": "Package: core-lib\nVersion: 2024_05\nPort-Version: 3\nArchitecture: x64-windows\n",
    }
    write(project.build, installed)
    component, licences, _ = papers(project, project.wheel(app()), add_path=["build/x64-windows/bin"])
    assert component["purl"] == "pkg:vcpkg/core-lib@2024_05?port_version=3&triplet=x64-windows"
    assert licences == {"core-lib/copyright": b"terms"}


def test_homebrew(project, linux):
    name, keg = "@rpath/libcore.3.dylib", project.build / "Cellar/core@3/3.4.1_2"
    write(keg, {"lib/libcore.3.dylib": macho(name, ("core",)), "LICENSE.txt": "terms", "README": ""})
    write(keg, {".brew/core@3.rb": 'class Core < Formula\n  license "Apache-2.0"\nend\n'})
    (project.build / "libcore.3.dylib").symlink_to(keg / "lib/libcore.3.dylib")
    wheel = project.wheel({"app/_ext.abi3.so": macho("_ext.abi3.so", (), {name: ["core"]})}, tag=MAC)
    component, licences, _ = papers(project, wheel)
    assert (component["purl"], licences) == ("pkg:brew/core%403@3.4.1", {"core@3/LICENSE.txt": b"terms"})
    assert component["licenses"] == [{"license": {"name": "Apache-2.0"}}]


def test_dpkg(project, linux):
    notice = Path("/usr/share/doc/libbz2-1.0/copyright")
    if not (shutil.which("dpkg-query") and notice.exists()):
        pytest.skip("this is not Debian or Ubuntu, with its documents")
    version = subprocess.check_output(["dpkg-query", "-W", "-f", "${Version}", "libbz2-1.0:amd64"], text=True)
    wheel = project.wheel(package({"libbz2.so.1.0": ["BZ2_bzlibVersion"]}), tag="cp39-abi3-linux_x86_64")
    component, licences, _ = papers(project, wheel)
    assert (component["name"], component["version"]) == ("libbz2-1.0", version)
    assert component["purl"].startswith("pkg:deb/") and "arch=amd64" in component["purl"]
    assert licences["libbz2-1.0/copyright"] == notice.read_bytes()


def test_rpm(tmp_path, monkeypatch, linux):
    if not shutil.which("rpmbuild"):
        pytest.skip("rpm is not installed")
    monkeypatch.setenv("HOME", str(tmp_path))
    top = tmp_path / "top"
    spec = f"""Name: core\nEpoch: 2\nVersion: 4.5\nRelease: 6.el9\nSummary: s\nLicense: MIT\nBuildArch: noarch
%description\n%install\nmkdir -p %{{buildroot}}{top}\ncd %{{buildroot}}{top}\ntouch {CORE} TERMS NEWS
%files\n{top}/{CORE}\n%license {top}/TERMS\n%doc {top}/NEWS\n"""
    write(tmp_path, {".rpmmacros": f"%_dbpath {tmp_path}/db\n", "core.spec": spec})
    write(top, dict.fromkeys((CORE, "TERMS", "NEWS"), ""))
    subprocess.run(["rpmbuild", "-bb", "core.spec"], check=True, capture_output=True)
    subprocess.run(["rpm", "-i", "--justdb", "--nodeps", *tmp_path.glob("rpmbuild/RPMS/*/*.rpm")], check=True)
    ((path, found),) = rpm_packages([top / CORE, tmp_path / "core.spec"])
    assert (path, found.name, found.version, found.licence) == (top / CORE, "core", "4.5-6.el9", "MIT")
    assert (found.qualifiers, found.texts) == ({"arch": "noarch", "epoch": "2"}, (top / "TERMS",))


def test_apk(tmp_path, linux):
    records = (
        f"P:other\nV:1-r0\nF:opt\nR:{CORE}\n\nP:libcore\nV:4.5-r1\nA:x86_64\nL:MIT\no:core\nF:usr/lib\nR:{CORE}\n\n"
    )
    write(tmp_path, {"lib/apk/db/installed": records, "usr/share/licenses/core/COPYING": "terms"})
    ((_, found),) = apk_packages([Path("/usr/lib", CORE)], tmp_path)
    assert (found.name, found.version, found.licence) == ("libcore", "4.5-r1", "MIT")
    assert [text.name for text in found.texts] == ["COPYING"]

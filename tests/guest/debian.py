"""Debian 12 roots and kernels for the guests, made on first use and cached outside the tree."""
import contextlib
import fcntl
import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

SUITE = "bookworm"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "profd-guests"

LIBRARIES = """libc6-dev libglib2.0-dev libjansson-dev libdw-dev libelf-dev libbpf-dev
    libdebuginfod-dev liblzma-dev libzstd-dev zlib1g-dev libsystemd-dev libseccomp-dev libcap-dev
    libsqlite3-dev libisal-dev libzydis-dev libiberty-dev libprotobuf-c-dev
    libcurl4-openssl-dev libncurses-dev libcmocka-dev libstdc++6""".split()
TOOLS = """base-files base-passwd busybox dash bash coreutils grep sed util-linux mount procps
    jq python3""".split()
WORKLOADS = "linux-perf sqlite3 xz-utils bzip2 lua5.4".split()
PACKAGES = {
    "amd64": LIBRARIES + TOOLS + "systemd dbus libnss-systemd libcap2-bin socat".split(),
    "arm64": LIBRARIES + TOOLS + WORKLOADS + ["nodejs"],
    "armhf": LIBRARIES + TOOLS + WORKLOADS,
}
KERNELS = {"amd64": "linux-image-amd64", "arm64": "linux-image-arm64", "armhf": "linux-image-armmp"}
MODULES = "virtio_pci virtio_blk virtio_console 9pnet_virtio 9p crc32c_generic ext4 overlay".split()


def run(*command: object, **options) -> str:
    """Runs a host tool, and fails with its own words."""
    done = subprocess.run([str(word) for word in command], text=True, capture_output=True,
                          **options)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout[-4000:]}{done.stderr[-4000:]}")
    return done.stdout


@contextlib.contextmanager
def locked(directory: Path) -> Iterator[None]:
    directory.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{directory}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, key: list[str], make: Callable[[Path], None]) -> Path:
    """Returns the directory that `make` filled for this key. Nobody sees it half made."""
    digest = hashlib.sha256(" ".join([SUITE, *sorted(key)]).encode()).hexdigest()[:12]
    directory = CACHE / f"{name}-{digest}"
    with locked(directory):
        if not directory.exists():
            draft = directory.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            make(draft)
            draft.rename(directory)
    return directory


def extract(arch: str, packages: list[str], tree: Path) -> None:
    """Unpacks packages from the host's mirror, or from mmdebstrap's if the host has none."""
    mirrors = run("apt-get", "indextargets", "--format", "$(REPO_URI)", f"Codename: {SUITE}",
                  "Origin: Debian").split()
    sources = [f"deb {mirror} {SUITE} main" for mirror in mirrors[:1]]
    mode = "root" if os.geteuid() == 0 else "chrootless"
    run("mmdebstrap", "--variant=extract", f"--mode={mode}", f"--arch={arch}", "--skip=check/qemu",
        f"--include={','.join(packages)}", SUITE, tree, *sources)


def finish_tree(tree: Path) -> None:
    """Stands in for the packages' scripts, and keeps links inside the tree for the linker."""
    for name in ("doc", "man", "locale", "info"):
        shutil.rmtree(tree / "usr/share" / name, ignore_errors=True)
    for name in ("passwd", "group"):
        shutil.copy(tree / f"usr/share/base-passwd/{name}.master", tree / "etc" / name)
    for link in tree.rglob("*.so*"):
        if link.is_symlink() and (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(os.path.relpath(tree / target.relative_to("/"), link.parent))


def root(arch: str) -> Path:
    """Returns a directory with `tree`, the root's files, and `disk`, an ext4 image of them."""
    def make(directory: Path) -> None:
        extract(arch, PACKAGES[arch], directory / "tree")
        finish_tree(directory / "tree")
        run("/sbin/mke2fs", "-q", "-t", "ext4", "-O", "^metadata_csum,^has_journal", "-d",
            directory / "tree", directory / "disk", "3G")

    return cached(f"root-{arch}", PACKAGES[arch], make)


def sysroot(arch: str) -> Path:
    return root(arch) / "tree"


def in_load_order(names: list[str], files: dict[str, Path]) -> list[Path]:
    """Modules after those that they need. One that has no file is built in."""
    order: list[Path] = []
    for module in filter(None, (files.get(name.replace("-", "_")) for name in names)):
        needs = re.findall(rb"depends=([\w,-]*)\0", module.read_bytes())[0].decode().split(",")
        order += [*in_load_order(needs, files), module]
    return list(dict.fromkeys(order))


def kernel(arch: str) -> Path:
    """Returns a directory with `vmlinuz`, and `initramfs`: busybox and numbered modules."""
    def make(directory: Path) -> None:
        tree, initramfs = directory / "tree", directory / "initramfs"
        extract(arch, [KERNELS[arch], "busybox-static"], tree)
        next(tree.glob("boot/vmlinuz-*")).rename(directory / "vmlinuz")
        initramfs.mkdir()
        (tree / "bin/busybox").rename(initramfs / "busybox")
        files = {path.stem.replace("-", "_"): path for path in tree.glob("lib/modules/**/*.ko")}
        for number, module in enumerate(in_load_order(MODULES, files)):
            module.rename(initramfs / f"{number:02}-{module.name}")
        shutil.rmtree(tree)

    return cached(f"kernel-{arch}", [KERNELS[arch], *MODULES], make)


if __name__ == "__main__":
    # CI makes them ahead of the tests that need them.
    for architecture in PACKAGES:
        root(architecture)
        kernel(architecture)

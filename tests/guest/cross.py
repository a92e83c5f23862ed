"""Builds profd, and the programs that it profiles, for a guest."""
import os
import platform
import shutil
from pathlib import Path

import paths
from guest import debian

TRIPLETS = {"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu",
            "armhf": "arm-linux-gnueabihf"}


def make(directory: Path, *arguments: str) -> None:
    # A calling make's job server is closed by now, and its variables are not for this build.
    environment = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
    debian.run("make", "-s", f"-j{os.cpu_count()}", "-C", directory, *arguments, env=environment)


def configure(arch: str, directory: Path) -> None:
    triplet, sysroot = TRIPLETS[arch], debian.sysroot(arch)
    launcher = "ccache " if shutil.which("ccache") else ""
    directory.mkdir(exist_ok=True)
    debian.run(os.path.relpath(paths.SOURCE / "configure", directory), f"--host={triplet}",
               "--enable-strict", f"CC={launcher}{triplet}-gcc --sysroot={sysroot}", "CFLAGS=-O2",
               "PKG_CONFIG=pkg-config", f"PKG_CONFIG_SYSROOT_DIR={sysroot}",
               f"PKG_CONFIG_LIBDIR={sysroot}/usr/lib/{triplet}/pkgconfig:"
               f"{sysroot}/usr/share/pkgconfig", cwd=directory,
               env=os.environ | {"PKG_CONFIG_SYSROOT_DIR": str(sysroot)})


def install(arch: str, destination: Path) -> None:
    """Runs `make install` into `destination`: the build under test, or a cross build inside it."""
    if TRIPLETS[arch].startswith(platform.machine()):
        make(paths.BUILD, "install", f"DESTDIR={destination}")
        return
    directory = paths.BUILD / "cross" / debian.root(arch).name
    with debian.locked(directory):
        if not (directory / "Makefile").exists():
            configure(arch, directory)
        make(directory, "install", f"DESTDIR={destination}")


def compile_program(arch: str, source: Path, output: Path, *flags: str,
                    compiler: str = "gcc") -> Path:
    """Compiles with gcc, g++, clang or clang++. Flags follow the source, so -lm works."""
    triplet = TRIPLETS[arch]
    clang = compiler.startswith("clang")
    command = [compiler, f"--target={triplet}"] if clang else [f"{triplet}-{compiler}"]
    debian.run(*command, "-o", output, source, *flags)
    return output

"""Builds and takes apart the binaries that the tests of names look at."""
import re
import subprocess

from paths import PROGRAMS

NAMES = PROGRAMS / "names"


def tool(*command, **options):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                            **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def build(output, source, *flags, compiler="gcc"):
    output.parent.mkdir(parents=True, exist_ok=True)
    tool(compiler, "-O2", "-Wl,--build-id", "-o", output, NAMES / source, *flags)
    return output


def build_id(binary):
    return re.search(r"Build ID: (\w+)", tool("readelf", "-n", binary))[1]


def build_id_path(root, binary):
    digits = build_id(binary)
    return root / "usr/lib/debug/.build-id" / digits[:2] / f"{digits[2:]}.debug"


def split(binary, debug_file, *flags, link=False, prefix=""):
    """Moves symbols and debug information into a file of their own."""
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    tool(f"{prefix}objcopy", "--only-keep-debug", *flags, binary, debug_file)
    tool(f"{prefix}objcopy", "--strip-all", *([f"--add-gnu-debuglink={debug_file}"] * link), binary)
    return debug_file


def symbols(binary):
    """The range of addresses of each symbol."""
    found = {}
    for line in tool("readelf", "-sW", binary).splitlines():
        if match := re.match(r"\s*\d+: (\w+)\s+(\d+) (\w+) .* (\S+)$", line):
            start = int(match[1], 16)
            found[match[4]] = range(start, start + int(match[2]))
    return found


def line_of(source, comment):
    lines = (NAMES / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if comment in line)

"""Known addresses in real binaries get exactly the right names."""
import lzma
import os
import random
import re
import shutil
from pathlib import Path

import pytest

import harness
from elf_tools import NAMES, build, build_id_path, line_of, split, symbols, tool
from paths import BUILD

SOURCE = str(NAMES / "inlining.c")
AT_MARKER = [("outer", SOURCE, line_of("inlining.c", "the call of middle")),
             ("middle", SOURCE, line_of("inlining.c", "the call of inner")),
             ("inner", SOURCE, line_of("inlining.c", "the marker"))]


def look_up(binary, addresses, root="", child_memory=0):
    """For each address, its (function, file, line) from the outermost on."""
    result = harness.run([BUILD / "tests/unit/name_addresses", binary, root, child_memory],
                         input="".join(f"{address:x}\n" for address in addresses))
    rows = [line.split("\t")[1:] for line in result.stdout.split("\n")[:-1]]
    return [list(zip(row[::3], row[1::3], map(int, row[2::3]))) for row in rows]


def functions(binary, address, root=""):
    return [frame[0] for frame in look_up(binary, [address], root)[0]]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return build(tmp_path_factory.mktemp("original") / "app", "inlining.c", "-g")


@pytest.fixture(scope="module")
def marker(original):
    return symbols(original)["marker"].start


@pytest.fixture(scope="module")
def nameless(original):
    return [f"app+{symbols(original)['outer'].start:#x}"]


@pytest.fixture
def app(original, tmp_path):
    return Path(shutil.copy(original, tmp_path))


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-gdwarf-4"), ("gcc", "-gdwarf-5"), ("clang", "-gdwarf-4"), ("clang", "-gdwarf-5"),
    ("gcc", "-g -gdwarf64"), ("gcc", "-g -flto"), ("gcc", "-g -no-pie"), ("clang", "-g1"),
    ("gcc", "-g -ffunction-sections -Wl,--gc-sections"),
    ("clang", "-g -ffunction-sections -Wl,--gc-sections"),
    ("arm-linux-gnueabihf-gcc", "-g"), ("aarch64-linux-gnu-gcc", "-g"),
])
def test_inlined_calls_and_lines(tmp_path, compiler, flags):
    binary = build(tmp_path / "app", "inlining.c", *flags.split(), compiler=compiler)
    assert look_up(binary, [symbols(binary)["marker"].start]) == [AT_MARKER]


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_sections(app, marker, method):
    tool("objcopy", f"--compress-debug-sections={method}", app)
    assert re.search(r"\.zdebug_info|\.debug_info .* C ", tool("readelf", "-SW", app))
    assert look_up(app, [marker]) == [AT_MARKER]


def test_split_dwarf_gives_lines_alone(tmp_path):
    binary = build(tmp_path / "app", "inlining.c", "-g", "-gsplit-dwarf")
    assert look_up(binary, [symbols(binary)["marker"].start]) == [[("outer", *AT_MARKER[-1][1:])]]


def test_debug_file_by_build_id(app, marker, tmp_path):
    split(app, build_id_path(tmp_path, app), "--compress-debug-sections")
    assert look_up(app, [marker], tmp_path) == [AT_MARKER]


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("place", ["{}", "{}/.debug", "/usr/lib/debug{}"])
def test_debug_file_by_link(tmp_path, place, build_id):
    binary = build(tmp_path / "app", "inlining.c", "-g", f"-Wl,--build-id={build_id}")
    address = symbols(binary)["marker"].start
    root = tmp_path / "root"
    split(binary, Path(f"{root}{place.format(tmp_path)}/app.debug"), link=True)
    assert look_up(binary, [address], root) == [AT_MARKER]


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_debug_file_of_another_build_is_not_taken(tmp_path, build_id):
    flags = "-g", f"-Wl,--build-id={build_id}"
    binary = build(tmp_path / "app", "inlining.c", *flags)
    table = symbols(binary)
    debug_file = split(binary, tmp_path / "app.debug", link=True)
    split(build(tmp_path / "other", "inlining.c", "-DOUTER=impostor", *flags), debug_file)
    assert functions(binary, table["marker"].start) == [f"app+{table['outer'].start:#x}"]


def test_stripped_namesake_does_not_hide_the_debug_file(app, marker, tmp_path):
    split(app, tmp_path / ".debug" / "app.debug", link=True)
    shutil.copy(app, tmp_path / "app.debug")
    assert look_up(app, [marker]) == [AT_MARKER]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_debug_file_of_another_user_is_not_trusted(app, marker, nameless, tmp_path):
    os.chown(split(app, build_id_path(tmp_path, app)), 4242, 4242)
    assert functions(app, marker, tmp_path) == nameless


def test_mini_debug_info(app, marker, tmp_path):
    table = split(app, tmp_path / "mini", "--strip-all", "--keep-symbol=outer")
    table.write_bytes(lzma.compress(table.read_bytes()))
    tool("objcopy", f"--add-section=.gnu_debugdata={table}", app)
    assert functions(app, marker) == ["outer"]


@pytest.mark.parametrize("link", ["{directory}/common.debug", "common.debug"])
def test_dwz(app, marker, tmp_path, link):
    common = tmp_path / "common.debug"
    tool("dwz", "-m", common, "-M", link.format(directory=tmp_path), app,
         shutil.copy(app, tmp_path / "twin"))
    assert b"middle" in common.read_bytes() and b"middle" not in app.read_bytes()
    assert look_up(app, [marker]) == [AT_MARKER]
    common.unlink()
    assert functions(app, marker) == ["outer"]


@pytest.mark.plain
def test_child_that_reaches_its_cap_costs_only_inlining_and_lines(original, marker):
    assert look_up(original, [marker], child_memory=4096) == [[("outer", "", 0)]]


def test_debian_libc_agrees_with_addr2line():
    libc = Path(tool("gcc", "-print-file-name=libc.so.6").strip()).resolve()
    debug_file = build_id_path(Path("/"), libc)
    if not debug_file.exists():
        pytest.skip("libc6-dbg is not installed")
    table = symbols(debug_file)
    known = {"__libc_malloc": "malloc", "__libc_free": "free", "_IO_puts": "puts",
             "__libc_start_main_impl": "__libc_start_main", "_int_malloc": "_int_malloc",
             "__GI___libc_write": "write"}
    addresses = [address for symbol in known for address in table[symbol][::16]]
    found = look_up(libc, addresses)
    assert [frames[0][0] for frames in found] == [known[s] for s in known for _ in table[s][::16]]
    expected = tool("addr2line", "-e", debug_file, *map(hex, addresses))
    assert [frames[-1][2] for frames in found] == list(map(int, re.findall(r":(\d+)", expected)))


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cxx(tmp_path, compiler):
    binary = build(tmp_path / "app", "templates.cc", "-g", compiler=compiler)
    table = symbols(binary)
    assert functions(binary, table["in_operator"].start) == ["shop::Basket::operator<"]
    closure = "{lambda#1}" if compiler == "g++" else "$_0"
    assert functions(binary, table["in_local_method"].start) == [
        f"main::{closure}::operator()", "shop::(anonymous namespace)::Till::add"]


@pytest.mark.plain
@pytest.mark.parametrize("mangling", ["legacy", "v0"])
def test_rust(tmp_path, mangling):
    binary = tmp_path / "app"
    flags = ["-Csymbol-mangling-version=v0"] if mangling == "v0" else []
    tool("rustc", "-g", "-O", *flags, "-o", binary, NAMES / "generics.rs")
    assert functions(binary, symbols(binary)["marker"].start) == [
        "<generics::Queue as generics::Work>::work", "generics::step"]


@pytest.mark.plain
def test_go(tmp_path):
    binary = tmp_path / "app"
    environment = {**os.environ, "GOCACHE": str(BUILD / "go-cache"), "GOPATH": str(tmp_path)}
    tool("go", "build", "-o", binary, NAMES / "methods.go", env=environment)
    code = symbols(binary)["main.(*queue).work"]
    assert {tuple(name for name, *_ in frames) for frames in look_up(binary, code)} == {
        ("main.(*queue).work",), ("main.(*queue).work", "main.step")}
    tool("strip", binary)
    assert look_up(binary, [code[-1]]) == [
        [("main.(*queue).work", str(NAMES / "methods.go"), line_of("methods.go", "q.total") + 1)]]


def build_library(tmp_path, *flags, compiler="gcc"):
    versions = tmp_path / "versions"
    versions.write_text("OLD {}; NEW {};")
    return build(tmp_path / "lib.so", "symbols.c", "-shared", "-fPIC", "-fno-toplevel-reorder",
                 f"-Wl,--version-script={versions}", *flags, compiler=compiler)


@pytest.mark.parametrize("stripped", [False, True])
def test_aliases_and_versions(tmp_path, stripped):
    library = build_library(tmp_path)
    table = symbols(library)
    if stripped:
        tool("strip", library)
    assert functions(library, table["_copy"].start) == ["copy"]
    assert functions(library, table["versioned@@NEW"].start) == ["versioned"]


def test_nameless_function_is_one_frame_and_not_its_neighbour(tmp_path):
    library = build_library(tmp_path)
    table = symbols(library)
    assert table["before"].stop <= table["hidden"].start < table["before"].stop + 16
    tool("strip", library)
    assert {frames[0][0] for frames in look_up(library, table["hidden"])} == {
        f"lib.so+{table['hidden'].start:#x}"}
    assert functions(library, table["before"][-1]) == ["before"]
    assert functions(library, table["before"].stop)[0].startswith("lib.so+0x")


@pytest.mark.parametrize("prefix, flags", [
    ("", ""), ("", "-fcf-protection -Wl,-z,ibtplt"), ("", "-Wl,-z,now"), ("", "-fuse-ld=gold"),
    ("aarch64-linux-gnu-", ""), ("aarch64-linux-gnu-", "-Wl,-z,force-bti,-z,pac-plt"),
    ("arm-linux-gnueabihf-", ""), ("arm-linux-gnueabihf-", "-Wl,--long-plt"),
])
def test_plt_stubs(tmp_path, prefix, flags):
    library = build_library(tmp_path, *flags.split(), compiler=f"{prefix}gcc")
    code = tool(f"{prefix}objdump", "--disassemble=calls", library)
    targets = [int(a, 16) for a in re.findall(r"\t(?:call|blx?)\s+([0-9a-f]+) <", code)]
    for offset in 0, 4:
        assert [frames[0][0] for frames in look_up(library, [t + offset for t in targets])] == [
            "hidden", "puts@plt", "strlen@plt", "chosen@plt"]


@pytest.mark.parametrize("seed", range(4))
def test_damaged_binary_costs_only_its_names(app, marker, seed):
    if seed % 2:
        tool("objcopy", "--compress-debug-sections", app)
    intact = app.read_bytes()
    start = int(re.search(r"\.comment +\w+ +\w+ (\w+)", tool("readelf", "-SW", app))[1], 16)
    chance = random.Random(seed)
    for _ in range(15):
        damaged = bytearray(intact)
        for _ in range(chance.choice([1, 10, 100])):
            damaged[chance.randrange(start, len(damaged))] = chance.choice([0, 1, 127, 255])
        app.write_bytes(damaged)
        assert all(frames[0][0] for frames in look_up(app, range(marker - 400, marker + 40, 8)))

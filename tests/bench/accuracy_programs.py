"""The workloads of bench_accuracy.py: each takes about a second, and needs no network."""
import os
import shutil
import subprocess
from pathlib import Path

from paths import PROGRAMS, SOURCE

Command = list[str | Path]

TEMPLATES = """#include <map>
#include <regex>
int main(int, char **v) {
    std::map<std::string, int> m;
    return m[v[0]] + std::regex_match(v[0], std::regex(v[1]));
}
"""
JAVASCRIPT = """for (const end = Date.now() + 1000; Date.now() < end;) {
    const rows = Array.from({length: 2000}, (_, i) => ({id: i, name: `row ${i * 7919 % 2000}`}));
    JSON.parse(JSON.stringify(rows)).sort((a, b) => a.name < b.name ? -1 : 1)
        .map(row => row.name.replace(/\\\\d+/, digits => digits * 2)).join();
}"""
JAVA = """import java.util.*;
public class Work {
    public static void main(String[] arguments) {
        for (long end = System.nanoTime() + 700_000_000L; System.nanoTime() < end;) {
            Map<String, Integer> map = new TreeMap<>();
            for (int i = 0; i < 5000; i++) map.merge("key" + i * 7919 % 999, 1, Integer::sum);
        }
    }
}"""
SQL = """CREATE TABLE t AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)
SELECT i, hex(randomblob(8)) AS s FROM n LIMIT 600000; CREATE INDEX x ON t(s);
SELECT count(*) FROM t a JOIN t b USING (s);"""
MARIADB = """CREATE DATABASE d;
USE d;
CREATE TABLE t (i INT PRIMARY KEY, s CHAR(32), KEY(s));
INSERT INTO t SELECT seq, md5(seq) FROM seq_1_to_300000;
"""
PYTHON = """import argparse, ast, json
text = open(argparse.__file__).read()
for _ in range(25): json.loads(json.dumps(ast.unparse(ast.parse(text)).split()))"""
NUMPY = """import numpy
a = numpy.random.rand(700, 700)
for _ in range(4): numpy.linalg.svd(a @ a); numpy.fft.fft2(a)"""
PERL = r"for (1..6e6) { $h{$_ % 9999} .= $1 if /(\d)7/ } @s = sort values %h"
RUBY = """f = Fiber.new { loop { Fiber.yield (1..300).map(&:to_s).sort } }
20000.times { f.resume.group_by(&:size) }"""
PHP = "for ($i = 0; $i < 2e6; $i++) $a[$i % 999] = preg_replace('/[a-f]+/', '', md5($i));"
LUA = """for i = 1, 300 do
    local t = {}
    for j = 1, 5000 do t[j] = tostring(j * 7919 % 5000) end
    table.sort(t)
end"""
PARI = "default(realprecision, 300000);\nexp(Pi); factor(2^199 - 1); quit\n"


def written(path: Path, text: str) -> Path:
    path.write_text(text)
    return path


def compiled(work: Path, name: str, source: str, *flags: str) -> Path:
    subprocess.run(["gcc", "-O2", "-pthread", *flags, PROGRAMS / source, "-o", work / name],
                   check=True)
    return work / name


def compile_templates(work: Path) -> Command:
    return ["-S", "-o", "/dev/null", written(work / "templates.cc", TEMPLATES)]


def hard_cases(work: Path) -> dict[str, Command]:
    """Where other profilers break."""
    no_tables = "-fno-asynchronous-unwind-tables"
    deep = compiled(work, "deep", "deep_stacks.c")
    return {
        "clang++ compiling": ["clang++", "-O1", *compile_templates(work)],
        "`openssl speed rsa2048`": ["openssl", "speed", "-seconds", "1", "rsa2048"],
        "ffmpeg encoding with x264": ["ffmpeg", "-nostdin", "-f", "lavfi", "-i",
                                      "testsrc2=size=1280x720:duration=3", "-c:v", "libx264",
                                      "-f", "null", "-"],
        "node": ["node", written(work / "work.js", JAVASCRIPT)],
        "900 frames deep": [deep, "deep", "main", "300"],
        "under a 300 KB frame": [deep, "large_frame", "main", "300"],
        "under an unwritten 40 KB array": [deep, "unwritten_array", "main", "300"],
        "a handler on a `sigaltstack`": [deep, "alternate_stack", "main", "300"],
        "assembly with no CFI": [compiled(work, "assembly", "unwinding/assembly.c"), "300"],
        "`.debug_frame` only": [compiled(work, "debug_frame", "chain.c", no_tables, "-g"), "300"],
        "no tables at all": [compiled(work, "no_tables", "chain.c", no_tables), "300"],
    }


def sample_text(work: Path) -> Path:
    sources = b"".join(path.read_bytes() for path in sorted(SOURCE.glob("[a-z]*/*.[ch]")))
    path = work / "text"
    path.write_bytes(b"".join(sources.translate(bytes((i + shift) % 128 for i in range(256)))
                              for shift in range(1 + 6_000_000 // len(sources))))
    return path


def ordinary_programs(work: Path) -> dict[str, Command]:
    text = sample_text(work)
    go_sources = Path(os.path.realpath(shutil.which("gofmt") or "/")).parent.parent / "src"
    return {
        "g++": ["g++", *compile_templates(work)],
        "python3": ["/usr/bin/python3", "-c", PYTHON],
        "NumPy with OpenBLAS": ["/usr/bin/python3", "-c", NUMPY],
        "perl": ["perl", "-e", PERL],
        "ruby, with fibers": ["ruby", "-e", RUBY],
        "php, with PCRE's JIT": ["php", "-r", PHP],
        "lua": ["lua5.4", "-e", LUA],
        "sqlite3": ["sqlite3", ":memory:", SQL],
        "MariaDB": ["sh", "-c", 'exec mariadbd --no-defaults --bootstrap --skip-networking '
                    '--user="$(id -un)" --datadir="$PWD" <"$0"', written(work / "m.sql", MARIADB)],
        "xz": ["xz", "-T2", "-3", "-c", text],
        "zstd": ["zstd", "-q", "-15", "-c", text],
        "bzip2": ["bzip2", "-c", text, text],
        "PARI/GP with GMP": ["gp", "-q", "-s", "200M", written(work / "work.gp", PARI)],
        "ripgrep (Rust)": ["rg", "-c", r"\w+_\d+\b", "/usr/include"],
        "gofmt (Go)": ["gofmt", "-l", go_sources / "net", go_sources / "runtime"],
        "Java, with frame pointers": ["java", "-XX:+PreserveFramePointer",
                                      written(work / "Work.java", JAVA)],
    }

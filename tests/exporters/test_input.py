"""Reading, merging and filtering files."""
import gzip
import json
import random

import pytest

from exporters import export, profctl
from paths import TESTS
from synthetic import random_stacks, write_folded, write_saved

CLEAN = "app;main;operator new(unsigned long) 3\napp;[incomplete:no-rule];read;vfs_read_[k] 2\n"
STACKS = {"app;main;operator new(unsigned long)": 3,
          "app;[incomplete:no-rule];read;vfs_read_[k]": 2}


@pytest.mark.parametrize("text", [
    CLEAN,
    CLEAN.replace("\n", "\r\n"),
    CLEAN.replace("\n", "\r"),
    CLEAN.rstrip(),
    "\ufeff" + CLEAN,
    "".join("\ufeff" + line for line in CLEAN.splitlines(keepends=True)),
    "\n \n" + CLEAN.replace("\n", " \t\n\n"),
    "# made by hand\n" + CLEAN.replace(" 3", "\t3.0").replace(" 2", "   0.2e1"),
    CLEAN.replace(";", "; "),
    CLEAN.replace(" 3", "; 3"),
    CLEAN.replace(" 3", " 1.5") + "app;main;operator new(unsigned long) 1.5\napp;idle 0\n",
])
def test_folded_as_people_save_it(text, tmp_path):
    (tmp_path / "in").write_bytes(text.encode())
    assert export(tmp_path / "in") == STACKS


@pytest.mark.parametrize("line, hint", [
    (b"app;main", "main"), (b"app;main -1", "-1"), (b"app;main nan", "nan"),
    (b"app;main 1e999", "1e999"), (b"app;main 1,5", "without commas"), (b"7", "7"),
    (b"app;\0 1", "NUL"), (b"a" * (17 << 20), "limit"),
], ids=range(8))
def test_bad_line_is_named_and_the_output_kept(line, hint, tmp_path):
    (tmp_path / "in").write_bytes(b"a;b 1\r\n\r\n" + line + b"\r\n")
    (tmp_path / "out.svg").write_text("old")
    message = profctl("export", "in", "-o", "out.svg", code=1, cwd=tmp_path).stderr
    assert "in: line 3: " in message and hint in message
    assert {path.name for path in tmp_path.iterdir()} == {"in", "out.svg"}
    assert (tmp_path / "out.svg").read_text() == "old"


@pytest.mark.parametrize("contents, hint", [
    (CLEAN.encode("utf-16"), "UTF-16"),
    (gzip.compress(CLEAN.encode()), "gzip"),
    (b"a;b 1 2\na;c 3 4\na;d 5 6\n", "two counts"),
    (b'{"traceEvents": []}', "not a profd profile"),
    (b'{"format": "profd", "version": 2}', "version 2"),
    (b'{"format": "profd",\n"version": 1, "tab', "line 2"),
    (b'{"format": "profd", "version": 1, "kind": "cpu"}', '"tables"'),
], ids=range(7))
def test_other_files_are_recognised(contents, hint, tmp_path):
    (tmp_path / "in").write_bytes(contents)
    assert hint in profctl("export", tmp_path / "in", code=1).stderr


def test_stack_that_starts_like_json():
    assert export("-", input="{main};run 2\n") == {"{main};run": 2}


def test_random_stacks_survive_every_form(tmp_path):
    stacks = random_stacks(2000)
    lines = write_folded(tmp_path / "sorted", stacks).read_text().splitlines()
    random.Random(1).shuffle(lines)
    assert export(tmp_path / "sorted") == stacks
    profctl("export", "-", "-o", tmp_path / "p.json", input="\r\n".join(lines))
    assert export(tmp_path / "p.json") == stacks


@pytest.mark.parametrize("format", ["folded", "json", "svg", "html", "text", "pprof"])
@pytest.mark.parametrize("text", ["", "app" + ";f" * 30_000 + " 1\n"], ids=["empty", "deep"])
def test_extreme_profiles(format, text, tmp_path):
    profctl("export", "-", "--format", format, "-o", tmp_path / "out", input=text)
    assert (tmp_path / "out").stat().st_size > 0 or (format, text) == ("folded", "")


def test_format_version_1_opens_whole(tmp_path):
    """Every later release must pass this with the file unchanged."""
    saved = TESTS / "exporters" / "version1.json"
    assert export(saved) == {"web;main;parse_[i];read;vfs_read_[k]": 7,
                             "db;[incomplete:stack-cut];query_[j]": 4}
    again = json.loads(profctl("export", saved, "--format", "json").stdout)
    assert again == json.loads(saved.read_text())


def test_merging_weights_hosts_by_their_rates(tmp_path):
    fast = write_saved(tmp_path / "a.json", [{"web;f": 100}], period_ns=1_000_000, host="a")
    slow = write_saved(tmp_path / "b.json", [{"web;f": 10, "web;g": 5}], 10_000_000, host="b")
    assert export(fast, slow) == {"web;f": 200, "web;g": 50}
    text = profctl("export", fast, slow, "--format", "text").stdout
    assert "on a, b" in text and "115 samples" in text and "0.25 cores" in text


def test_kinds_stay_apart(tmp_path):
    cpu = write_saved(tmp_path / "cpu.json", [{"web;f": 1}])
    waits = tmp_path / "waits.folded"
    waits.write_text("web;read;schedule_[k];[sleeping] 2500000\n")
    assert "--kind" in profctl("export", cpu, waits, code=1).stderr
    assert export(cpu, waits, "--kind", "cpu") == {"web;f": 1}
    text = profctl("export", cpu, waits, "--kind", "off-cpu", "--format", "text").stdout
    assert text.splitlines()[-1].split() == ["100.0%", "100.0%", "2.50", "s", "read"]
    assert "kind present: cpu" in profctl("export", cpu, "--kind", "wall", code=5).stderr


def test_filters_and_threads(tmp_path):
    saved = write_saved(tmp_path / "p.json", [{"web;f": 1, "db;g": 2}])
    assert export(saved, "--unit", "web") == {"web;f": 1}
    assert export(saved, "--pid", 8) == {"db;g": 2}
    assert export(saved, "--comm", "w*", "--threads") == {"web/worker;f": 1}
    message = profctl("export", saved, "--unit", "nginx", code=5).stderr
    assert "db.service, web.service" in message


def test_lines_captured_from_the_socket():
    def window(seq, period_ns):
        return {"type": "window", "kind": "cpu", "start_ms": seq * 1000, "period_ns": period_ns,
                "end_ms": seq * 1000 + 1000,
                "stacks": [{"stack": "web;f", "count": 3, "pid": 7, "unit": "web.service"},
                           {"stack": "db;g", "count": 1, "pid": 8}]}
    lines = [window(1, 100), {"type": "missed", "windows": 1}, window(3, 200), {"type": "done"}]
    assert export("-", "--unit", "web", input="\n".join(map(json.dumps, lines))) == {"web;f": 9}

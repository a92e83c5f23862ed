"""What other tools make of each format."""
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from exporters import HOSTILE, HOSTILE_SHOWN, export, profctl
from synthetic import BUILD_ID, FLAMEGRAPH_PL, write_saved

SVG = "{http://www.w3.org/2000/svg}"
STACKS = {"web;main;serve;parse_[i]": 500, "web;main;serve;parse_[i];read;vfs_read_[k]": 250,
          "web;main;step 2": 50, "db;[incomplete:stack-cut];query_[j]": 200}


@pytest.fixture
def saved(tmp_path):
    return write_saved(tmp_path / "p.json", [STACKS], lost=3, host="web1", event="cpu-clock")


def svg_frames(text):
    """Each frame's rectangle, by its tooltip."""
    groups = ElementTree.fromstring(text).iter(SVG + "g")
    return {group.find(SVG + "title").text: group.find(SVG + "rect").attrib
            for group in groups if group.find(SVG + "title") is not None}


def test_svg_geometry_and_colours(saved):
    text = profctl("export", saved, "--format", "svg").stdout
    frames = svg_frames(text)
    serve, read = frames["serve (750 samples, 75.00%)"], frames["read (250 samples, 25.00%)"]
    root = frames["all (1,000 samples, 100.00%)"]
    assert float(serve["width"]) == pytest.approx(0.75 * float(root["width"]), abs=1)
    assert float(read["width"]) == pytest.approx(0.25 * float(root["width"]), abs=1)
    assert (read["x"], int(serve["y"]) - int(read["y"])) == (serve["x"], 32)
    assert len({frame["fill"] for frame in frames.values()}) >= 6
    assert "<script" not in text
    for fact in "web1", "1,000 Hz", "2023-11-14 22:13:20", "20.0% incomplete", "3 lost":
        assert fact in text


def test_svg_leaves_out_what_cannot_be_seen():
    text = profctl("export", "-", "--format", "svg", input="a;big 100000\na;tiny;x 1\n").stdout
    assert [title.split()[0] for title in svg_frames(text)] == ["all", "a", "big"]


def test_waits_are_shown_as_time(tmp_path):
    saved = write_saved(tmp_path / "p.json", [{"web;read;[sleeping]": 1_500_000, "web;f": 500}],
                        period_ns=1000, kind="wall")
    frames = svg_frames(profctl("export", saved, "--format", "svg").stdout)
    assert {"read (1.50 s, 99.97%)", "all (1.50 s, 100.00%)"} <= set(frames)
    assert "[sleeping] 1.50 s" in profctl("export", saved, "--format", "text").stdout


def test_names_stay_text(tmp_path):
    saved = write_saved(tmp_path / "p.json", [{"web;NAME": 1}], target=HOSTILE)
    saved.write_text(saved.read_text().replace("NAME", HOSTILE.encode("unicode_escape").decode()
                                               .replace("\\x", "\\u00").replace('"', '\\"')))
    assert export(saved) == {f"web;{HOSTILE_SHOWN}": 1}
    frames = svg_frames(profctl("export", saved, "--format", "svg").stdout)
    assert f"{HOSTILE_SHOWN} (1 sample, 100.00%)" in frames
    for text in (profctl("export", saved, "--format", "text").stdout,
                 profctl("export", saved, "--comm", HOSTILE, code=5).stderr):
        assert "</script>" in text and not re.search("[\x1b\x07\x9b\u202e]", text)


def test_summary_counts_recursion_once():
    stacks = "app;main;walk;walk;walk 6\napp;main;walk_[i] 2\napp;main;walk;leaf 2\n"
    rows = profctl("export", "-", "--format", "text", input=stacks).stdout.splitlines()[-2:]
    assert [row.split() for row in rows] == [["80.0%", "100.0%", "8", "walk"],
                                             ["20.0%", "20.0%", "2", "leaf"]]


@pytest.mark.skipif(not FLAMEGRAPH_PL, reason="needs flamegraph.pl (libdevel-nytprof-perl)")
def test_flamegraph_pl_reads_folded_output(saved):
    result = subprocess.run(["perl", FLAMEGRAPH_PL], input=profctl("export", saved).stdout,
                            capture_output=True, text=True, check=True)
    assert result.stderr == ""
    for title in "all (1,000 samples", "serve (750 samples", "step_2 (50 samples":
        assert f"<title>{title}" in result.stdout


def pprof(source, *arguments):
    if not shutil.which("go"):
        pytest.skip("needs go tool pprof (golang-go)")
    encoded = source.with_suffix(".pb.gz")
    profctl("export", source, "-o", encoded)
    result = subprocess.run(["go", "tool", "pprof", *arguments, encoded], capture_output=True,
                            text=True, check=True, cwd=source.parent)
    return " ".join(result.stdout.split())


def test_pprof_has_mappings_lines_inlining_and_labels(saved):
    raw = pprof(saved, "-raw")
    assert "samples/count cpu/nanoseconds" in raw and "Period: 1000000" in raw
    assert f"/opt/app {BUILD_ID} [FN][FL][LN][IN]" in raw
    assert re.search(r"M=1 parse parse.c:5\S* s=0\S* serve serve.c:5", raw)
    assert "3 lost" in raw
    traces = pprof(saved, "-traces")
    assert "250ms vfs_read read parse (inline) serve main" in traces
    assert "200ms query [incomplete:stack-cut]" in traces
    assert "200ms 20.00%" in pprof(saved, "-top", "-tagfocus=unit=db.service").replace(", ", " ")


def test_pprof_of_waits_and_of_folded_text(tmp_path):
    waits = write_saved(tmp_path / "w.json", [{"web;read;[sleeping]": 1_500_000}], 1000,
                        kind="off-cpu")
    traces = pprof(waits, "-traces")
    assert "Type: off_cpu" in traces and "1.50s [sleeping] read" in traces
    (tmp_path / "f.folded").write_text("main;f 3\n")
    assert "3 f main" in pprof(tmp_path / "f.folded", "-traces")

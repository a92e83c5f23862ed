"""The HTML flame graph, in Chromium."""
import shutil

import pytest

from exporters import HOSTILE_SHOWN, profctl
from synthetic import write_saved

pytest.importorskip("selenium", reason="needs python3-selenium")
from selenium.webdriver import ActionChains, Keys  # noqa: E402
from selenium.webdriver.common.by import By  # noqa: E402
from selenium.webdriver.support.select import Select  # noqa: E402

from browser import start_browser  # noqa: E402

pytestmark = [
    pytest.mark.plain,
    pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs chromium-driver"),
]

WINDOWS = [
    {"web;main;serve;parse_[i]": 300, "web;main;serve;read;vfs_read_[k]": 100},
    {"web;main;walk;walk;read": 200, "db;[incomplete:stack-cut];query_[j]": 150},
    {"db;main;read": 200, f"db;main;{HOSTILE_SHOWN}": 50},
]


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, path, fragment=""):
        self.driver.get("about:blank")
        self.driver.get(path.as_uri() + fragment)

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return " ".join(self.find(selector).text.split())

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def rows(self):
        """What is laid out, as {name: percent of the width} for each row."""
        return [dict(row) for row in self.driver.execute_script("""
            return graph.rows.map(row => row.map(({box, width}) =>
                [data.names[box.frame], Math.round(width / graph.canvas.clientWidth * 100)]));""")]

    def locate(self, name):
        return self.driver.execute_script("""
            const {box, x} = graph.rows.flat().find(p => data.names[p.box.frame] === arguments[0]);
            return [Math.round(x) + 2, box.depth * ROW_HEIGHT + 2];""", name)

    def point(self, selector, x, y):
        actions, corner = ActionChains(self.driver, duration=0), self.find(selector).location
        actions.w3c_actions.pointer_action.move_to_location(corner["x"] + x, corner["y"] + y)
        return actions

    def hover(self, name):
        return self.point("#graph-canvas", *self.locate(name))

    def pixel(self, name):
        return tuple(self.driver.execute_script(
            "return [...graph.canvas.getContext('2d').getImageData(...arguments, 1, 1).data]",
            *self.locate(name)))

    def table(self):
        return self.driver.execute_script("""
            return [...byId('rows').rows].map(row => [...row.cells].map(c => c.textContent));""")


@pytest.fixture(scope="module")
def driver():
    with start_browser() as started:
        yield started


@pytest.fixture
def page(driver, tmp_path):
    saved = write_saved(tmp_path / "p.json", WINDOWS, lost=2, target="</title><b>", host="web1")
    profctl("export", saved, "-o", tmp_path / "p.html")
    opened = Page(driver)
    opened.open(tmp_path / "p.html")
    yield opened
    assert driver.get_log("browser") == []


def test_header_colours_and_names_as_text(page):
    assert page.driver.title == page.text("h1") == "CPU profile of </title><b> on web1"
    for fact in "1,000 samples at 1,000 Hz", "2023-11-14 22:13:20", "15.0% incomplete", "6 lost":
        assert fact in page.text("#facts")
    kinds = ["serve", "vfs_read", "parse", "query", "[incomplete:stack-cut]", "web"]
    assert len({page.pixel(name) for name in kinds}) == len(kinds)
    page.hover(HOSTILE_SHOWN).perform()
    assert page.text("#tooltip b") == HOSTILE_SHOWN
    page.press("3")
    assert HOSTILE_SHOWN in [row[2] for row in page.table()]
    assert page.driver.execute_script(
        "return document.images.length + performance.getEntriesByType('resource').length") == 0


def test_tooltip_zoom_and_back(page):
    assert page.rows()[1] == {"web": 60, "db": 40}
    page.hover("serve").perform()
    for fact in "Total 40.0% · 400 samples · 400 ms", "Self nothing", "serve.c:5", "/opt/app":
        assert fact in page.text("#tooltip")
    page.hover("serve").click().perform()
    assert page.rows()[3:5] == [{"serve": 100}, {"parse": 75, "read": 25}]
    page.driver.back()
    assert page.rows()[1] == {"web": 60, "db": 40}


def test_search_counts_a_stack_once(page):
    unmatched = page.pixel("walk")
    page.press("/", "^(walk|read)$")
    assert page.text("#matched").startswith("Matched 50.0% · 500 samples")
    assert page.pixel("walk") != unmatched
    page.press("(")
    assert page.text("#matched") == "Not a regular expression"


def test_callers_and_table(page):
    page.press("2")
    assert page.rows()[1] == {"read": 40, "parse": 30, "query": 15, "vfs_read": 10,
                              HOSTILE_SHOWN: 5}
    page.press("3")
    assert page.table()[0] == ["400 40.0%", "500 50.0%", "read", "read.c:4"]
    page.find("th:nth-child(2) button").click()
    assert page.table()[0][1:3] == ["850 85.0%", "main"]
    assert ["0 0.00%", "200 20.0%", "walk", "walk.c:4"] in page.table()
    page.find("#rows tr:nth-child(2)").click()
    assert page.rows()[:2] == [{"read": 100}, {"walk": 40, "main": 40, "serve": 20}]


def test_keyboard(page):
    page.press(Keys.DOWN, Keys.DOWN, Keys.RIGHT, Keys.DOWN)
    assert page.text("#status").startswith("main: 25.0%")
    page.press(Keys.ENTER)
    assert page.rows()[3] == {"read": 80, HOSTILE_SHOWN: 20}
    page.press("f")
    assert page.rows()[1] == {"serve": 47, "walk": 24, "read": 24, HOSTILE_SHOWN: 6}
    page.press(Keys.ESCAPE, "/", "query", Keys.ENTER)
    assert page.text("#status").startswith("query: 15.0%")


def test_timeline_filter_and_theme_are_in_the_url(page, tmp_path):
    width = page.find("#timeline-canvas").size["width"]
    page.point("#timeline-canvas", width // 2, 20).click_and_hold() \
        .move_by_offset(width // 3, 0).release().perform()
    assert page.rows()[1] == {"db": 67, "web": 33}
    Select(page.find("#task")).select_by_value("unit:db.service")
    page.hover("main").click().perform()
    light = page.find("body").value_of_css_property("background-color")
    page.press("d")
    rows, fragment = page.rows(), page.driver.current_url.partition("#")[2]
    assert rows[1:3] == [{"db": 100}, {"main": 100}]

    page.open(tmp_path / "p.html", "#" + fragment)
    assert page.rows() == rows
    assert page.find("body").value_of_css_property("background-color") != light
    page.open(tmp_path / "p.html", "#zoom=9.x&fn=-1&range=z&sort=q&view=v&width=after&order=n")
    assert page.rows()[1] == {"web": 60, "db": 40}


def test_waits_are_time(page, tmp_path):
    profctl("export", "-", "-o", tmp_path / "w.html",
            input="app;read;schedule_[k];[sleeping] 1500000\n")
    page.open(tmp_path / "w.html", "#view=table")
    assert page.table()[0] == ["1.50 s 100.0%", "1.50 s 100.0%", "read"]


def test_deep_and_empty_profiles(page, tmp_path):
    profctl("export", "-", "-o", tmp_path / "d.html", input="app" + ";f" * 20_000 + ";leaf 1\n")
    page.open(tmp_path / "d.html", "#q=leaf")
    page.press("n")
    assert page.text("#tooltip b") == "leaf" and page.find("#cursor").location["y"] < 800
    profctl("export", "-", "-o", tmp_path / "e.html", input="")
    page.open(tmp_path / "e.html")
    assert page.text("#empty") == "No samples."


def test_difference(page, tmp_path):
    before = write_saved(tmp_path / "a.json", [{"app;same": 500, "app;old": 500}])
    after = write_saved(tmp_path / "b.json", [{"app;same": 510, "app;young": 490}])
    profctl("diff", before, after, "-o", tmp_path / "d.html")
    page.open(tmp_path / "d.html")
    warmth = {name: page.pixel(name)[0] - page.pixel(name)[2] for name in page.rows()[2]}
    assert warmth["old"] < -50 and abs(warmth["same"]) < 15 and warmth["young"] > 50
    page.hover("old").perform()
    assert "0.500 → 0.000 cores, −0.500 (gone)" in page.text("#tooltip")
    Select(page.find("#width")).select_by_value("after")
    assert page.rows()[2] == {"same": 51, "young": 49}
    page.find("#views [value=table]").click()
    assert [row[2] for row in page.table()] == ["−0.500 (gone)", "+0.490 (new)", ""]

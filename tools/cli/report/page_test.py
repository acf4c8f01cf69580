"""The pages that `sluice report` writes, in Chromium. Run it with tools/cli/report/test.sh."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.common.by import By

SLUICE = os.environ["SLUICE"]
DATA = Path("common_runtime/trace/data")
MIB = 1 << 20
MARKUP = [
    "</script><script>document.title = 'ran'</script>",
    "<img src=x onerror=document.title='ran'>",
    "<!-- &amp; /*SCRIPT*/",
    '"DATA"',
]
# The number of colours on a canvas.
COUNT_COLOURS = """
    const {width, height} = arguments[0];
    const {data} = arguments[0].getContext("2d").getImageData(0, 0, width, height);
    return new Set(new Uint32Array(data.buffer)).size;"""

# For each of the map's rows, how many separate runs of pixels differ from its commonest colour.
RUNS_BY_ROW = """
    const {width, height} = arguments[0];
    const {data} = arguments[0].getContext("2d").getImageData(0, 0, width, height);
    return Array.from({length: 12}, (_, row) => {
      const y = Math.floor((height * (row + 0.4)) / 12);
      const pixels = new Uint32Array(data.buffer, 4 * y * width, width);
      const hole = pixels.toSorted()[width >> 1];
      return pixels.filter((pixel, x) => pixel !== hole && pixels[x - 1] === hole).length;
    });"""


class PageTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        options = webdriver.ChromeOptions()
        # Chromium has no sandbox for root, as which CI may run.
        for argument in ["--headless", "--no-sandbox", "--window-size=1280,1500"]:
            options.add_argument(argument)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        service = webdriver.ChromeService(shutil.which("chromedriver"))
        cls.browser = cls.enterClassContext(webdriver.Chrome(options, service))

    def tearDown(self):
        # A script's error, or an attempt to load anything, is logged.
        self.assertEqual(self.browser.get_log("browser"), [])

    def open(self, path, *flags):
        self.page = self.folder / f"{self.id()}.html"
        command = [SLUICE, "report", "--json", "--output", self.page, *flags, path]
        summary = json.loads(subprocess.check_output(command))
        self.browser.get(self.page.as_uri())
        return summary

    def write_trace(self, rows, name="trace.csv"):
        path = self.folder / name
        path.write_text("op,id,bytes,stream,tag\n" + "".join(f"{row}\n" for row in rows))
        return path

    def find(self, name):
        return self.browser.find_element(By.ID, name)

    def owners(self):
        return [each.text for each in self.browser.find_elements(By.CSS_SELECTOR, "#owners bdi")]

    def point_at(self, canvas, x, y):
        """Moves to shares of the canvas's width and height."""
        size = self.find(canvas).size
        offset = int((x - 0.5) * size["width"]), int((y - 0.5) * size["height"])
        actions = webdriver.ActionChains(self.browser, duration=0)
        return actions.move_to_element_with_offset(self.find(canvas), *offset)

    def hover(self, canvas, x, y):
        self.point_at(canvas, x, y).perform()
        return " ".join(self.find("tooltip").text.split())

    def test_a_recording_is_drawn(self):
        summary = self.open(DATA / "gpt2_train.csv.gz")
        self.assertIn(f"{summary['peak_live_bytes'] / 2**30:.2f} GiB", self.find("figures").text)
        self.assertEqual(self.owners()[0], summary["top_owners"][0]["name"])
        self.assertFalse(self.find("refusal").is_displayed())
        for canvas in ["timeline", "map"]:
            self.assertGreater(self.browser.execute_script(COUNT_COLOURS, self.find(canvas)), 5)

    def test_hovering_gives_the_event_and_the_block(self):
        rows = [
            f"alloc,1,{4 * MIB},0,weights",
            f"alloc,2,{2 * MIB},0,batch",
            f"free,1,{4 * MIB},0,",
        ]
        self.open(self.write_trace(rows), "--allocator=bfc")
        self.assertRegex(self.hover("timeline", 0.5, 0.5), "^After event 2 Live 6.00 MiB Held")
        self.assertRegex(self.hover("timeline", 0.95, 0.5), "^After event 3 Live 2.00 MiB Held")
        ends = sorted([self.hover("map", 0.01, 0.02), self.hover("map", 0.99, 0.97)])
        self.assertRegex(ends[0], r"^batch Size 2.00 MiB .* Address 0x\w+ Stream 0 .* event 2$")
        self.assertRegex(ends[1], "^weights Size 4.00 MiB")

    def test_dragging_zooms(self):
        self.open(DATA / "resnet50_train.csv.gz")
        whole = self.hover("timeline", 0.9, 0.5)
        self.assertFalse(self.find("unzoom").is_displayed())
        self.point_at("timeline", 0.2, 0.5).click_and_hold().move_by_offset(
            30, 0
        ).release().perform()
        self.assertRegex(self.hover("timeline", 0.9, 0.5), r"^After event [12],\d\d\d ")
        self.find("unzoom").click()
        self.assertEqual(self.hover("timeline", 0.9, 0.5), whole)

    def test_a_snapshot_shows_the_refusal_and_the_peak(self):
        self.open(DATA / "snapshot_v1.txt")
        self.assertEqual(self.find("request").text, "Event 44 asked for 6.00 MiB, for model.cc:88.")
        self.assertEqual(self.owners(), ["kv cache", 'two\\u{a}lines, "quoted", caché'])
        self.browser.find_element(By.XPATH, "//button[.='at the peak']").click()
        self.assertEqual(self.owners()[:2], ["kv cache", "model.cc:88"])

    def test_tags_and_the_files_name_stay_text(self):
        quoted = [tag.replace('"', '""') for tag in MARKUP]
        rows = [f'alloc,{i},{(9 - i) * MIB},0,"{tag}"' for i, tag in enumerate(quoted)]
        rows.append(f'alloc,9,{99 * MIB},0,"{quoted[1]}"')
        self.open(self.write_trace(rows, "<img src=x>.csv"), "--limit=64MiB")
        self.assertEqual(self.owners(), MARKUP)
        self.assertIn(MARKUP[1], self.find("request").text)
        self.assertIn(MARKUP[0], self.hover("map", 0.01, 0.02))
        self.assertTrue(self.browser.title.startswith("<img src=x>.csv"))
        self.assertEqual(self.browser.find_elements(By.TAG_NAME, "img"), [])

    def test_scattered_blocks_are_drawn_scattered(self):
        count = 600
        blocks = "".join(f"live {(i + 1) * MIB:x} 4096 0 0\n" for i in range(count))
        path = self.folder / "scattered.txt"
        path.write_text(f"sluice-snapshot 1\n{blocks}refused {2 * MIB} 0 {count * MIB} full\nend\n")
        self.open(path)
        self.assertIn(f"in {count} blocks", self.find("map-note").text)
        lines = self.browser.execute_script(RUNS_BY_ROW, self.find("map"))
        self.assertGreater(min(lines), count / 12 * 0.8, lines)
        self.assertLess(max(lines), count / 12 * 1.2, lines)

    def test_a_logs_failed_request_is_shown_at_its_moment(self):
        log = self.folder / "rmm.csv"
        rows = ["allocate,0x10,8", "allocate failure,(nil),30000000000", "allocate,0x20,8"]
        log.write_text("Action,Pointer,Size,Stream\n" + "".join(f"{row},0\n" for row in rows))
        self.assertTrue(self.open(log)["out_of_memory"])
        self.assertRegex(self.find("request").text, "^Event 2 asked for 27.9")
        self.assertIn("in 1 block,", self.find("map-note").text)

    def test_pools_and_sleeping_memory_are_shown_as_such(self):
        pools = f"+pool 0 0 {4 * MIB} the pool 'weights'\n+pool {8 * MIB} {MIB} 0 {MARKUP[1]}\n"
        path = self.folder / "asleep.txt"
        path.write_text((DATA / "snapshot_v1.txt").read_text().replace("\nend", f"\n{pools}end"))
        self.open(path)
        self.assertEqual(
            self.find("pools").text.splitlines(),
            ["the pool 'weights' 0 B 0 B 4.00 MiB", f"{MARKUP[1]} 1.00 MiB 8.00 MiB 0 B"],
        )
        self.assertIn("4.00 MiB asleep in 2 blocks", self.find("map-note").text)

    def test_an_empty_trace_has_a_page(self):
        self.open(self.write_trace([]))
        self.assertEqual(self.find("timeline-note").text, "There are no events.")
        self.assertEqual(self.hover("map", 0.5, 0.5), "")

    def test_a_million_live_blocks_make_a_small_page(self):
        rows = (f"alloc,{i},{256 << i % 5},0,request {i}" for i in range(1_000_000))
        self.open(self.write_trace(rows))
        self.assertLess(self.page.stat().st_size, 3 * MIB)
        self.assertIn("in 1,000,000 blocks", self.find("map-note").text)
        self.assertRegex(self.hover("map", 0.5, 0.52), r"^\d+ small blocks")


if __name__ == "__main__":
    unittest.main()

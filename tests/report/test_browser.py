"""report.html in Chromium, with a script added that records what the browser loaded."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

PROBE = """<script>
addEventListener("load", () => {
  const all = (tag) => [...document.querySelectorAll(tag)];
  document.title = JSON.stringify({
    images: all("img").map((image) => image.naturalWidth),
    seconds: all("audio").map((player) => player.duration),
    overflow: document.documentElement.scrollWidth - innerWidth,
  });
});
</script></body>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_report_loads_media_and_fits_window(completed_run, tmp_path):
    page = (Path(completed_run["out"]) / "report.html").read_text("utf-8")
    page = page.replace("default-src 'none';", "default-src 'none'; script-src 'unsafe-inline';")
    probe_path = tmp_path / "report.html"
    probe_path.write_text(page.replace("</body>", PROBE), "utf-8")
    # Chromium's own sandbox cannot start as root, which CI is.
    options = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    options += [f"--user-data-dir={tmp_path / 'profile'}", "--window-size=700,900"]
    completed_process = subprocess.run(
        ["chromium", *options, probe_path.as_uri()], capture_output=True, text=True, timeout=120
    )
    observed = json.loads(re.search("<title>(.*)</title>", completed_process.stdout)[1])
    assert len(observed["images"]) == 8 + len(observed["seconds"])
    assert min(observed["images"]) >= 500
    assert set(observed["seconds"]) == {2}
    assert observed["overflow"] <= 0

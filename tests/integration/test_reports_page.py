"""`report --html`, as Chromium lays it out."""

import html
import json
import re

import pytest
from harness import MIB, PATIENCE, ROOT, ways
from harness.recording import Recording

pytestmark = ways("bare crun filter -no-manager")

# The page allows no script of its own, so it is measured from a frame around it.
FRAME = """<!DOCTYPE html><pre></pre><iframe src="report.html" width="1000" height="900"></iframe><script>
onload = () => {
  const page = frames[0].document;
  const all = selector => [...page.querySelectorAll(selector)];
  const boxes = selector => all(selector).map(element => element.getBoundingClientRect().toJSON());
  document.querySelector("pre").textContent = JSON.stringify({
    tags: all("*").map(element => element.localName),
    heading: page.querySelector("h1").innerText,
    cells: all("td").map(cell => cell.textContent),
    steps: boxes(".step"), limits: boxes(".limit"), kills: boxes(".kill path"),
    bars: boxes(".process rect"), labels: boxes(".label text"), text: page.body.innerText,
    fetched: frames[0].performance.getEntriesByType("resource").length,
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  });
};
</script>"""


def laid_out(jobhook, share):
    (share / "report.html").write_text(jobhook("report", "--html").stdout)
    (share / "frame.html").write_text(FRAME)
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    options += ["--allow-file-access-from-files", f"--user-data-dir={share}/profile", "--dump-dom"]
    document = ROOT.run("chromium", *options, (share / "frame.html").as_uri(), timeout=10 * PATIENCE).stdout
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", document)[1]))


def test_the_chart_is_to_scale_and_names_stay_text(jobhook, share):
    name = "</title></svg><script>alert(1)</script><img src=x>\"'&amp;" + "w" * 70
    run = Recording(jobhook.user, "odd", name=name, limits={"memory": 100 * MIB}).task("db", seconds=100, mebibytes=50)
    run.add("oom_kill", after=0, step="db", name=name, pid=5, limit_level="job", killed_by="kernel")
    run.task(name, seconds=100, mebibytes=100).end()

    page = laid_out(jobhook, share)
    db, second, db_cpu, _ = page["steps"]
    assert db["height"] == pytest.approx(second["height"] / 2, abs=2) and db["height"] > 100
    assert [limit["top"] for limit in page["limits"]] == [pytest.approx(second["top"], abs=2)]
    assert [kill["x"] + kill["width"] / 2 for kill in page["kills"]] == [pytest.approx(db["x"] + db["width"] / 2, abs=8)]
    assert db_cpu["top"] > db["bottom"] and db_cpu["height"] > 20
    assert page["heading"].startswith(f"Job {name}: out of memory") and name in page["cells"]
    assert not {"script", "img"} & set(page["tags"])
    assert page["fetched"] == 0 and not page["overflows"]


def test_commands_are_set_as_code_and_no_label_crosses_its_bar(jobhook, share):
    name = "a-file-with-a-rather-long-name-that-needs-room.txt"
    script = f"sleep 2 & : > {name}; hog 30 1 {name}; grows 100; true"
    jobhook("run", "--job", jobhook.job, "--memory=50M", "--", "sh", "-c", script, cwd=share)
    page = laid_out(jobhook, share)
    assert "code" in page["tags"] and "`" not in page["text"] and len(page["bars"]) == len(page["labels"]) > 1
    for bar, label in zip(page["bars"], page["labels"]):
        assert not any(label["left"] < bar[edge] < label["right"] for edge in ("left", "right"))


def test_a_real_job_s_samples_are_charted(engine, jobhook, share):
    engine.run("hog 60 2", {"job.memory": "120M"})
    jobhook.ended()
    page = laid_out(jobhook, share)
    memory, _ = page["steps"]
    (limit,) = page["limits"]
    assert memory["height"] / (memory["bottom"] - limit["top"]) == pytest.approx(0.5, abs=0.05)

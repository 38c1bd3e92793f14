"""On real programs, the report alone points to the file or the worker, every time."""

import json
import re

import pytest
from harness import MIB, host, ways
from harness.jobhook import PROGRAM

pytestmark = pytest.mark.soak
SMALL = "#include <string>\nstd::string f() { return std::to_string(1); }\n"
HUGE = "#include <array>\nconstexpr std::array<int, 9'000'000> kTable = [] {\n"
HUGE += "  std::array<int, 9'000'000> table{};\n  for (int i = 0; i < 9'000'000; ++i) table[i] = i;\n"
HUGE += "  return table;\n}();\n"
FLAGS = "-std=c++20 -fconstexpr-loop-limit=99999999 -fconstexpr-ops-limit=9999999999"
LEAKY_TESTS = """
import time
kept = []
def test_fine():
    time.sleep(8)
def test_leaky():
    for _ in range(100):
        kept.append(bytearray(b"x" * (5 << 20)))
        time.sleep(0.05)
"""
RETITLED = """
import setproctitle, time
setproctitle.setproctitle("worker: a title that is too long for a name")
kept = b"x" * (105 << 20)
time.sleep(2)
kept = []
time.sleep(2)
setproctitle.setproctitle("worker: a title that is second")
for _ in range(100):
    kept.append(b"x" * (2 << 20))
    time.sleep(0.05)
"""
HUNG_TEST = (
    """require("node:test")("hangs", () => new Promise(() => require("net").createServer().listen("s")));"""
)


def make_project(share, **sources):
    for name, text in sources.items():
        (share / f"{name}.cpp").write_text(text)
    objects = " ".join(f"{name}.o" for name in sources)
    (share / "Makefile").write_text(f"all: {objects}\n%.o: %.cpp\n\tg++ {FLAGS} -MD -c -o $@ $<\n")


def run(jobhook, share, *options, status=None):
    return jobhook("run", "--job", jobhook.job, *options, cwd=share, status=status, timeout=120)


@ways("host")
def test_a_build_s_oversized_file_is_named(jobhook, share):
    make_project(share, a=SMALL, table=HUGE, b=SMALL)
    run(jobhook, share, "--memory=300M", "--", "make", "-j3")
    assert re.search(r"lost `cc1plus … table.cpp` \(\d\d\d MiB", jobhook.text())


@ways("host")
def test_pytest_s_leaking_worker_is_named(jobhook, share):
    (share / "test_some.py").write_text(LEAKY_TESTS)
    run(jobhook, share, "--memory=300M", "--", "python3", "-m", "pytest", "-n2", "--max-worker-restart=0")
    assert "lost `[pytest-xdist running] test_some.py::test_leaky` (" in jobhook.text()


@ways("host")
def test_a_victim_has_its_last_title_and_not_that_of_an_earlier_peak(jobhook, share):
    jobhook.configure(record_commands=True)
    run(jobhook, share, "--memory=120M", "--", "/usr/bin/python3", "-c", RETITLED)
    assert "lost `worker: a title that is second` (" in jobhook.text()


@ways("host")
def test_a_hung_node_test_is_named(jobhook, share):
    (share / "fine.test.js").write_text("""require("node:test")("passes", () => {});""")
    (share / "server.test.js").write_text(HUNG_TEST)
    run(jobhook, share, "--time=6s", "--", "node", "--test")
    assert re.search(r"find out what `node [^`]*server.test.js` waits for", jobhook.text())


@ways("host")
def test_no_false_alarm_in_100_runs_of_one_build(jobhook, share):
    make_project(share, a=SMALL, b="#include <vector>\n", c="int c;\n", d="#include <map>\n")
    baseline = share / "baseline.json"
    for _ in range(101):
        run(jobhook, share, "--", "make", "-sB", "-j2", status=0)
        if baseline.exists():
            jobhook("check", jobhook.job, "--run=latest", "--baseline", baseline, "--max-growth=20%")
        # Each run is the baseline of the next, so that an unlucky baseline is tried too.
        baseline.write_text(jobhook("report", "--json").stdout)


@ways("host")
@pytest.mark.v2_too
def test_99_of_100_victims_that_lived_half_a_second_are_named(jobhook, share, way):
    # It takes 20 MiB a second. The shell is its parent, so no exit status reaches jobhook.
    script = "for i in $(seq 100); do grows $((100 + i)); done; exit 0"
    command = PROGRAM, "run", "--job", jobhook.job, "--memory=14M", "--", "sh", "-c", script
    way.user.run(*command, cwd=share, timeout=20 * host.PATIENCE)
    kills = json.loads(jobhook("report", "--json").stdout)["oom_kills"]
    assert len(kills) == 100
    named = [kill for kill in kills if kill["argv"]]
    assert len(named) >= 99
    for number, kill in enumerate(kills, 1):
        assert kill["argv"] in (["grows", f"{100 + number}"], None) and (kill["memory"] or 0) < 32 * MIB


@ways("host kernel")
@pytest.mark.v2_too
@pytest.mark.parametrize("count", [100, pytest.param(2000, marks=pytest.mark.soak)])
def test_looking_at_a_victim_never_costs_its_parent_its_life(jobhook, share, way, count):
    command = PROGRAM, "run", "--job", jobhook.job, "--memory=6M", "--", "outlives", count
    way.user.run(*command, cwd=share, timeout=20 * host.PATIENCE)
    assert len(jobhook.events("oom_kill")) == count

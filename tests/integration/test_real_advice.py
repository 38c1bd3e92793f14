"""On real tools, following the advice works, and the report names what to look at.

With -s, this prints the rows of the table in docs/advice.md.
"""

import re

import pytest
from harness import ROOT, host, wait_for
from harness.api import api_of
from harness.jobhook import PROGRAM
from harness.matrix import Way
from harness.projects import LARGE_QUERY, PROJECTS, START_POSTGRES

pytestmark = pytest.mark.advice
ROOMY = 4096
LONGEST_RUN = 90
LEAKY_WORKERS = """import os, time, pytest
@pytest.mark.parametrize("number", range(40))
def test_one(number, worker_id):
    open(worker_id, "w")
    while not os.path.exists("gw2") and worker_id == "gw0":
        time.sleep(0.1)
    if worker_id in ("gw1", "gw2"):
        [time.sleep(0.05) or b"x" * (5 << 20) for _ in range(100)]
"""


@pytest.fixture
def way():
    return Way("host", "runc", "run", ROOT)


@pytest.fixture
def run(jobhook, share):
    """Runs a script as a job, with no earlier run to go by. Returns its output if it passes."""

    def start(script, mebibytes=None, *options, env=None):
        for record in jobhook.record_files():
            record.unlink()
        limits = [f"--memory={mebibytes}M"] * bool(mebibytes) + [*(options or [f"--time={LONGEST_RUN}"])]
        command = PROGRAM, "run", "--job", jobhook.job, *limits, "--", "sh", "-ec", script
        result = ROOT.run(*command, cwd=share, env=env, status=None, timeout=2 * LONGEST_RUN)
        result.passed = result.returncode == 0 and not jobhook.report()["oom_kills"]
        return result

    return start


def advised(jobhook):
    """In MiB."""
    ((number, unit),) = re.findall(r"--memory=([\d.]+)([MG])", jobhook.text())
    return int(float(number) * (1024 if unit == "G" else 1))


@pytest.mark.parametrize("name", PROJECTS)
def test_advice_works_and_is_at_most_twice_what_is_needed(run, jobhook, share, cleanup, name):
    project, env = PROJECTS[name], None
    project.write(share)
    if name == "compose":
        api = api_of("docker")
        cleanup.callback(api.remove_all)
        env = api.env

    def passes(mebibytes):
        return run(project.script, mebibytes, env=env).passed

    after_pass = []
    for limit in None, ROOMY:
        result = run(project.script, limit, env=env)
        assert result.passed, result.stdout + result.stderr
        after_pass.append(advised(jobhook))
        assert passes(after_pass[-1]), jobhook.text()
    assert not passes(max(after_pass) // 2 - 1), f"half of {after_pass} is enough"

    tried = [project.tight]
    while not passes(tried[-1]):
        assert advised(jobhook) > tried[-1] and len(tried) <= 3, (tried, jobhook.text())
        tried.append(advised(jobhook))
    assert len(tried) > 1
    print(f"\n| {name} | {after_pass[0]} | {after_pass[1]} | {', '.join(map(str, tried))} |")


@pytest.mark.parametrize(
    "name, option", [("java", "-Xmx"), ("maven", "-Xmx"), ("node", "--max-old-space-size")]
)
def test_a_full_heap_is_named_with_the_runtimes_own_setting(run, jobhook, share, name, option):
    project = PROJECTS[name]
    project.write(share)
    assert not run(project.script, project.tight).passed
    assert "nearly full, which is the likely cause" in jobhook.text() and option in jobhook.text()
    assert run(project.script, ROOMY).passed and option in jobhook.text()
    if name == "maven":
        commands = jobhook.text("--processes")
        assert "java … surefirebooter*.jar" in commands and not re.search(r"booter\d", commands)


def test_a_go_compile_is_named_by_its_package(run, jobhook, share):
    PROJECTS["go"].write(share)
    run(PROJECTS["go"].script, 150)
    assert "lost `compile … example.com/app/table` (" in jobhook.text()


def test_a_pytest_worker_is_named_as_pytest_names_it_even_if_it_replaces_one(run, jobhook, share):
    (share / "setproctitle.py").write_text("raise ImportError")
    (share / "test_leaks.py").write_text(LEAKY_WORKERS)
    output = run("python3 -m pytest -n2 -v", 250, env={"PYTHONPATH": str(share)}).stdout
    assert re.findall(r"\[(gw\d)\] node down", output) == ["gw1", "gw2"]
    assert re.findall(r"lost `pytest worker (gw\d)`", jobhook.text()) == ["gw1", "gw2"]


def test_a_test_that_waits_for_a_lock_is_named_though_the_server_does_its_housekeeping(run, jobhook, share):
    PROJECTS["postgresql"].write(share)
    with open(share / "data/postgresql.conf", "a") as settings:
        settings.write("autovacuum_naptime = 16s\n")
    (share / "test.sql").write_text("select count(*) from locked")
    script = f"""{START_POSTGRES}
        psql -qc 'create table locked (n int)' -c 'create table busy as select generate_series(1, 2000000)'
        psql -qc 'begin; lock locked; select pg_sleep(600)' &
        sleep 1; psql -f test.sql"""
    run(script, None, "--time=30s")
    assert "find out what `psql -f test.sql` waits for" in jobhook.text() and "time=" not in jobhook.text()


def test_one_large_query_is_named_and_the_servers_buffers_count_once(run, jobhook, share):
    PROJECTS["postgresql"].write(share)
    script = f"""{START_POSTGRES}
        psql -qc 'create extension pg_prewarm' -c 'create table rows as select generate_series(1, 2500000)'
        for n in 1 2 3 4 5 6; do
            psql -qc "select pg_prewarm('rows')" -c 'select count(*) from rows' -c 'select pg_sleep(600)' &
        done
        sleep 4; psql -c "{LARGE_QUERY.replace("1500000", "5000000")}" """
    run(script, 400)
    text = jobhook.text()
    assert "lost `postgres: tester postgres [local] SELECT` (" in text
    assert "fewer at once" not in text and "more postgres" not in text and advised(jobhook) > 400


def test_work_for_a_build_server_outside_the_job_has_escaped(run, jobhook, share, cleanup):
    PROJECTS["make"].write(share)
    env = {"SCCACHE_DIR": str(share / "cache"), "SCCACHE_RECACHE": "1", "CXX": "sccache g++"}
    ROOT.run("sccache", "--start-server", env=env)
    try:
        assert run("sccache --show-stats", None, "--check", env=env).passed
        result = run("make -sB", None, "--check", env=env)
    finally:
        ROOT.run("sccache", "--stop-server", env=env)
    assert (
        result.returncode == 1 and "the sccache server" in result.stderr and "memory=" not in jobhook.text()
    )
    wait_for(lambda: not host.pids_named("sccache"), "the server to stop")
    assert run("make -sB", None, "--check", "--job-daemons=sccache", env=env).passed
    assert advised(jobhook) > 150

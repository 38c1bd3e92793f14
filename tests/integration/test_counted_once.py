"""Each page, second and byte counts once, however tasks are nested."""

import dataclasses

import pytest
from harness import MIB, host, tasks, wait_for, ways
from harness.bare import make_spec, write_bundle
from harness.engine import until
from harness.jobhook import PROGRAM

BURN = "timeout 1.5 sh -c 'while :; do :; done'"
COPY = "dd if=/dev/zero of=/dev/null bs=1M count=100 2>/dev/null"


@pytest.fixture
def in_container(way, engine_for):
    """A command line that runs a script in a container with no cgroup of its own, among the host's pids."""
    bare = engine_for(dataclasses.replace(way, launcher="bare", runtime="crun", entry="hooks"))

    def line(script):
        name, spec = bare.new_name(), make_spec(bare, script, {"job": None}, pid_host=True)
        spec["linux"].pop("resources", None)
        bundle = write_bundle(way.user, name, spec)
        return f"crun --cgroup-manager=disabled run --bundle {bundle} {name}"

    return line


def cpu_seconds(level):
    return level["cpu"]["user_seconds"] + level["cpu"]["system_seconds"]


def seconds_by_the_shell(text):
    """The sum of what `times` has printed."""
    return sum(60 * int(word.split("m")[0]) + float(word.split("m")[1][:-1]) for word in text.split())


@ways("host")
def test_a_container_in_its_commands_tree_counts_once(engine, jobhook, in_container):
    jobhook.configure(user_memory="250M")
    commands = []
    for job, size in (("small", 60), (jobhook.job, 150)):
        line = in_container(f"hog {size} 600 {job}.ready & {until('leave')}; kill $!")
        commands.append(engine.start(f"{line} && touch {job}.done", {"job": job}))
        engine.wait_for_file(f"{job}.ready")
    assert 150 * MIB < sum(step["memory"] for step in jobhook.json("ps", jobhook.job)["steps"]) < 175 * MIB
    jobhook("update", jobhook.job, "--memory=190M")
    engine.signal("leave")
    for command, job in zip(commands, ("small", jobhook.job)):
        command.wait()
        assert jobhook.ended(job)["oom_kills"] == [] and (engine.share / f"{job}.done").exists()


@ways("host")
@pytest.mark.parametrize("inner", ["run", "container"])
def test_nested_work_counts_once(engine, jobhook, in_container, share, inner):
    (share / "work").write_text(f"{BURN}; {COPY}; sleep 0.5")
    nested = f"{PROGRAM} run -- {PROGRAM} run -- sh work" if inner == "run" else in_container("sh work")
    used = seconds_by_the_shell(engine.run(f"{nested}; times").stdout)
    report = jobhook.ended()
    assert len(tasks(report)) > 1
    assert cpu_seconds(report) == pytest.approx(sum(map(cpu_seconds, tasks(report))))
    # jobhook's own processes are in the shell's figure, and in no cgroup of the job's.
    assert cpu_seconds(report) < used * 1.15 + 0.1
    assert max(map(cpu_seconds, tasks(report))) > 0.2
    assert 100 * MIB <= report["io"]["written_chars"] < 110 * MIB


@ways("host")
def test_pages_that_were_given_up_are_no_need(engine, jobhook):
    engine.run("frees 60 5", {"job.memory": "150M"})
    assert jobhook.ended()["oom_kills"] == []
    engine.run("frees 60 5")
    report = jobhook.ended()
    assert (
        60 * MIB <= report["memory"]["peak_without_cache"] < 130 * MIB < 280 * MIB < report["memory"]["peak"]
    )
    assert tasks(report)[0]["processes"][0]["peak"] < 130 * MIB


@pytest.mark.sandbox
@ways("host kernel")
def test_nor_are_they_while_a_large_neighbour_makes_the_asking_rare(engine, jobhook):
    engine.run(f"hog 1000 600 full & {until('full')}; frees 60 5; kill $!; wait")
    peaks = {process["name"]: process["peak"] for process in tasks(jobhook.ended())[0]["processes"]}
    assert 60 * MIB <= peaks["frees"] < 100 * MIB


@ways("host")
def test_pages_that_are_used_again_are_a_need(engine, jobhook):
    engine.run("frees 60 3 reuse")
    assert jobhook.ended()["memory"]["peak_without_cache"] > 175 * MIB
    engine.run("exec frees 60 5 reuse", {"job.memory": "150M"}, status=137)


@ways("host no-cgroup")
def test_a_mapping_that_many_read_counts_once(engine, jobhook, share):
    (share / "data").write_bytes(b"x" * 200 * MIB)
    peaks = []
    for _ in range(2 if host.EMULATED else 8):
        engine.run("readers data 16 4")
        peaks.append(jobhook.ended()["memory"]["peak"])
    assert 195 * MIB < max(peaks) < 215 * MIB


@ways("host")
def test_nested_commands_in_the_background_are_no_leftovers(engine, jobhook, share):
    count = 10 if host.EMULATED else 100
    nested = f"{PROGRAM} run -- sh -c 'trap \"sleep 1; exit\" TERM; echo >>started; sleep 600 & wait'"
    command = engine.start(f"for i in $(seq {count}); do {nested} & done; {until('leave')}")
    wait_for(lambda: len(host.read(share / "started")) == count, "all to start")
    engine.signal("leave")
    command.wait()
    report = jobhook.ended()
    assert (report["leftover_count"], report["outcome"]) == (0, "completed")
    assert [task["stopped_by"] for task in tasks(report)] == [None] + ["owner"] * count


@ways("host")
@pytest.mark.parametrize("then", [":", "kill -9 $!; sleep 1"])
def test_a_nested_command_that_outlives_its_parent_counts_once(engine, jobhook, share, then):
    (share / "inner").write_text(f"{COPY}; touch copied; exec sleep 600")
    (share / "middle").write_text(f"{PROGRAM} run -- sh inner & {COPY}; {until('copied')}; {then}")
    engine.run(f"{PROGRAM} run -- sh middle; sleep 1")
    written = [round(task["io"]["written_chars"] / (100 * MIB), 1) for task in tasks(jobhook.ended())]
    assert written == [0, 1, 1]


@ways("host")
def test_a_command_whose_parent_exits_as_it_starts_begins_no_job_of_its_own(engine, jobhook):
    jobhook.expect_error("has ended|was stopped")
    for _ in range(3 if host.EMULATED else 40):
        engine.run(f"for i in 1 2 3; do {PROGRAM} run -- true & done")
    assert {run["job"] for run in jobhook.json("list")} == {jobhook.job}

"""What an administrator sets for, and reads of, all users."""

import csv
import io

import pytest
from harness import MIB, OTHER, TESTER, alive, each_user, host, ways
from harness.jobhook import validator


@each_user
def test_limits_apply_where_nothing_is_asked_and_refuse_more(engine, jobhook):
    jobhook.configure(
        limits={"job.memory": "128M", "job.time": "1h", "job.swap": "1G"}, defaults={"job.time": "2h"}
    )
    engine.run("hog 200 600; exit 0")
    report = jobhook.ended()
    assert report["outcome"] == "out-of-memory"
    assert [report["limits"][key] for key in ("memory", "time_seconds", "swap")] == [128 * MIB, 3600, 0]

    jobhook.refused(jobhook("run", "--memory=1G", "--", "true", status=125), "job.memory", "1 GiB", "128 MiB")
    jobhook("create", jobhook.job, "--memory=64M")
    jobhook.refused(jobhook("update", jobhook.job, "--memory=1G", status=2), "job.memory", "1 GiB", "128 MiB")
    jobhook("update", jobhook.job, "--memory=128M")
    jobhook("end", jobhook.job)


@ways("bare crun filter root cgroupfs")
def test_user_memory_is_one_cap_over_jobs_beneath_different_cgroups(engine, jobhook, cleanup):
    jobhook.configure(user_memory="150M")
    cleanup.callback(host.remove_cgroup, "apart")
    cleanup.callback(engine.close)
    small = engine.start_holding(60, {"job": "apart"}, parent="/apart")
    engine.run("hog 120 20; exit 0")
    assert [kill["limit_level"] for kill in jobhook.ended()["oom_kills"]] == ["user"] and alive(small.pid)


@pytest.fixture
def runs(jobhook):
    jobhook("run", "--job=build", "--memory=1G", "--", "hog", 20, 1)
    jobhook.as_user(TESTER)("run", "--job=build", "--memory=64M", "--", "hog", 200, 600, status=137)
    jobhook.as_user(OTHER)("run", '--job==1+1,"x"', "--", "true")
    jobhook("run", "--job=lent", "--run-as=other", "--", "true")


@pytest.mark.ci
def test_usage_shows_who_wastes_and_who_is_starved(jobhook, runs):
    users = {row["user"]: row for row in jobhook.json("usage", "--all-users", "--by", "User")}
    assert {name: row["runs"] for name, row in users.items()} == {"root": 2, "tester": 1, "other": 1}
    assert users["root"]["memory"]["asked"] == 1024 * MIB > 20 * users["root"]["memory"]["used"]
    assert users["tester"]["outcomes"]["out-of-memory"] == 1 and users["other"]["memory"]["asked"] is None
    validator("usage").validate(list(users.values()))
    assert [row["runs"] for row in jobhook.json("usage", "--all-users", "--by=host")] == [4]
    assert [row["job"] for row in jobhook.json("usage")] == ["build", "lent"]
    assert jobhook.json("usage", "--until=1h") == []
    assert jobhook("usage").stdout.split()[:2] == ["Job", "Runs"]
    jobhook.refused(jobhook.as_user(TESTER)("usage", "--all-users", status=2), "only root")
    jobhook.refused(jobhook("usage", "--by=pod", status=2), "user, job, host, account or partition")


def test_root_lists_all_users_and_a_name_stays_text_in_csv(jobhook, runs):
    assert [run["uid"] for run in jobhook.json("list", "--all-users")] == [0, 1001, 1000, 0]
    assert [run["uid"] for run in jobhook.json("list", "--all-users", "--limit=2")] == [0, 1001]
    assert "tester" in jobhook("list", "--all-users").stdout
    metrics = jobhook("list", "--all-users", "--prometheus").stdout
    assert (
        metrics.count("# TYPE jobhook_job_running") == 1 and 'running{job_name="build",uid="1000"}' in metrics
    )
    for command in ("list", "usage"):
        rows = list(csv.DictReader(io.StringIO(jobhook(command, "--all-users", "--csv").stdout)))
        assert {row["job"] for row in rows} == {"build", "lent", '\'=1+1,"x"'}

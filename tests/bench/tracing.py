"""What a kernel trace costs the job."""

from harness import host
from harness.jobhook import PROGRAM, Jobhook
from harness.traces import JOB, LSEEK
from measure import FEWEST_ROUNDS, Case, judge_ratio, medians, verdict

CALLS = 300_000


def calls_under(*command: object) -> Case:
    """The time that the workload itself measures, which leaves out the tracer's start and end."""
    return lambda: float(host.ROOT.run(*command, "calls", JOB, CALLS).stdout)


def trace() -> None:
    """300,000 system calls in a row, each of which is an event."""
    host.ROOT.run("mount", "-t", "tracefs", "tracefs", "/sys/kernel/tracing", status=None)  # For perf.
    in_job = [PROGRAM, "run", "--job", "traced"]

    def after_last_tracer(case: Case) -> Case:
        return lambda: host.wait_for(lambda: not host.pids_named("jobhook-trace")) and case()

    cases = {
        "in no job": calls_under(),
        "in an untraced job": calls_under(*in_job, "--"),
        "under perf record": calls_under(*in_job, "--", "perf", "record", "-q", "-m4M", "-o", host.WORK / "perf.data", "-e", LSEEK),
        "in a traced job": calls_under(*in_job, "--trace", LSEEK, "--"),
    }
    host.WORK.mkdir(exist_ok=True)
    alone, untraced, by_perf, traced = (after_last_tracer(case) for case in cases.values())
    judge_ratio("untraced, over in no job", untraced, alone, 1)
    judge_ratio("traced, over under perf record", traced, by_perf, 1)
    milliseconds = medians({"in no job": alone, "in a traced job": traced}, FEWEST_ROUNDS)["in a traced job"]
    traced()
    jobhook = Jobhook(host.ROOT, "traced")
    flat_out = jobhook.report()["trace"]
    print(f"  at {CALLS / milliseconds:.0f},000 a second, the last run lost {flat_out['events_lost']} events")
    host.ROOT.run(*in_job, "--trace", LSEEK, "--", "calls", JOB, 1_000_000, 100_000)
    paced = jobhook.report()["trace"]
    verdict(f"lost in 10 s at 100,000 a second, beside {paced['events_written']} written", paced["events_lost"], 0)

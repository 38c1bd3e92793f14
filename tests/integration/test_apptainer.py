"""Apptainer has no hooks, so `jobhook run` holds it."""

import pytest
from harness import MIB, host, leftover_names

pytestmark = pytest.mark.conda


@pytest.mark.parametrize("user", [host.ROOT, host.TESTER], ids=["root", "rootless"])
def test_apptainer_under_run_is_limited_cleaned_up_and_recorded(jobhook, share, user):
    jobhook, lifeline = jobhook.as_user(user), host.Lifeline(share)
    apptainer = ["apptainer", "exec", "--no-privs", "--bind", f"{share}:/share", "--pwd", "/share", host.rootfs(user)]
    script = lifeline.HOLD + "leftovers daemon; hog 400 600; exit 0"
    jobhook(
        "run",
        "--job",
        jobhook.job,
        "--job-memory=128M",
        "--check",
        "--",
        *apptainer,
        "sh",
        "-c",
        script,
        status=3,
    )
    assert not lifeline.held()
    report = jobhook.report()
    assert (report["outcome"], report["memory"]["limit"]) == ("out-of-memory", 128 * MIB)
    assert leftover_names(report) == ["leftovers"]

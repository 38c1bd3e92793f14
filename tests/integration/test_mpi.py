"""The MPI example, with Debian's Open MPI."""

import re
import shutil

import pytest
from harness import host, tasks, ways

pytestmark = [pytest.mark.soak, ways("podman crun filter")]
EXAMPLE = host.STAGE / "examples/mpi"


def test_ranks_in_two_containers_exchange_messages_through_shared_memory(engine, jobhook):
    output = engine.user.run(EXAMPLE / "run", timeout=120).stdout
    assert re.findall(r"^(\d+) bytes: ", output, re.MULTILINE) == ["8", "65536"]
    assert len(set(re.findall(r"rank \d is in (.*)", output))) == 2
    first, second = (set(re.findall(rf"rank {rank} maps (.*vader_segment\S*)", output)) for rank in (0, 1))
    assert len(first) == 2 and first == second

    (run,) = jobhook.json("list")
    report = jobhook.ended(run["job"])
    assert sorted((task["rank"], task["exit_code"]) for task in tasks(report)) == [("0", 0), ("1", 0)]
    assert report["memory"]["shm_peak"] > 0


def test_the_same_ranks_fail_without_the_job_s_dev_shm(engine, share):
    copy = shutil.copytree(EXAMPLE, share / "mpi")
    (copy / "run").write_text(host.read(copy / "run").replace(" --job-shm 64M", ""))
    result = engine.user.run(copy / "run", status=None, timeout=120, env={"OMPI_MCA_btl_base_verbose": "30"})
    assert result.returncode != 0 and "bytes:" not in result.stdout
    # They got as far as the transport. mpirun often garbles their account of its failure.
    assert "init of component vader returned success" in result.stderr

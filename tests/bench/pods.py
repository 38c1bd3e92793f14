"""What a job adds to a pod's start."""

import itertools
import time
from pathlib import Path

from harness import host, kubernetes
from measure import judge_ratio

serial = itertools.count()


def pod() -> None:
    """From `kubectl create` until the kubelet says that the pod is ready."""
    Path("/etc/jobhook/config.json").write_text('{"runtime": "runc"}')  # As containerd has it.
    kubernetes.start_cluster()

    def until_ready(keys: dict[str, str]) -> float:
        main = kubernetes.container("main", "trap exit TERM; sleep 600 & wait")
        began = time.perf_counter()
        made = kubernetes.Pod(f"pod{next(serial)}", keys, [main])
        kubernetes.kubectl("wait", "--for=condition=Ready", f"pod/{made.name}", timeout=2 * host.PATIENCE)
        seconds = time.perf_counter() - began
        made.delete()
        return seconds

    in_job = {"job": "bench", "job.memory": "64M"}
    judge_ratio("in a job, over in none", lambda: until_ready(in_job), lambda: until_ready({}), 1.05)

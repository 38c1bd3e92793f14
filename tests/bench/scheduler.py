"""What watching every step costs a Slurm job."""

import time

from harness import host, slurm
from harness.jobhook import PROGRAM
from measure import Case, judge_ratio, timed


def slurm_steps() -> None:
    """An empty srun, and an empty batch job from its submission until it has left the queue."""
    slurm.start()

    def batch() -> float:
        began = time.perf_counter()
        host.ROOT.run("sbatch", "--output=/tmp/output", "--mem=100M", "--wrap=true")
        while host.ROOT.run("squeue", "-h").stdout:
            pass
        return time.perf_counter() - began

    def after(command: str, case: Case) -> Case:
        def measure() -> float:
            host.ROOT.run(PROGRAM, command, "slurm")
            return case()

        return measure

    for what, case in ("srun", timed("srun", "--mem=100M", "true")), ("sbatch", batch):
        judge_ratio(what, after("install", case), after("uninstall", case), 1.1)
    host.ROOT.run(PROGRAM, "uninstall", "slurm")

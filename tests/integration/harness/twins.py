"""Real work whose results do not vary from run to run. Where it has rules or ranks, each runs under $RUN."""

import dataclasses
import json

from . import host
from .api import FLAGS, IMAGE
from .projects import PROJECTS, Project


@dataclasses.dataclass(frozen=True)
class Work:
    project: Project
    status: int = 0
    engine: str | None = None
    # The files that hold times or process ids.
    varying: tuple[str, ...] = ()

    @property
    def has_rules(self) -> bool:
        texts = self.project.script, *self.project.files.values()
        return any("RUN}" in text or "$RUN" in text for text in texts)


def project(script: str, files: dict[str, str] | None = None, set_up: str = ":") -> Project:
    return Project(files or {}, script, tight=0, set_up=set_up)


MAKEFILE = """all: sum
%.o: %.c ; ${RUN} $(CC) -c $< -o $@
app: a.o b.o c.o ; ${RUN} $(CC) $^ -o $@
sum: app ; ${RUN} bash -c './app > >(sleep 1; gzip -n > out.gz)'; sleep 2; zcat out.gz
broken: ; @${RUN} sh -c 'echo failing >&2; exit 3'
"""
SOURCES = {
    "a.c": '#include <stdio.h>\nint b(void), c(void); int main(void) { printf("%d\\n", b() + c()); }',
    "b.c": "int b(void) { return 40; }",
    "c.c": "int c(void) { return 2; }",
}
TESTS = """import multiprocessing, subprocess, pytest
@pytest.mark.parametrize("number", range(6))
def test_squares(number):
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        open(f"out{number}", "w").write(str(pool.map(abs, range(-number, 0))))
    assert subprocess.run(["true"]).returncode == (number == 5)
"""
PYTEST = """/usr/bin/python3 -B -m pytest -q -n2 -p no:cacheprovider --tb=no > log || s=$?
    grep -o '.*passed' log; exit $s"""
SNAKEFILE = """rule all:
    input: expand("part{n}", n=range(5))
    output: "whole"
    shell: "$RUN cat {input} > {output}"
rule part:
    output: "part{n}"
    shell: "$RUN sh -c 'sleep 0.{wildcards.n}; seq {wildcards.n}' > {output}"
"""
RANKS = """#include <mpi.h>
#include <stdio.h>
#include <unistd.h>
int main(void) {
    int rank, sum;
    MPI_Init(0, 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
    usleep(rank * 300000);
    printf("%d of %d\\n", rank, sum);
}
"""
MPIRUN = "mpirun --allow-run-as-root --oversubscribe --mca btl self,vader -n 3"
SERVICE = {"image": IMAGE, "network_mode": "none", "volumes": ["data:/data", ".:/share"]}
COMPOSE = {
    "services": {
        "db": SERVICE | {"command": ["sh", "-c", "trap exit TERM; echo row > /data/table; sleep 600 & wait"]},
        "test": SERVICE
        | {"command": ["sh", "-c", "until cp /data/table /share 2>&-; do sleep 0.1; done; exit 4"]}
        | {"depends_on": ["db"]},
    },
    "volumes": {"data": {}},
}
SUITE = """const { GenericContainer, Network } = require("testcontainers");
(async () => {
  const network = await new Network().start();
  const container = await new GenericContainer(process.env.IMAGE).withNetwork(network)
    .withCommand(["sleep", "600"]).withCopyContentToContainer([{ content: "row", target: "/tmp/table" }])
    .start();
  console.log((await container.exec(["cat", "/tmp/table"])).output);
  await container.stop();
  await network.stop();
})();
"""
IDLE = "trap exit TERM; sleep 600 & wait"
CLIENT = f"""name=$(basename $PWD)
    CLIENT volume create $name
    CLIENT run -d --name $name {FLAGS} -v $name:/data {IMAGE} sh -c '{IDLE}' > /dev/null
    seq 3 | CLIENT exec -i $name tee /data/rows
    CLIENT restart $name > /dev/null; CLIENT stop $name > /dev/null
    CLIENT run --rm {FLAGS} -v $name:/data {IMAGE} sh -c 'cat /data/rows; exit 5'"""
IMAGE_FILE = "mksquashfs $ROOTFS image.sqfs -quiet -no-progress -mkfs-time 0 -all-time 0"
INSIDE = "sh -c 'seq 3 | gzip > /share/out.gz; zcat /share/out.gz; exit 6'"
BUILD = f"FROM {IMAGE} AS build\nRUN seq 3 > /rows\nFROM scratch\nCOPY --from=build /rows /\n"
APPTAINER = host.STAGE / "apptainer/bin"

WORKS = {
    "make": Work(project("make -s -j3; make -s broken", SOURCES | {"Makefile": MAKEFILE}), status=2),
    "parallel": Work(
        project(
            "seq 9 | parallel --will-cite -k -j4 "
            "\"$RUN sh -c 'sleep 0.{}; echo {} | tee out{}; [ {} != 4 ]'\""
        ),
        status=1,
    ),
    "docker": Work(project(CLIENT.replace("CLIENT", "docker")), status=5, engine="docker"),
    "podman": Work(project(CLIENT.replace("CLIENT", "podman")), status=5, engine="podman"),
    "compose": Work(
        project(
            "docker compose --progress=quiet run -T --rm test || s=$?; "
            "docker compose --progress=quiet stop; exit $s",
            {"compose.yaml": json.dumps(COMPOSE)},
        ),
        status=4,
        engine="docker",
    ),
    "pytest": Work(project(PYTEST, {"test_squares.py": TESTS}), status=1, varying=("log", "*.pyc")),
    "maven": Work(
        PROJECTS["maven, small tests"],
        varying=("target/surefire-reports/*", "target/maven-status/*", "repo/*"),
    ),
    "snakemake": Work(
        project("snakemake -j3 2> log; cat whole", {"Snakefile": SNAKEFILE}), varying=("log", ".snakemake/*")
    ),
    "mpirun": Work(project(f"{MPIRUN} $RUN ./ranks | sort", {"ranks.c": RANKS}, "mpicc ranks.c -o ranks")),
    "apptainer": Work(
        project(
            f"PATH={APPTAINER}:$PATH; $RUN apptainer -s exec --userns --bind .:/share image.sqfs {INSIDE}",
            set_up=IMAGE_FILE,
        ),
        status=6,
    ),
    "charliecloud": Work(
        project(f"$RUN ch-run --no-passwd --bind $PWD:/share $ROOTFS -- {INSIDE}"), status=6
    ),
    "testcontainers": Work(
        project("node suite.js", {"suite.js": SUITE}),
        engine="docker with a bridge",
    ),
    "buildx": Work(
        project(
            "docker buildx build -q --network=none --no-cache -o out . > /dev/null; cat out/rows",
            {"Dockerfile": BUILD},
        ),
        engine="docker",
    ),
}

"""What the tests of the packages are written with."""

import os
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]
BUILD = Path(os.environ["JOBHOOK_BUILD"])


def run(*command, timeout=120, **options):
    """The output of a command, which must succeed."""
    words = ["timeout", str(timeout), *map(str, command)]
    result = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{command} exited {result.returncode}:\n{result.stdout}{result.stderr}"
    return result.stdout


def sandboxed(*command, **options):
    return run(SOURCE / "tests/sandbox", *command, **options)


def inside(root, script, **options):
    """Runs a shell script in the sandbox, with `root` as its root."""
    return sandboxed(HERE / "enter", root, "sh", "-ec", script, **options)


def unpack(tarball, directory):
    directory.mkdir(parents=True)
    run("tar", "-C", directory, "--strip-components=1", "-xf", tarball)
    return directory

"""Chooses the tests of a tier, gives them their fixtures, and checks that each leaves nothing behind."""

import contextlib
import itertools
import shutil

import pytest

pytest.register_assert_rewrite("harness")

from harness import host, matrix, remains  # noqa: E402
from harness.bare import Bare  # noqa: E402
from harness.containerd import Ctr  # noqa: E402
from harness.docker import Docker  # noqa: E402
from harness.engine import HostCommand  # noqa: E402
from harness.jobhook import Jobhook  # noqa: E402
from harness.podman import Podman  # noqa: E402

OWN_TIERS = {"soak", "slurm", "conda", "lttng", "faults", "kubernetes", "advice", "twin"}
TIERS_TAGS = {"conda": "-ctr -docker -host", "slurm": "-no-manager"}
ENGINES = {"bare": Bare, "podman": Podman, "ctr": Ctr, "docker": Docker, "host": HostCommand}
serial = itertools.count()


def pytest_addoption(parser):
    parser.addoption("--tier", required=True, choices=["sandbox", "guest", "v2", *sorted(OWN_TIERS)])
    parser.addoption("--every-way", action="store_true", help="run each test under every way that suits it")
    parser.addoption("--part", default="0/1", metavar="I/N", help="run every Nth test, from the Ith on")


def pytest_generate_tests(metafunc):
    marker = metafunc.definition.get_closest_marker("ways")
    if not marker:
        return
    options = metafunc.config.option
    chosen = matrix.matching(f"{marker.args[0]} {TIERS_TAGS.get(options.tier, '')}")
    marks = {marker.name for marker in metafunc.definition.iter_markers()}
    if not (options.every_way or "every_way" in marks or options.tier in OWN_TIERS - {"conda"}):
        name = metafunc.function.__name__
        few = matrix.a_few(chosen, seed=name)
        if options.tier == "guest":
            few = matrix.one_of([way for way in few if "root" in way or "root" not in marks], name)
        chosen = matrix.main_ones(chosen, few) if "main" in marks else few
    metafunc.parametrize("way", chosen or [None], ids=str)


def belongs(item, options):
    marks = {marker.name for marker in item.iter_markers()}
    way = item.callspec.params.get("way", "") if hasattr(item, "callspec") else ""
    has_way = way is not None
    if "root" in marks and has_way and "rootless" in way:
        return False
    if "newer" in marks and not shutil.which("act", path=host.PATH):
        return False
    if f"{options.tier}_too" in marks and options.tier != "conda":
        return True
    if marks & OWN_TIERS or options.tier in OWN_TIERS - {"conda"}:
        return options.tier in marks & OWN_TIERS and has_way and (host.SYSTEMD or "guest" not in marks)
    if "v1" in marks and host.V2:
        return False
    if options.tier in {"guest", "v2"}:
        assert has_way or not host.SYSTEMD, f"{item.nodeid} has no way to run on cgroup v2, and is not marked v1"
        return "sandbox" not in marks and (options.tier == "v2" or "ci" in marks)
    return has_way and "guest" not in marks and (options.tier == "sandbox" or bool(marks & {"ways", "conda_too"}))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    part, parts = map(int, config.option.part.split("/"))
    items[:] = [item for item in items if belongs(item, config.option)][part::parts]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = (
            f"A test that doesn't apply is left out by a marker, never skipped: {report.longrepr}"
        )
    if report.failed:
        report.sections.append(("jobhook's log", "\n".join(remains.log_lines()[-60:])))
        if host.EMULATED:
            # At once as well: a guest that runs out of time never gets to the summary.
            print("", item.nodeid, report.longreprtext, *report.sections[-1], sep="\n")


@pytest.fixture
def way():
    """How the test starts tasks, unless it has a `ways` marker."""
    return matrix.matching("bare crun filter root")[0]


@pytest.fixture
def share():
    """A directory that the test shares with its tasks, whose working directory it is."""
    path = host.WORK / f"share-{next(serial)}"
    path.mkdir(parents=True)
    path.chmod(0o777)
    yield path
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture(autouse=True)
def jobhook(way):
    """The program, run as the way's user, with fresh settings and records and a job name of its own."""
    remains.forget_records()
    settings = {"runtime": shutil.which(way.runtime, path=host.PATH), "grace": "1s"}
    program = Jobhook(way.user, job=f"ci{next(serial)}", settings=settings)
    yield program
    remains.assert_none(program)


@pytest.fixture
def cleanup(jobhook, share):
    """Undoes what the test set up, before the check for remains."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def engine_for(jobhook, share, cleanup):
    """Makes an engine for a way, or for the first way with some tags."""

    def make(way, user=None):
        way = matrix.matching(way)[0] if isinstance(way, str) else way
        engine = ENGINES[way.launcher](way, user or way.user, jobhook.job, share)
        cleanup.callback(engine.close)
        return engine

    return make


@pytest.fixture
def engine(engine_for, way):
    return engine_for(way)


@pytest.fixture
def spawn(way, share, cleanup):
    """Starts a host process, by default as the way's user, and ends it after the test."""

    def start(*command, user=None, **options):
        process = (user or way.user).spawn(*command, cwd=share, **options)
        cleanup.callback(process.wait, host.PATIENCE)
        cleanup.callback(process.kill)
        return process

    return start

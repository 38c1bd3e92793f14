"""The ways to start a task, and what each guarantees on this host.

A test names the ways that suit it by tags. "podman|ctr root -hooks" means podman or ctr, as root, and not with
the hooks alone. The tags are:

    podman, bare, ctr, host      who starts it; "container" is any but host, which is `jobhook run`
    crun, runc                   the runtime
    hooks, filter, wrapper       prestart and poststop alone; with precreate; through jobhook-runtime
    root, rootless
    systemd, cgroupfs            who makes the container's cgroup
    cgroup, no-cgroup            whether the task has a cgroup of its own
    kernel, sampled              what holds the job's memory limit
    placed                       the task is under the job's cgroup for every controller
    lists                        leftovers are sure to be listed: containerd doesn't kill them first
    execs                        `exec` can enter the container's cgroup from where the tests run
"""

import dataclasses
import random

from .host import ROOT, SYSTEMD, TESTER, V2, User


@dataclasses.dataclass(frozen=True)
class Way:
    launcher: str
    runtime: str
    entry: str
    user: User
    systemd: bool = SYSTEMD

    @property
    def tags(self):
        cgroup = self.user == ROOT or (V2 and SYSTEMD)
        placed = cgroup and self.entry != "hooks"
        # containerd's `task rm --force` needs crun's `kill --all`, which can't find a moved container.
        moved = cgroup and not V2 and (self.launcher, self.runtime) != ("ctr", "crun")
        # A plain user can't move a process in from outside their manager; podman goes there first.
        execs = self.launcher != "host" and not (V2 and self.launcher == "bare" and self.user != ROOT)
        return {
            self.launcher,
            *(() if self.launcher == "host" else ("container", self.runtime, self.entry)),
            "root" if self.user == ROOT else "rootless",
            "systemd" if self.systemd else "cgroupfs",
            "cgroup" if cgroup else "no-cgroup",
            "kernel" if placed or moved else "sampled",
            *(("placed",) if placed else ()),
            *(() if (self.launcher, self.entry) == ("ctr", "hooks") else ("lists",)),
            *(("execs",) if execs else ()),
        }

    def __contains__(self, tag):
        return tag in self.tags

    @property
    def enforcement(self):
        return "kernel" if "kernel" in self else "sampled"

    def __str__(self):
        words = [self.launcher] if self.launcher == "host" else [self.launcher, self.runtime, self.entry]
        words.append("root" if self.user == ROOT else "rootless")
        return "-".join(words + ["cgroupfs"] * (self.systemd != SYSTEMD))


def all_ways():
    for runtime in ("crun", "runc"):
        for user in (ROOT, TESTER):
            for entry in ("filter", "hooks", "wrapper"):
                yield Way("bare", runtime, entry, user)
            for entry in ("filter", "hooks"):
                yield Way("podman", runtime, entry, user)
        if SYSTEMD:
            yield Way("bare", runtime, "filter", ROOT, systemd=False)
        for entry in ("wrapper", "hooks"):
            yield Way("ctr", runtime, entry, ROOT, systemd=False)
    for user in (ROOT, TESTER):
        yield Way("host", "crun", "run", user)


def matching(tags):
    def fits(way, term):
        return term[1:] not in way if term.startswith("-") else any(tag in way for tag in term.split("|"))

    return [way for way in all_ways() if all(fits(way, term) for term in tags.split())]


def main_ones(ways):
    if not SYSTEMD:
        bare_runc = matching("bare runc hooks")
        return [way for way in ways if "runc" not in way or way in matching("podman|ctr -hooks") + bare_runc]
    cells = matching("podman filter") + matching("ctr runc wrapper") + matching("bare crun hooks root")
    return [way for way in ways if way in cells]


def a_few(ways, seed):
    """A fixed choice that differs from test to test, so that the suite as a whole covers every way."""
    shuffled = random.Random(seed).sample(ways, len(ways))
    if SYSTEMD:
        # Under emulation, programs written in Go take seconds to start.
        return sorted(shuffled, key=lambda way: ("podman" in way or "ctr" in way, "runc" in way))[:1]
    if random.Random(seed).random() < 0.75:
        # An engine costs ten times what a bare runtime does. The last of each kind is the one kept.
        shuffled.sort(key=lambda way: "bare" in way or "host" in way)
    # One with a cgroup and one without: they have the least code in common.
    return list({"cgroup" in way: way for way in shuffled}.values())

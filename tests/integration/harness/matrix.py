"""The ways to start a task, and what each guarantees on this host.

A test names the ways that suit it by tags. "podman|ctr root -hooks" means podman or ctr, as root, and not with
the hooks alone. The tags are:

    podman, bare, ctr, docker,
    host                         who starts it; "container" is any but host, which is `jobhook run`
    crun, runc                   the runtime
    hooks, filter, wrapper       prestart and poststop alone; with precreate; through jobhook-runtime
    root, rootless
    no-manager                   systemd runs the host, but no manager for this user
    systemd, cgroupfs            who makes the container's cgroup
    cgroup, no-cgroup            whether the task has a cgroup of its own
    kernel, sampled              what holds the job's memory limit
    placed                       the task is under the job's cgroup for every controller
    lists                        leftovers are sure to be listed: containerd doesn't kill them first
    execs                        `exec` can enter the container's cgroup from where the tests run
"""

import dataclasses
import random

from .host import BATCH, EMULATED, ROOT, SYSTEMD, TESTER, V2, User


@dataclasses.dataclass(frozen=True)
class Way:
    launcher: str
    runtime: str
    entry: str
    user: User
    systemd: bool = SYSTEMD

    @property
    def tags(self):
        cgroup = self.user == ROOT or (V2 and self.user.has_manager)
        placed = cgroup and self.entry != "hooks"
        # containerd's `task rm --force` needs crun's `kill --all`, which can't find a moved container.
        moved = cgroup and not V2 and (self.launcher, self.runtime) != ("ctr", "crun")
        # A plain user can't move a process in from outside their manager; podman goes there first.
        execs = self.launcher != "host" and not (cgroup and self.launcher == "bare" and self.user != ROOT)
        return {
            self.launcher,
            *(() if self.launcher == "host" else ("container", self.runtime, self.entry)),
            "root" if self.user == ROOT else "rootless",
            *(("no-manager",) if self.user == BATCH else ()),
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
        return "-".join(words + ["nomanager" if self.user == BATCH else "cgroupfs"] * (self.systemd != SYSTEMD))


def all_ways():
    users = [(ROOT, SYSTEMD), (TESTER, SYSTEMD)] + [(BATCH, False)] * SYSTEMD
    for runtime in ("crun", "runc"):
        for user, systemd in users:
            for entry in ("filter", "hooks", "wrapper"):
                yield Way("bare", runtime, entry, user, systemd)
            for entry in ("filter", "hooks"):
                yield Way("podman", runtime, entry, user, systemd)
        if SYSTEMD:
            for entry in ("filter", "hooks"):
                yield Way("bare", runtime, entry, ROOT, systemd=False)
        for entry in ("wrapper", "hooks"):
            yield Way("ctr", runtime, entry, ROOT, systemd=False)
    yield Way("docker", "runc", "wrapper", ROOT)
    for user, systemd in users:
        yield Way("host", "crun", "run", user, systemd)


def matching(tags):
    def fits(way, term):
        return term[1:] not in way if term.startswith("-") else any(tag in way for tag in term.split("|"))

    return [way for way in all_ways() if all(fits(way, term) for term in tags.split())]


def main_ones(ways, few):
    if not EMULATED:
        bare_runc = matching("bare runc hooks")
        return [way for way in ways if "runc" not in way or way in matching("podman|ctr|docker -hooks") + bare_runc]
    cells = matching("podman crun filter") + matching("podman runc filter systemd") + matching("ctr|docker runc wrapper")
    cells += matching("bare crun hooks systemd")
    return [way for way in ways if way in cells + few]


def a_few(ways, seed):
    """A fixed choice that differs from test to test, so that the suite as a whole covers every way."""
    shuffled = random.Random(seed).sample(ways, len(ways))
    if random.Random(seed).random() < 0.75:
        # An engine costs ten times what a bare runtime does. The last of each kind is the one kept.
        shuffled.sort(key=lambda way: "bare" in way or "host" in way)
    # One as root, one rootless with a cgroup and one without: they have the least code in common.
    return list({("root" in way, "cgroup" in way): way for way in shuffled}.values())


def one_of(ways, seed):
    """For CI's share of the emulated tests. The v2 tier runs the others."""
    return random.Random(seed).sample(ways, min(len(ways), 1))

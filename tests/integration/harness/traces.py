"""Reads a trace back with babeltrace2."""

import dataclasses
import re

from .host import ROOT

# What `calls` does, and the marks that tell the job's calls from a bystander's.
LSEEK = "syscalls:sys_enter_lseek"
JOB, BYSTANDER = 1001, 1002

EVENT = re.compile(r"\[([\d.]+)\] (?:\S+ )?(\S+): (.*)")
FIELD = re.compile(r'(\w+) = ("(?:[^"\\]|\\.)*"|-?0x[0-9A-F]+|-?\d+)')


@dataclasses.dataclass
class Event:
    time: float
    name: str
    # Contexts and fields together; where both have a name, the field's value stands.
    fields: dict

    def __getitem__(self, field):
        return self.fields[field]


class Trace:
    def __init__(self, path):
        result = ROOT.run("babeltrace2", "--clock-seconds", "--no-delta", "--color=never", path)
        self.events = []
        for line in result.stdout.splitlines():
            time, name, rest = EVENT.fullmatch(line).groups()
            fields = {key: text[1:-1] if text[0] == '"' else int(text, 0) for key, text in FIELD.findall(rest)}
            self.events.append(Event(float(time), name, fields))
        warnings = result.stderr.splitlines()
        losses = [re.match(r"WARNING: Tracer discarded (\d+) event", line) for line in warnings]
        assert all(losses), result.stderr
        self.lost = sum(int(loss[1]) for loss in losses)

    def named(self, name):
        return [event for event in self.events if event.name == name]

    def calls(self, mark=JOB):
        """The events of `calls MARK`, under either back end's name for them."""
        return [event for event in self.events if event.name.endswith("lseek") and event.fields.get("fd") == mark]

    def offsets(self, mark=JOB):
        return [event["offset"] for event in self.calls(mark)]

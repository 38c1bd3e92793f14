"""A user who may use sudo, as a CI runner's does."""

import shutil
from pathlib import Path

from . import host


def allow(cleanup, rule="NOPASSWD:ALL", defaults=""):
    file = Path("/etc/sudoers.d/runner")
    file.write_text(f"{defaults}\ntester ALL=(ALL) {rule}\n")
    cleanup.callback(file.unlink, missing_ok=True)
    return file


def use(flavour, cleanup):
    """Puts sudo-rs first on PATH, if that is the flavour."""
    if flavour == "sudo-rs":
        link = Path("/usr/local/bin/sudo")
        link.symlink_to(shutil.which("sudo-rs", path=host.PATH))
        cleanup.callback(link.unlink)

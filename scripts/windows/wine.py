"""Wine 10 in a Debian 13 of its own, since Debian 12's Wine 8 cannot run the libraries."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "stereo-dsm-wine")
DEBIAN = CACHE / "debian"
DRIVE_C = DEBIAN / "wine/drive_c"

# The mounts are private, so they end with the shell, which also reaps Wine's processes.
_ENTER = """
root=$1 checkout=$2; shift 2
mkdir -p "$root/checkout"
mount --bind "$checkout" "$root/checkout"
mount --rbind /dev "$root/dev"
mount --rbind /sys "$root/sys"
mount -t proc proc "$root/proc"
chroot "$root" /usr/bin/env -i -C /checkout "$@"
"""
_MICROSOFT_RUNTIME = "ucrtbase,msvcp140,msvcp140_1,msvcp140_2,msvcp140_atomic_wait,vcruntime140"
_UNUSED = "mscoree,mshtml,winedbg,winebus.sys"  # these open dialogs, or poll for devices
_VARIABLES = {
    "HOME": "/root",
    "PATH": "/usr/bin",
    "XDG_RUNTIME_DIR": "/run",
    "LANG": "C.UTF-8",
    "WINEPREFIX": "/wine",
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": f"{_MICROSOFT_RUNTIME},vcruntime140_1,vcomp140=n,b;{_UNUSED}=",
    "KMP_AFFINITY": "disabled",  # Wine lacks the calls that Intel's OpenMP binds threads with
}
_PASSED_ON = ("OMP_NUM_THREADS", "OMP_WAIT_POLICY", "NUMBA_NUM_THREADS")


def set_up() -> None:
    for _ in unless_made(DEBIAN):
        if shutil.which("debootstrap") is None:
            subprocess.run(["apt-get", "update"], check=True)
            subprocess.run(["apt-get", "install", "--yes", "debootstrap"], check=True)
        options = ["--variant=minbase", "--include=wine,wine64"]
        subprocess.run(["debootstrap", *options, "trixie", DEBIAN, *_apt_mirror()], check=True)
    for _ in unless_made(DRIVE_C.parent):
        if run("sh", "-c", "wine wineboot --init && wineserver --wait"):
            raise SystemExit("Wine does not start.")


def run(*command: str, **variables: str) -> int:
    """Runs a Linux command in the chroot, in the checkout. Returns its exit status."""
    passed_on = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    settings = [f"{name}={value}" for name, value in (_VARIABLES | passed_on | variables).items()]
    # Wine's server dies with the namespace of processes, so nothing outlives a run.
    enter = ["unshare", "--mount", "--pid", "--kill-child", "sh", "-ec", _ENTER, "sh"]
    # Through a pipe, Windows programs see ordinary handles whatever make's output is.
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*enter, DEBIAN, CHECKOUT, *settings, *command], **pipes) as child:
        while chunk := child.stdout.read1():
            os.write(1, chunk)
    return child.returncode


def unless_made(folder: Path, recipe: str = "") -> Iterator[None]:
    """Yields once, with `folder` empty, unless an earlier run finished it by the same `recipe`."""
    stamp = folder / ".complete"
    if not (stamp.is_file() and stamp.read_text("utf-8") == recipe):
        print("Setting up", folder, flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        yield
        stamp.write_text(recipe, "utf-8")


def _apt_mirror() -> list[str]:
    """This machine's source of Debian, if it has one; debootstrap has a default."""
    if shutil.which("apt-get") is None:
        return []
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    return subprocess.check_output(query, text=True).split()[:1]

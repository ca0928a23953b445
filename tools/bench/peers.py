"""The ways to run a command that are compared. Each function raises Failure if it cannot be had."""

import ctypes
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from timing import Failure, Peer, run

CLONE_NEWNS = 0x20000
MS_REC = 0x4000
MS_PRIVATE = 0x40000
MNT_DETACH = 2

libc = ctypes.CDLL(None, use_errno=True)


@dataclass
class Site:
    runsbx: Path
    folder: Path  # Where commands start.
    state: Path  # For the peers' own files.


def locate(program: str) -> str:
    path = shutil.which(program)
    if not path:
        raise Failure(f"{program} is not installed")
    return path


def version_of(program: str) -> str:
    found = re.search(r"\d+\.\d\S*", run([program, "--version"], Path("/")))
    return found[0] if found else "of unknown version"


def native(site: Site) -> Peer:
    return Peer("native", "", [])


def runsbx(site: Site) -> Peer:
    return Peer("runsbx", version_of(str(site.runsbx)), [str(site.runsbx), "--"])


def proot(site: Site) -> Peer:
    program = locate("proot")
    return Peer("proot", version_of(program), [program],
                note="has no overlay, and writes to the host")


def gvisor(site: Site) -> Peer:
    program = locate("runsc")
    rootless = [] if os.geteuid() == 0 else ["--rootless"]
    prefix = [program, f"--root={site.state}/runsc", *rootless, "--network=none",
              "--ignore-cgroups", "do"]
    return Peer("gvisor", version_of(program), prefix,
                note="runsc --network=none --ignore-cgroups do, on its default platform")


def checked(call: str, result: int) -> None:
    if result != 0:
        raise Failure(f"{call}: {os.strerror(ctypes.get_errno())}")


def mount(kind: str, target: Path, options: str = "", flags: int = 0) -> None:
    checked(f"mount {kind}", libc.mount(kind.encode(), bytes(target), kind.encode(),
                                        ctypes.c_ulong(flags), options.encode()))


@contextmanager
def fresh_overlay(place: Path) -> Iterator[None]:
    """Mounts an overlay of / at PLACE/root, with its writes in memory."""
    mount("tmpfs", place)
    try:
        for name in "upper", "work", "root":
            (place / name).mkdir()
        mount("overlay", place / "root", f"lowerdir=/,upperdir={place}/upper,workdir={place}/work")
        yield
    finally:
        checked("umount", libc.umount2(bytes(place), MNT_DETACH))


def bubblewrap(site: Site) -> Peer:
    program = locate("bwrap")
    version = version_of(program)
    isolation = ["--proc", "/proc", "--dev", "/dev", "--unshare-pid", "--unshare-net",
                 "--unshare-ipc", "--unshare-uts", "--new-session", "--die-with-parent"]
    if "--tmp-overlay" in run([program, "--help"], site.folder):
        return Peer("bubblewrap", version,
                    [program, "--overlay-src", "/", "--tmp-overlay", "/", *isolation],
                    note="mounts a kernel overlay of / itself (--tmp-overlay), within its time")

    # Versions before 0.11 cannot. Mounting from here spares them the cost of further programs.
    checked("a mount namespace for the overlay", libc.unshare(CLONE_NEWNS))
    mount("none", Path("/"), flags=MS_REC | MS_PRIVATE)
    place = site.state / "overlay"
    place.mkdir()
    return Peer("bubblewrap", version, [program, "--bind", f"{place}/root", "/", *isolation],
                setting=lambda: fresh_overlay(place),
                note="its time includes the system calls that mount and drop a kernel overlay of /")


PEERS: dict[str, Callable[[Site], Peer]] = {
    make.__name__: make for make in (native, runsbx, bubblewrap, proot, gvisor)
}


def start(name: str, site: Site) -> Peer:
    """The peer, once it has shown that it runs a command in the right folder."""
    peer = PEERS[name](site)
    peer.time(["/bin/pwd"], site.folder, f"{site.folder}\n")
    return peer

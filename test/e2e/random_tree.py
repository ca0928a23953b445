"""Usage: random_tree.py prepare|change SEED COUNT, or random_tree.py describe

"change" makes COUNT random changes below the current folder, most of them to what is there.
"prepare" is the same for the host, without hard links and trusted attributes.
"describe" prints all about that tree that a snapshot must keep, a line a name.
"""

import contextlib
import os
import random
import shutil
import stat
import sys
import zlib
from collections.abc import Callable, Iterator

NAMES = [b"a", b"b", b"c", b"d", b"with space", b"new\nline", b"\x1b[31m", b"caf\xc3\xa9",
         b"cafe\xcc\x81", b"\xff\xfe", b"back\\slash", b"-", b"x" * 101, b"y" * 255, b".wh.a",
         b"_.wh.a", b".wh..wh..opq", b"PaxHeader", b"a=b%41"]
XATTRS = [b"user.a", b"user.b=c%20d", b"user.\xc3\xa9\xff", b"trusted.t"]
TIMES = [0, 1, -1_000_000_000, 1_234_567_890_123_456_789, 9_000_000_000_000_000_001]


def walk(folder: bytes = b".") -> Iterator[bytes]:
    yield folder
    if is_folder(folder):
        for name in sorted(os.listdir(folder)):
            yield from walk(folder + b"/" + name)


def is_folder(path: bytes) -> bool:
    return stat.S_ISDIR(os.lstat(path).st_mode)


class Changer:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.paths: list[bytes] = []

    def old(self, kind: Callable[[int], bool] = bool) -> bytes:
        return self.random.choice([p for p in self.paths[1:] if kind(os.lstat(p).st_mode)])

    def plain(self) -> bytes:
        return self.old(lambda mode: stat.S_ISREG(mode) or stat.S_ISDIR(mode))

    def new(self) -> bytes:
        folder = self.random.choice([path for path in self.paths if is_folder(path)])
        return folder + b"/" + self.random.choice(NAMES)

    def create(self) -> None:
        with open(self.new(), "xb") as file:
            file.write(self.random.randbytes(self.random.choice([0, 1, 511, 512, 5000, 300_000])))

    def write(self) -> None:
        with open(self.old(stat.S_ISREG), "r+b") as file:
            file.seek(self.random.choice([0, 100, 4096, 3_000_000]))
            file.write(self.random.randbytes(self.random.randint(1, 9000)))

    def remove(self) -> bytes:
        path = self.old()
        if is_folder(path):
            shutil.rmtree(path)
        else:
            os.unlink(path)
        return path

    def change(self, count: int, links: bool) -> None:
        pick = self.random.choice
        changes: list[Callable[[], object]] = [
            self.create, self.create, self.create, self.write, self.remove,
            lambda: os.mkdir(self.new()),
            lambda: os.mkdir(self.new()),
            lambda: os.mkdir(self.remove()),
            lambda: os.truncate(self.old(stat.S_ISREG), pick([0, 7, 5_000_000])),
            lambda: os.rename(self.old(), self.new()),
            lambda: os.rename(self.old(stat.S_ISDIR), self.new()),
            lambda: os.symlink(pick(NAMES + [b"/nowhere/" * 100, b"../missing"]), self.new()),
            lambda: os.mkfifo(self.new()),
            lambda: os.chmod(self.plain(), self.random.randrange(0o10000) | 0o700),
            lambda: os.lchown(self.old(), pick([0, 7, 3_000_000]), pick([0, 8, 4_000_000_000])),
            lambda: os.utime(self.old(), ns=(0, pick(TIMES)), follow_symlinks=False),
            lambda: os.setxattr(self.plain(), pick(XATTRS[:4 if links else 3]),
                                self.random.randbytes(pick([0, 1, 300]))),
            lambda: os.removexattr(self.plain(), pick(XATTRS)),
        ]
        if links:
            changes.append(lambda: os.link(self.old(stat.S_ISREG), self.new()))
        for _ in range(count):
            self.paths = list(walk())
            with contextlib.suppress(OSError, IndexError):
                pick(changes)()


def describe() -> None:
    first_names: dict[int, bytes] = {}
    for path in walk():
        st = os.lstat(path)
        facts: list[object] = [path, oct(st.st_mode), st.st_uid, st.st_gid, st.st_mtime_ns]
        if stat.S_ISLNK(st.st_mode):
            facts.append(os.readlink(path))
        else:
            facts += sorted((name, os.getxattr(path, name)) for name in os.listxattr(path))
        if stat.S_ISREG(st.st_mode):
            with open(path, "rb") as file:
                is_sparse = st.st_blocks * 512 < st.st_size - 1_000_000
                facts += [st.st_size, is_sparse, zlib.crc32(file.read()), st.st_nlink,
                          first_names.setdefault(st.st_ino, path)]
        print(ascii(facts))


if sys.argv[1] == "describe":
    describe()
else:
    Changer(int(sys.argv[2])).change(int(sys.argv[3]), links=sys.argv[1] == "change")

"""Usage: random_edits.py SEED COUNT

Makes COUNT random changes below the current folder, and then describes all that is there.
"""

import contextlib
import os
import pathlib
import random
import shutil
import stat
import sys

NAMES = ["a", "b", "c d", ".wh.e", "f\n\udcff"]


def pick(chance: random.Random) -> pathlib.Path:
    """A path that leads through no symlink, and may not exist."""
    path = pathlib.Path(chance.choice(NAMES))
    while path.is_dir() and not path.is_symlink() and chance.random() < 0.7:
        path /= chance.choice(NAMES)
    return path


def edit(chance: random.Random) -> None:
    path, action = pick(chance), chance.randrange(10)
    if action < 3:
        path.mkdir()
    elif action < 5 and not path.is_symlink():
        with path.open(chance.choice(["ab", "wb"])) as file:
            file.write(chance.choice([b"", b"line\n", chance.randbytes(9)]))
    elif action == 5:
        path.symlink_to(chance.choice(NAMES))
    elif action == 6 and not path.is_symlink():
        path.chmod(chance.choice([0o700, 0o755]))
    elif action == 7 and path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif action == 7:
        path.unlink()
    else:
        path.rename(pick(chance))


def describe(path: pathlib.Path) -> str:
    mode = path.lstat().st_mode
    held = os.readlink(path) if stat.S_ISLNK(mode) else stat.S_ISREG(mode) and path.read_bytes()
    return ascii((str(path), stat.filemode(mode), held))


def main(seed: str, count: str) -> None:
    chance = random.Random(seed)
    for _ in range(int(count)):
        with contextlib.suppress(OSError):
            edit(chance)
    for path in sorted(pathlib.Path(top, name) for top, *lists in os.walk(".")
                       for names in lists for name in names):
        print(describe(path))


main(*sys.argv[1:])

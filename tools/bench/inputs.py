"""The files that the workloads read: generated, so that every machine measures the same ones."""

import random
import tarfile
from functools import cached_property
from pathlib import Path

from timing import run

NEEDLE = "needle"


class Tree:
    """Text files of 1 to 8 KiB, 20 to a folder, three folders deep. Some hold NEEDLE."""

    def __init__(self, root: Path, files: int) -> None:
        self.name = root.name
        self.files = files
        self.needles = 0
        generator = random.Random(files)
        lines = [generator.randbytes(32).hex() + "\n" for _ in range(1000)]
        for number in range(files):
            folder = root / f"{number // 2000}/{number // 200 % 10}/{number // 20 % 10}"
            folder.mkdir(parents=True, exist_ok=True)
            text = generator.choices(lines, k=generator.randint(16, 126))
            if generator.random() < 0.1:
                text.append(NEEDLE + "\n")
                self.needles += 1
            (folder / f"file-{number}.txt").write_text("".join(text))


class Inputs:
    """Each is made when a workload first asks for it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def large_tree(self) -> Tree:
        return Tree(self.folder / "large", 20_000)

    @cached_property
    def small_tree(self) -> Tree:
        return Tree(self.folder / "small", 2_000)

    def program(self, name: str) -> Path:
        """Built from the C file of that name, beside this one."""
        program = self.folder / name
        if not program.exists():
            source = Path(__file__).resolve().with_name(f"{name}.c")
            run(["cc", "-O2", "-pthread", "-o", str(program), str(source)], self.folder)
        return program

    def archive(self, tree: Tree) -> str:
        name = f"{tree.name}.tar"
        with tarfile.open(self.folder / name, "w", format=tarfile.GNU_FORMAT) as archive:
            archive.add(self.folder / tree.name, tree.name)
        return name

    def bulk(self, files: int, size: int) -> str:
        """A tree of equally large files, 50 to a folder."""
        generator = random.Random(size)
        for number in range(files):
            folder = self.folder / f"bulk/{number // 1000}/{number // 50 % 20}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"file-{number}").write_bytes(generator.randbytes(size))
        return "bulk"

    def c_program(self, functions: int) -> str:
        """Includes the usual headers, and prints how many of its functions it called."""
        headers = "errno fcntl math pthread signal stdio stdlib string sys/socket sys/stat unistd"
        lines = [f"#include <{header}.h>" for header in headers.split()]
        lines += [f"int f{n}(const char *s) {{ int sum = 0; "
                  f"while (*s) sum += *s++ % {n + 2} + 1; return sum > 0; }}"
                  for n in range(functions)]
        calls = " + ".join(f"f{n}(argv[0])" for n in range(functions))
        lines.append(f'int main(int argc, char **argv) {{ printf("%d\\n", {calls}); }}')
        (self.folder / "program.c").write_text("\n".join(lines))
        return "program.c"

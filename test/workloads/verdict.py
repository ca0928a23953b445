"""What became of one comparison."""

from dataclasses import dataclass, field

PASS, FAIL, SKIP = "ok", "FAIL", "skip"


@dataclass
class Verdict:
    outcome: str
    name: str
    summary: str
    details: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        head = f"{self.outcome:<4}  {self.name:<24} {self.summary}"
        return "\n".join([head, *(f"        {line}" for line in self.details)])

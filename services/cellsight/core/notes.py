"""What a task has to say beside its outputs."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Notes:
    """What a task decided about its input, and what the user must be told.

    Notes are for people. What a later task acts on is a typed record among the task's outputs.
    """

    decisions: dict[str, Any] = field(default_factory=dict)
    # These three hold whole sentences.
    warnings: list[str] = field(default_factory=list)
    not_assessed: list[str] = field(default_factory=list)
    methods: list[str] = field(default_factory=list)

    def add(self, other: "Notes") -> None:
        self.decisions |= other.decisions
        self.warnings += other.warnings
        self.not_assessed += other.not_assessed
        self.methods += other.methods

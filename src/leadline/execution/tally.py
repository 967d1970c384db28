"""What one call trained, and how long that took."""

import dataclasses


@dataclasses.dataclass
class Work:
    """What one call did. `spans` are the stretches of wall time in which some job was training."""

    env_steps: int = 0
    member_updates: int = 0
    spans: list[tuple[float, float]] = dataclasses.field(default_factory=list)
    failures: dict[str, str] = dataclasses.field(default_factory=dict)

    @property
    def train_seconds(self) -> float:
        total, reached = 0.0, -float("inf")
        for start, end in sorted(self.spans):
            total += max(end - max(start, reached), 0)
            reached = max(reached, end)
        return total

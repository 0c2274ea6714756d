"""How many requests go into a round, whose replies are saved when it ends."""

ROUND_SECONDS = 20  # A scheduler usually allows 30 between SIGTERM and the kill.
_MOST = 256  # The pace can drop suddenly, as when long replies begin.
# A round ends by waiting for its slowest request, so a wide back end gets a multiple of its width.
_WAVES = 4


class RoundSize:
    """Starts with what the back end takes at once, and follows the time that rounds take."""

    def __init__(self, width: int) -> None:
        self.width = self.size = width

    def note(self, answered: int, seconds: float) -> None:
        """Failures do not count, since they may be far quicker than replies."""
        fitting = answered * ROUND_SECONDS / max(seconds, 1e-6)
        size = min(fitting, _WAVES * self.size, max(_MOST, _WAVES * self.width))
        self.size = self.width * max(1, int(size / self.width))

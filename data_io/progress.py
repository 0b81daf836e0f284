"""How long work tells its caller where it stands."""

from collections.abc import Callable

OnProgress = Callable[[int, int], object]
"""Receives (done, total)."""

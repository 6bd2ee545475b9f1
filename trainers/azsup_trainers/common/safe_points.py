"""What long work is handed, so that a pause or a stop is answered while it goes on."""

from collections.abc import Callable

SafePoint = Callable[[], None]
"""Called between pieces of work. It may wait, save or raise."""

Tick = Callable[[float], None]
"""A safe point that is also told the work done since the last."""

"""The live ward. It needs the `serve` extra."""

from wardwatch.adapters.monitor.events import Event
from wardwatch.adapters.monitor.monitor import Monitor
from wardwatch.adapters.settings import Settings

__all__ = ["Event", "Monitor", "Settings"]

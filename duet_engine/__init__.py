"""DuET Lab's engine. `duet_engine.api` is the documented way in."""

__version__ = "0.5.0"

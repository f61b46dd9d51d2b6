"""Running stages. Only worker processes import this."""

import duet_engine.detectors  # noqa: F401  (sets Ultralytics' environment before anything imports it)

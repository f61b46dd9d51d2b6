"""From an experiment and its data to a graph of stages. Nothing here trains."""

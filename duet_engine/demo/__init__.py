"""The demo: drawn street scenes, and an experiment on them that needs no download."""

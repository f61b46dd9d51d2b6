"""Detections side by side."""

"""What the stored stages say: scores, curves, progress, tables and figures."""

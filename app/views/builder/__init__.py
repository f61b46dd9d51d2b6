"""The sequence builder."""

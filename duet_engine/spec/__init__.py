"""What an experiment is, and what can go into one."""

"""Getting a plan's stages run: on this machine, through Slurm, or on another machine."""

"""The settings, the loop that carries them out, and the run that results."""

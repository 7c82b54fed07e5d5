"""mrjob's runners for this machine, and what Nightmill adds to all runners. Start at `base`."""

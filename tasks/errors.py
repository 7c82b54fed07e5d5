"""Errors that are shown to the user as a message, without Nightmill's own traceback."""


class NightmillError(Exception):
    """A user error. The message names the file or option, and says how to correct it."""


class JobError(NightmillError):
    """A job's own code failed. The message holds the job's traceback and its input file."""

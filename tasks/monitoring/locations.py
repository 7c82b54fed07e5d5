"""Where the run history is kept."""

import os
from pathlib import Path


def get_state_directory() -> Path:
    """Return `$XDG_STATE_HOME/nightmill`, which may not exist yet."""
    state_home = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return Path(os.path.abspath(os.path.expanduser(state_home)), "nightmill")


def get_live_file_path(state_directory: Path, run_id: str) -> Path:
    """Return the file that a run keeps locked while it lives, and that its tasks report to."""
    return state_directory / "running" / run_id

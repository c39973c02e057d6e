"""Where compiled programs and installed tools are kept, for each user."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """The folder named by OGIVE_CACHE, or else the platform's usual one. It may not exist yet."""
    chosen = os.environ.get("OGIVE_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("ogive", False)

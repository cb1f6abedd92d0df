"""Paths inside the commands that we print for users to paste."""

import os
import re
import shlex
from pathlib import Path


def quoted(path: Path | str) -> str:
    """In double quotes if it needs any, which cmd.exe and POSIX shells read alike."""
    text = str(path).replace(os.sep, "/")
    if re.fullmatch(r"[\w@+:./-]+", text):
        return text
    if os.name != "nt" and re.search(r'[$`"\\!]', text):  # these stay special in double quotes
        return shlex.quote(text)
    return f'"{text}"'

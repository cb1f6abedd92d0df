"""Commands that we print for users to paste."""

import csv
import io
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def quoted(path: Path | str) -> str:
    """In double quotes if it needs any, which cmd.exe and POSIX shells read alike."""
    text = path.as_posix() if isinstance(path, Path) else path
    if re.fullmatch(r"[\w@+:./-]+", text):
        return text
    if os.name != "nt" and re.search(r'[$`"\\!]', text):  # these stay special in double quotes
        return shlex.quote(text)
    return f'"{text}"'


def listed(names: list[str]) -> str:
    """Comma-separated, with quotes around a name that has a comma of its own."""
    csv.writer(line := io.StringIO(), lineterminator="").writerow(names)
    return line.getvalue()


def command(start: str, options: Mapping[str, Any]) -> str:
    """A command of ours. True stands for a flag, and None, False or [] for an option left out."""
    words = ["market-sim", start]
    for name, value in options.items():
        if value is None or value is False or value == []:
            continue
        words.append(f"--{name.replace('_', '-')}")
        if value is not True:
            words.append(quoted(listed(value) if isinstance(value, list) else str(value)))
    return " ".join(words)

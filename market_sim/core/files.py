"""Writing a file so that it is there whole or not at all."""

import os
from pathlib import Path
from uuid import uuid4


def sync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def write_whole(path: Path, content: bytes) -> None:
    """A crash or a full disk leaves any earlier file as it was."""
    scratch = path.with_name(f".{uuid4().hex}.part")
    try:
        scratch.write_bytes(content)
        sync(scratch)
        scratch.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)

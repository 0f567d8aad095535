"""Compiled code on disk. A cache only saves time: whatever is wrong with it, we compile again.

Numba's own cache runs any bytes that it finds. Here a file starts with a checksum of the rest and
of all that the code was compiled from, and appears under its name only when it is complete.
"""

import hashlib
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import llvmlite
import numba
import platformdirs
from numba.core.registry import cpu_target

from lenet.functional.squash import A, S
from lenet.kernels.native import lanes

# Read at import, so that old code is never stored under the checksum of a file edited since.
_SOURCES = [path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))]


class Entry:
    def __init__(self, name: str) -> None:
        origin = (
            *(name, A, S),  # the only constants that are compiled in from elsewhere
            *(cpu_target.target_context.codegen().magic_tuple(), lanes.LANES),  # system and CPU
            *(numba.__version__, llvmlite.__version__, sys.version),
        )
        self.key = hashlib.sha256(b"".join([*_SOURCES, repr(origin).encode()])).digest()
        root = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("lenet"))
        self.path = root / "kernels" / f"{name}-{self.key.hex()[:16]}.bin"

    def read(self) -> bytes | None:
        """Exactly what was written, or nothing."""
        try:
            stored = self.path.read_bytes()
        except OSError:
            return None
        checksum, content = stored[:32], stored[32:]
        return content if checksum == self._checksum(content) else None

    def write(self, content: bytes) -> None:
        partial = self.path.with_suffix(f".{uuid.uuid4().hex}")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(self._checksum(content) + content)
            partial.replace(self.path)
        except OSError as error:
            with suppress(OSError):
                partial.unlink()
            sys.stderr.write(
                f"Could not keep the kernel in {self.path.parent} ({error.strerror}). To compile "
                "it only once, set NUMBA_CACHE_DIR to another folder.\n"
            )

    def _checksum(self, content: bytes) -> bytes:
        return hashlib.sha256(self.key + content).digest()

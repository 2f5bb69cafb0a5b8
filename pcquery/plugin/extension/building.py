"""Compile the relay, and give it the footer and the signature that DuckDB asks of an extension."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa, utils

from pcquery.errors import InputError
from pcquery.rules.text import printable

_SOURCES = Path(__file__).parent
_FLAGS = (
    "-std=gnu11",
    "-O2",
    "-Wall",
    "-Wextra",
    "-Werror",
    "-shared",
    "-fPIC",
    "-pthread",
    "-fvisibility=hidden",
)
_START = (
    "import sys; sys.path.insert(0, sys.argv[1]); from pcquery.plugin.extension.child import serve; serve()"
)
_C_API = "v1.2.0"
_FIELD_BYTES = 32
_HASHED_BYTES = 1 << 20  # DuckDB hashes a file in parts of this size, and signs the hash of their hashes.


def compiled(more_flags: Sequence[str] = ()) -> bytes:
    """Return the relay as a shared library. It will start this very Python, whatever the host's PATH."""
    words = [sys.executable, "-E", "-P", "-c", _START, str(_SOURCES.parents[2])]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "command.h").write_text(f"#define COMMAND {', '.join(map(_c_string, words))}\n")
        library, sources = Path(folder, "relay.so"), sorted(map(str, _SOURCES.glob("*.c")))
        command = [*_compiler(), *_FLAGS, *more_flags, "-I", folder, *sources, "-o", str(library)]
        # Zig's caches go into the temporary folder too, so that nothing is left behind.
        variables = os.environ | {"ZIG_GLOBAL_CACHE_DIR": folder, "ZIG_LOCAL_CACHE_DIR": folder}
        result = subprocess.run(
            command, env=variables, capture_output=True, text=True, errors="replace", check=False
        )
        if result.returncode:
            cause = next(
                (line for line in result.stderr.splitlines() if "error" in line), result.stderr[:200]
            )
            raise InputError(
                f"The compiler failed ({printable(cause.strip())}); install the C library's headers, or run "
                'pip install "pcquery[compiler]".'
            )
        return library.read_bytes()


def _compiler() -> list[str]:
    if os.name != "posix":
        raise InputError("The extension does not run on Windows; use `pcquery shell`, or WSL.")
    if find_spec("ziglang"):
        return [sys.executable, "-m", "ziglang", "cc", "-s"]
    if found := shutil.which("cc"):
        return [found]
    raise InputError('There is no C compiler called cc; install one, or run pip install "pcquery[compiler]".')


def _c_string(text: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'


def signed(library: bytes, platform: str) -> tuple[bytes, str]:
    """Return the extension's file, and the public key that verifies it. The private key is not kept."""
    fields = ("", "", "", "C_STRUCT", version("pcquery"), _C_API, platform, "4")
    content = library + b"".join(field.encode().ljust(_FIELD_BYTES, b"\0") for field in fields)
    parts = (content[start : start + _HASHED_BYTES] for start in range(0, len(content), _HASHED_BYTES))
    digest = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).digest()
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    signature = key.sign(digest, padding.PKCS1v15(), utils.Prehashed(hashes.SHA256()))
    public = key.public_key().public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    return content + signature, public.decode()

"""Keeping credentials and signed query strings out of messages and files."""

import base64
import os
import re
import secrets
from typing import Any

_KEY_VARIABLE = "MMGDV_SECRET_KEY"
_USER_INFO = re.compile(r"(?<=://)[^\s/?#]*@")
# The query of a URL or of a `/vsicurl?` path. It ends before a sentence's punctuation.
_QUERY = re.compile(r"""((?:://|/vsi)[^\s?]*)\?\S*?(?=[.,:;'"`)]*(?:\s|$))""")


def redact_urls(text: str) -> str:
    """Remove the user name, password and query string of every URL in ``text``."""
    return _QUERY.sub(r"\1", _USER_INFO.sub("", text))


class Secret:
    """A string that is hidden by ``str`` and ``repr``, and encrypted when it is pickled.

    Slurm jobs are pickled to disk. The key is random, and is stored only in an environment
    variable, which worker processes and Slurm jobs inherit.
    """

    def __init__(self, value: str) -> None:
        self.value = value
        os.environ.setdefault(
            _KEY_VARIABLE, base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()
        )

    def __repr__(self) -> str:
        return "Secret()"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and self.value == other.value

    def __hash__(self) -> int:
        return hash(self.value)

    def __reduce__(self) -> tuple[Any, ...]:
        return _decrypt_secret, (_get_cipher().encrypt(os.fsencode(self.value)),)


def _decrypt_secret(token: bytes) -> Secret:
    return Secret(os.fsdecode(_get_cipher().decrypt(token)))


def _get_cipher() -> Any:
    from cryptography.fernet import Fernet

    return Fernet(os.environ[_KEY_VARIABLE])

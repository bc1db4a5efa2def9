"""Captures the launches of unchanged Python code, with or without a GPU.

`Session` writes each distinct launch into a folder, which `warpcheck verify --captures` reads. Each
other module hooks one library, when that is imported.
"""

from .options import add_options, verify
from .session import Session

__all__ = ["Session", "add_options", "verify"]

"""`python -m warpcheck` is the program."""

import os
import sys

from ._program import find

os.execv(find(), ["warpcheck", *sys.argv[1:]])

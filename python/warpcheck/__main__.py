"""`python -m warpcheck script.py` verifies what a script launches. All else is the program."""

import argparse
import os
import runpy
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

from ._capture import Session, add_options, verify
from ._program import find


def _run(session: Session, script: str, arguments: list[str]) -> None:
    sys.argv, sys.path[0] = [script, *arguments], os.path.dirname(os.path.abspath(script))
    session.start()
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as end:
        if end.code:
            session.miss(script, f"the script ended with {end.code!r}")
    except Exception as error:  # noqa: BLE001
        traceback.print_exc()
        session.miss(script, f"the script stopped at {type(error).__name__}: {error}")


def _main() -> int:
    words = sys.argv[1:]
    is_script = any(word.endswith(".py") for word in words)
    if not is_script or not (words[0].startswith("--") or words[0].endswith(".py")):
        os.execv(find(), ["warpcheck", *words])
    parser = argparse.ArgumentParser("python -m warpcheck", description=__doc__)
    add_options(parser.add_argument, "")
    parser.add_argument("--verbose", action="store_true", help="list the launches that hold too")
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    chosen = parser.parse_args()
    if not os.path.isfile(chosen.script):
        parser.error(f"{chosen.script} is not a file")
    here = os.getcwd()
    with tempfile.TemporaryDirectory(prefix="warpcheck") as scratch:
        _run(Session(Path(scratch), chosen.warpcheck_arch), chosen.script, chosen.arguments)
        os.chdir(here)
        sys.stdout.flush()
        return subprocess.call(verify(Path(scratch), chosen, chosen.verbose))


if __name__ == "__main__":
    sys.exit(_main())

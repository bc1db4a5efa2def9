"""`pytest --warpcheck`."""

import subprocess
import sys
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from ._capture import Session, add_options, verify
from ._capture.comparisons import pass_comparisons

_PLUGIN = pytest.StashKey["_Plugin"]()
# Why a test may have made fewer launches than it does with a GPU.
_SHORTENED = {
    "stopped": "stopped at an assertion",
    "guessed": "took an integer from a kernel that did not run",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("warpcheck", "proving GPU kernels")
    group.addoption(
        "--warpcheck", action="store_true", help="verify each kernel that the tests launch"
    )
    add_options(group.addoption, "warpcheck-")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # A `conftest.py` may already ask whether there is a GPU.
    if early_config.known_args_namespace.warpcheck:
        early_config.stash[_PLUGIN] = _Plugin(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    if config.option.warpcheck:
        plugin = config.stash.get(_PLUGIN, None) or _Plugin(config, config.option)
        if hasattr(config, "workerinput"):
            plugin.session.folder = Path(config.workerinput["warpcheck"])
        config.pluginmanager.register(plugin)


class _Plugin:
    def __init__(self, config: pytest.Config, chosen: Any) -> None:
        scratch = tempfile.TemporaryDirectory(prefix="warpcheck")
        config.add_cleanup(scratch.cleanup)
        self.session = Session(Path(scratch.name), chosen.warpcheck_arch)
        self.session.start()
        self._shortened: dict[str, list[str]] = {cause: [] for cause in _SHORTENED}
        self._report = ""

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["warpcheck"] = str(self.session.folder)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self.session.begin(item.nodeid)
        if self.session.card and (module := getattr(item, "module", None)):
            pass_comparisons(module)
        try:
            return (yield)
        finally:
            self.session.begin(None)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self.session.is_guessing and call.when == "call":
            report.user_properties.append(("warpcheck", "guessed"))
        error = call.excinfo and call.excinfo.value
        if not report.failed or error is None or item.get_closest_marker("xfail"):
            return report
        if self.session.has_skipped and isinstance(error, AssertionError):
            report.outcome, report.longrepr = "passed", None
            report.user_properties.append(("warpcheck", "stopped"))
        else:
            self.session.fail(error)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for cause, tests in self._shortened.items():
            if ("warpcheck", cause) in report.user_properties:
                tests.append(report.nodeid)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        chosen = session.config.option
        is_over = session.exitstatus not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        if hasattr(session.config, "workerinput") or is_over or chosen.collectonly:
            return
        command = verify(self.session.folder, chosen, chosen.verbose > 1)
        ran = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding=sys.getfilesystemencoding(),
            errors="replace",
            check=False,
        )
        self._report = ran.stdout.strip()
        if ran.returncode:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self._report:
            return
        terminalreporter.section("warpcheck")
        terminalreporter.line(self._report)
        if self.session.card:
            terminalreporter.line("\nThere is no GPU, so no kernel ran, and no result counted.")
        for cause, tests in self._shortened.items():
            if tests:
                terminalreporter.line(f"These {_SHORTENED[cause]}, and may launch more on a GPU:")
                terminalreporter.line("\n".join(f"  {test}" for test in tests))

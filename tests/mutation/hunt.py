"""Change each decision that makes a verdict, and list the changes that no test notices.

`survived` means that tests took the changed path and passed; `unreached`, that none took it;
`undecided`, that the time for one mutant ran out first. Such a mutant needs a test if it can
change a verdict. Many cannot: they only undo a shortcut, or reword a report.
"""

import argparse
import gc
import importlib
import os
import re
import signal
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

from mutation import probes as probing
from mutation.targets import MODULES, PROCESS_FIXTURES, TESTS

_SURVIVED, _UNDECIDED = 255, 254
_HANG_SECONDS = 30
_PYTEST_FLAGS = ("-qq", "--assert=plain", "-p", "no:cacheprovider", "-p", "pytest_asyncio.plugin")


class Hunt:
    """A pytest plugin. It runs each test once as it is, and then forks once for each mutant."""

    def __init__(self, probes, modules, options):
        self._probes, self._options = probes, options
        members = (member for module in modules for member in vars(module).values())
        self._caches = [member for member in members if hasattr(member, "cache_clear")]
        self._tests_of = defaultdict(list)
        self._seconds = {}
        self._kills = defaultdict(Counter)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self):
        from hypothesis import Phase, settings

        settings.register_profile("hunt", settings(), max_examples=25, phases=[Phase.generate])
        settings.load_profile("hunt")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call):
        if call.excinfo and self._probes.active is not None:
            os._exit(self._position)  # A traceback would cost more than the test did.

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session):
        if session.testsfailed:
            pytest.exit("Some tests cannot be collected.", 2)
        for test in session.items:
            if PROCESS_FIXTURES.isdisjoint(test.fixturenames):
                self._observe(test)
        gc.freeze()
        counts = Counter()
        for number, mutant in enumerate(self._probes.mutants):
            if self._is_wanted(mutant):
                counts[fate := self._fate(number, mutant)] += 1
                if fate != "killed":
                    print(fate, mutant, flush=True)
        print(f"{counts.total()} mutants:", *(f"{n} {fate}" for fate, n in counts.most_common()))
        return True

    def _is_wanted(self, mutant):
        again = self._options.again
        return again is None or _without_lines(f" {mutant}\n") in again

    def _passes(self, test):
        for cache in self._caches:
            cache.cache_clear()
        return all(report.passed for report in runtestprotocol(test, log=False))

    def _observe(self, test):
        self._probes.reached.clear()
        began = time.process_time()
        if not self._passes(test):
            print(f"left out, as it does not pass: {test.nodeid}", flush=True)
            return
        self._seconds[test] = time.process_time() - began
        for number in self._probes.reached:
            self._tests_of[number].append(test)

    def _fate(self, number, mutant):
        """Cheap tests go first, above all those that killed a mutant of the same function."""
        kills = self._kills[mutant.module, mutant.function]
        tests = sorted(
            self._tests_of[number], key=lambda test: self._seconds[test] / (1 + 20 * kills[test])
        )
        if not tests:
            return "unreached"
        if not (child := os.fork()):
            try:
                os._exit(self._try(number, tests))
            finally:
                os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status in (_SURVIVED, _UNDECIDED):
            return "survived" if status == _SURVIVED else "undecided"
        kills[tests[max(status, 0)]] += 1
        return "killed"

    def _try(self, number, tests):
        self._probes.active = number
        for position, test in enumerate(tests):
            if time.process_time() > self._options.seconds:
                return _UNDECIDED
            self._position = min(position, _UNDECIDED - 1)
            signal.alarm(_HANG_SECONDS)
            signal.setitimer(signal.ITIMER_PROF, 2 + 5 * self._seconds[test])
            self._passes(test)
        return _SURVIVED


def _run_in_process(pytester, *arguments, timeout=None):
    """In place of a pytest in a process of its own, which would not see the mutant."""
    return pytester.runpytest_inprocess(*arguments)


def _without_lines(text):
    return re.sub(r":\d+ ", " ", text)


def main():
    parser = argparse.ArgumentParser(
        prog="scripts/mutate",
        description=__doc__,
        epilog="Example: scripts/mutate grade.gates --tests grade",
    )
    parser.add_argument("parts", nargs="*", help="parts of modules' names, such as pin.judging")
    parser.add_argument(
        "--tests", nargs="+", default=TESTS, metavar="PATH", help="folders or files in tests/"
    )
    parser.add_argument(
        "--seconds", type=float, default=10, help="CPU time for one mutant (default: 10)"
    )
    parser.add_argument(
        "--again",
        type=lambda path: _without_lines(Path(path).read_text()),
        metavar="FILE",
        help="try only the mutants that an earlier hunt listed",
    )
    options = parser.parse_args()
    if unknown := probing.unknown_names(MODULES):
        parser.error(f"tests/mutation/targets.py names what does not exist: {', '.join(unknown)}")
    names = [name for name in MODULES if any(part in name for part in options.parts or [""])]
    if not names:
        parser.error(f"no such module. They are {', '.join(MODULES)}")
    probes = probing.install({name: MODULES[name] for name in names})
    hunt = Hunt(probes, [importlib.import_module(name) for name in names], options)
    paths = [f"tests/{path}" for path in options.tests]
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # Each plugin adds to every test's time.
    pytest.Pytester.runpytest_subprocess = _run_in_process
    return pytest.main([*_PYTEST_FLAGS, *paths], plugins=[hunt])


if __name__ == "__main__":
    sys.exit(main())

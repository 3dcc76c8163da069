from mutation.probes import unknown_names
from mutation.targets import MODULES


def test_every_target_exists():
    assert unknown_names(MODULES) == []


def test_a_module_or_function_that_has_moved_is_named():
    targets = {"spanlock.gone": "", "spanlock.comparison.compare": "compare gone"}
    assert unknown_names(targets) == ["spanlock.gone", "spanlock.comparison.compare.gone"]

"""What one run of a test is for, where the plugin runs it more than once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import pytest

from spanlock.run.message import Prompt
from spanlock.workflow.task import Task


@dataclass(frozen=True)
class RunPurpose:
    kind: Literal["as asked", "sample", "verify"] = "as asked"
    """A sample is live and a verification pinned, whatever the flags. Neither writes."""
    prepare: Callable[[Task], Task] = lambda task: task
    """Gives the task that a block is to do in place of its own."""
    began_with: Prompt | None = None
    """The first prompt of the test's first run."""


PURPOSE = pytest.StashKey[RunPurpose]()

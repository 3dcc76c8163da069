"""The pins of one in-process replay."""

import sys
from collections.abc import Callable, Collection

from spanlock.capture.gate import decorated_names
from spanlock.pin.adapters.table import is_called_by_a_framework, traces_a_framework
from spanlock.pin.journal import Journal
from spanlock.pin.model.endpoint import Endpoint
from spanlock.pin.network import Guard
from spanlock.pin.tools.pins import ToolPins
from spanlock.run.step import Step


class Controls:
    def __init__(
        self,
        journal: Journal,
        functions: Collection[str],
        notice_new_frameworks: Callable[[], None],
    ) -> None:
        self.journal = journal
        self.tools = ToolPins(journal)
        self.guard = Guard(journal)
        self.endpoint = Endpoint(journal, self._objection) if journal.plan.model else None
        self.notice_new_frameworks = notice_new_frameworks
        self._asked_for: dict[int | None, list[Step]] = {}
        for step in self.tools.pinned:
            if step.name not in functions:
                self._asked_for.setdefault(step.cause, []).append(step)

    def _objection(self, step: Step) -> str | None:
        """Handing over a request for a tool that nothing intercepts would run the real tool."""
        tools = {tool.name: tool for tool in self._asked_for.get(step.index, ())}
        name = next((name for name, tool in tools.items() if not _can_be_intercepted(tool)), None)
        return name and not_intercepted(name, "would run")


def _can_be_intercepted(tool: Step) -> bool:
    if tool.name in decorated_names:
        return True
    # A framework's instrumentor would have given it a span, had the framework called it.
    is_called_by_hand = tool.evidence != "span" and traces_a_framework(tool.instrumentor)
    if not is_called_by_hand and is_called_by_a_framework():
        return True
    return "mcp.client.session" in sys.modules and (
        "mcp" in tool.instrumentor or _has_mcp_session()
    )


def not_intercepted(name: str, what: str) -> str:
    entry = f"[{name}]" if name.isidentifier() else f"{{{name!r}: function}}"
    return (
        f"the tool {name} cannot be intercepted and {what} for real. "
        f"Pass its function in tools={entry}, or decorate it with @spanlock.tool. "
        "To let it run, pin the other tools by name."
    )


def _has_mcp_session() -> bool:
    """Older MCP clients emit no spans, and many frameworks import the package without using it."""
    import gc

    session = sys.modules["mcp.client.session"].ClientSession
    return any(type(holder) is session for holder in gc.get_referrers(session))

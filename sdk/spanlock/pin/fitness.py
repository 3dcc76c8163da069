"""Whether a bundle has what its pins need. This is settled before the agent starts."""

from spanlock.errors import SpanlockError
from spanlock.pin.plan import Override, Plan
from spanlock.run import message as kinds
from spanlock.run.manifest import ANY_STEP, ContentLevel
from spanlock.run.privacy.redacted import readable_run
from spanlock.run.run import Run

_SERVABLE = frozenset({kinds.TEXT, kinds.REASONING, kinds.TOOL_CALL, kinds.OUTPUT_CALL})


def needed_level(plan: Plan, level: ContentLevel) -> ContentLevel:
    """A redacted bundle stays so, and is replayed from its block store."""
    return "full" if plan.pins_tools and level == "standard" else level


def fit_for(plan: Plan, run: Run, record_again: str) -> Run:
    """The run with its content readable. `record_again` is the command that makes a fit one."""
    run = readable_run(run)
    if fault := _lack(plan, run):
        raise SpanlockError(
            f"{run.origin or 'The run'} cannot be replayed: {fault} Then record it again: "
            f"{record_again}"
        )
    tools = sorted({step.name for step in run.steps if step.kind == "tool"})
    if unknown := sorted(plan.tool_names - set(tools)):
        raise SpanlockError(
            f"pin={unknown[0]!r} is not 'model', 'tools' or a tool that the run calls "
            f"({', '.join(tools) or 'none'}). Mend the name."
        )
    show = f"See the steps: spanlock show {run.origin or 'BUNDLE'}"
    for override in plan.overrides:
        if fault := _misfit(override, plan, run):
            raise SpanlockError(f"Override({override.target!r}) {fault}. {show}")
    for index in () if isinstance(plan.finish_order, str) else plan.finish_order or ():
        if index not in range(len(run.steps)) or run.steps[index].kind != "tool":
            raise SpanlockError(f"finish_order names step {index}, which is no tool call. {show}")
    if plan.finish_order is not None and not plan.pins_tools:
        raise SpanlockError(
            "finish_order orders pinned tools, and none is pinned. Add pin='tools'."
        )
    return run


def _lack(plan: Plan, run: Run) -> str | None:
    for gap in run.manifest.gaps:
        step = None if gap.step is None else run.steps[gap.step]
        needed = (
            gap.field == ANY_STEP
            or step is None
            or (step.kind == "model" and plan.model and (gap.field == "output" or plan.pin_prompts))
            or (step.kind == "tool" and plan.pins_tool(step.name))
        )
        if needed:
            return f"{gap.reason}{'' if gap.step is None else f' at step {gap.step}'}. {gap.fix}"
    if plan.model and "model calls before the answer" in run.manifest.boundary.not_captured:
        return "its instrumentor does not record single model calls. Use one that does."
    for step in run.steps:
        if (
            step.kind == "tool"
            and plan.pins_tool(step.name)
            and step.returned
            and step.returned.sealed
        ):
            return (
                f"it keeps only a fingerprint of the result at step {step.index}. Pinned tools "
                "need content=full, which pin= implies when recording."
            )
        if (
            step.kind == "tool"
            and plan.pins_tool(step.name)
            and f"{step.name}.update" in run.manifest.boundary.not_captured
        ):
            return (
                f"{step.name} changes the graph's state through a Command, which a pin would "
                "skip. Pin the other tools by name."
            )
        for choice in (step.exchange.output or ()) if step.exchange and plan.model else ():
            if odd := next((part for part in choice.parts if part.type not in _SERVABLE), None):
                return (
                    f"the response at step {step.index} holds a part that cannot be served "
                    f"({odd.name or odd.type}). Leave the model live, or do without that part."
                )
    return None


def _misfit(override: Override, plan: Plan, run: Run) -> str | None:
    kind = "tool"
    if isinstance(override.target, int):
        if override.target not in range(len(run.steps)):
            return "names no step"
        kind = run.steps[override.target].kind
    if kind == "tool":
        return "gives a tool a model's outcome" if override.status or override.tool_calls else None
    if kind != "model":
        return f"names a {kind} step, and only models and tools can be overridden"
    if not plan.model:
        return "needs pin='model'"
    if override.raises and not isinstance(override.error(), TimeoutError | ConnectionError):
        return "gives a model an exception other than TimeoutError or ConnectionError"
    return None

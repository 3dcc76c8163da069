"""Whether a bundle has what its pins need. This is settled before the agent starts.

A pin gives back a result and nothing else. So a tool is refused if it returns a graph's `Command`
that edits state or routes, calls `interrupt()`, returns an artifact or a `ToolReturn` with content
or metadata, raises `CallDeferred` or `ApprovalRequired`, changes its framework's state or actions,
or returns a file, a picture or a value that no bundle can hold.
"""

from spanlock.errors import SpanlockError
from spanlock.pin.model.composing import SERVABLE
from spanlock.pin.notices import how_to_let_it_run
from spanlock.pin.plan import Override, Plan
from spanlock.pin.tools.functions import find_functions
from spanlock.pin.tools.pins import with_steps_inside
from spanlock.run.manifest import ContentLevel
from spanlock.run.message import Part
from spanlock.run.notices import Unseen
from spanlock.run.privacy.sealing import readable_run
from spanlock.run.run import Run, made_an_exchange, with_manifest
from spanlock.run.step import ModelCall, Step


def needed_level(plan: Plan, level: ContentLevel) -> ContentLevel:
    """A redacted bundle stays so, and is replayed from its block store."""
    return "full" if (plan.pins_tools or plan.network) and level == "standard" else level


def preflight(plan: Plan, run: Run, record_again: str) -> Run:
    """The run with its content readable. `record_again` is the command that makes a fit one."""
    run = _as_it_can_answer(readable_run(run))
    plan = plan.for_bundle(run)
    if fault := _lack(plan, run):
        raise SpanlockError(
            f"{run.origin or 'The run'} cannot be replayed: {fault} Then record it again: "
            f"{record_again}"
        )
    tools = sorted({step.name for step in run.steps if step.kind == "tool"})
    unused = plan.tool_names - set(tools)
    if unknown := unused and sorted(unused - find_functions(plan.functions, unused).keys()):
        raise SpanlockError(
            f"pin={unknown[0]!r} is not 'network', 'model', 'tools' or a tool that the run calls "
            f"({', '.join(tools) or 'none'}). Check the name, or pass its function in tools=."
        )
    if unknown := sorted(plan.unpinned - tool_names_in(run)):
        raise SpanlockError(
            f"unpinned={unknown[0]!r} is not a tool that the run calls or offers "
            f"({', '.join(sorted(tool_names_in(run))) or 'none'}). Check the name."
        )
    show = f"See the steps: spanlock show {run.origin or 'BUNDLE'}"
    for override in plan.overrides:
        if fault := _misfit(override, plan, run):
            raise SpanlockError(f"Override({override.target!r}) {fault}. {show}")
    for index in () if isinstance(plan.finish_order, str) else plan.finish_order or ():
        if index not in range(len(run.steps)) or run.steps[index].kind != "tool":
            raise SpanlockError(
                f"finish_order names step {index}, which is not a tool call. {show}"
            )
    if plan.finish_order is not None and not plan.pins_tools:
        raise SpanlockError(
            "finish_order orders pinned tools, and none is pinned. Add pin='tools'."
        )
    return run


def tool_names_in(run: Run) -> set[str]:
    offered = {step.model_call.tools for step in run.steps if step.model_call}
    names = {part.name for tools in offered if tools for part in tools.parts}
    return names | {step.name for step in run.steps if step.kind == "tool"}


def _as_it_can_answer(run: Run) -> Run:
    """Model calls that never crossed the wire, such as `step()` blocks, are only their spans."""
    if not run.manifest.wire or run.exchanges or any(step.http for step in run.steps):
        return run
    return with_manifest(run, wire=not any(step.model_call for step in run.steps))


def _lack(plan: Plan, run: Run) -> str | None:
    if plan.network and not run.manifest.network:
        return (
            "it was recorded without the network. A test with pin='network' records that, and so "
            "does spanlock.record(network=True)."
        )
    on_network = (call.http.response for call in run.exchanges if call.http and call.is_on_network)
    if plan.network and any(response and response.sealed for response in on_network):
        return (
            "it keeps only fingerprints (hashes) of its responses. pin='network' needs "
            "content=full."
        )
    for gap in run.manifest.gaps:
        if gap.step is None:
            return f"{gap.reason}. {gap.fix}"
        step = run.steps[gap.step]
        is_needed = plan.model and (gap.field == "output" or plan.pin_prompts)
        if (step.kind == "model" and is_needed) or _is_pinned_tool(step, plan):
            return f"{gap.reason} at step {gap.step}. {gap.fix}"
    if plan.model and run.manifest.boundary.lacks(Unseen.MERGED_MODEL_CALLS):
        return "its instrumentor does not record single model calls. Use one that does."
    if plan.model and _lacks_turns(run):
        return "its instrumentor leaves tool calls out of the history. Use one that does not."
    for step in run.steps:
        if _is_pinned_tool(step, plan) and (lack := _tools_lack(step, plan, run)):
            return lack
        is_composed = (
            plan.model and not (step.http or step.reply) and not made_an_exchange(step, run)
        )
        if is_composed and step.model_call and (odd := _unservable_part(step.model_call)):
            return (
                f"the response at step {step.index} holds a part that cannot be served "
                f"({odd.name or odd.type}). Leave the model live, or do without that part."
            )
    return None


def _lacks_turns(run: Run) -> bool:
    model_calls = (step.model_call for step in run.steps if step.model_call)
    return run.manifest.boundary.lacks(Unseen.REQUESTS_IN_HISTORY) and any(
        model_call.requests() and not model_call.texts() for model_call in model_calls
    )


def _is_pinned_tool(step: Step, plan: Plan) -> bool:
    return step.kind == "tool" and not step.hosted and plan.pins_tool(step.name)


def _tools_lack(step: Step, plan: Plan, run: Run) -> str | None:
    if step.returned and step.returned.sealed:
        return (
            f"it keeps only a fingerprint of the result at step {step.index}. Pinned tools need "
            "content=full, which pin= implies when recording."
        )
    obstacle = step.obstacle
    if Unseen.STATE_UPDATE(step.name) in run.manifest.boundary.not_captured:
        obstacle = "changes the graph's state through a Command"
    if obstacle and step.index not in with_steps_inside(run, plan):  # Such a tool runs.
        advice = how_to_let_it_run(step.name, plan)
        return f"the tool {step.name} {obstacle}, which a pin would skip. {advice}"
    return None


def _unservable_part(model_call: ModelCall) -> Part | None:
    parts = (part for choice in model_call.output or () for part in choice.parts)
    return next((part for part in parts if part.type not in SERVABLE), None)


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

"""What a replay refuses to do, and what its pass leaves open."""

from spanlock.pin.plan import Plan
from spanlock.run.display import as_json
from spanlock.run.notices import Kind, Notice

TRACE_THE_TOOLS = (
    'Use pin="network", which runs the tools and replays their HTTP, or pass their functions to '
    "replay(..., tools=[...]) and record again."
)


class Refusal(Kind):
    """Any of these fails the block, even if the agent swallows the error."""

    CONNECTION = (
        "a connection to {0} was refused, as the pins keep this run offline",
        'To let it through, add allow="{0}".',
    )
    TRANSPORT_CONNECTION = (
        "a connection to {0} was refused, as a custom transport made it while it had a call to "
        "the pinned model",
        "Send the call through httpx.HTTPTransport. Only if this is not the model's provider, "
        'add allow="{0}".',
    )
    UNSUPPORTED = (
        "{} cannot be answered from a bundle",
        "Use the provider's HTTP API, and record again.",
    )
    TOOL_NOT_INTERCEPTED = (
        "the tool {0} cannot be intercepted and {1} for real",
        "Pass its function in tools={2}, or decorate it with @spanlock.tool. {3}",
    )
    NOT_REBUILT = (
        "the {1} that the tool {0} returned cannot be made again from the bundle",
        "If its class is in a module that only the tool imports, import that in the test. {2}",
    )
    MODEL_NOT_INTERCEPTED = (
        "the model {} was reached by a client that cannot be intercepted",
        "Call it over HTTP, or leave 'model' out of pin.",
    )
    IDLE_OVERRIDE = "the override never applied ({})", "Fix its target, or remove it."
    NOT_SIDE_BY_SIDE = (
        "step {} was to finish after step {}, but the agent does not run them at the same time",
        "Drop finish_order.",
    )
    OUTLASTED = (
        "at step {}, the agent waits for more of a response than it read when it was recorded",
        "Record it again.",
    )
    NOT_IN_FORMAT_1 = (
        "the model's protocol at {} cannot be pinned with a bundle of format 1",
        "Record it again.",
    )
    NOT_IN_SPANS = (
        "the bundle was made from spans, which hold no response for {}",
        "Record it from the test or the command itself.",
    )
    MALFORMED_REQUEST = "a request to {} is malformed", "Fix the code that makes it."


class Caveat(Kind):
    RECORDED_ANSWERS = (
        "A pass proves nothing about today's model or tools: their answers are the recorded ones."
    )
    SIDE_EFFECTS = "Side effects of whatever ran live are not undone."
    PROMPTS_NOT_PINNED = (
        "With pin_prompts=False, a changed prompt gets the recorded answer and does not fail."
    )
    LOOSELY_SERVED = "Changed requests got recorded answers at step {}."
    NO_RESULT = (
        "The bundle has no result for {}, so any function of that name was not pinned. "
        + TRACE_THE_TOOLS
    )
    WENT_LIVE = (
        "Calls to {} reached the provider, as this bundle is of format 1 (from an older "
        "spanlock). To pin them too, record it again: {}"
    )
    UNGUARDED = (
        "Tools that are not pinned by name really ran, and may have used files, subprocesses or "
        "database drivers."
    )
    OVERRIDDEN = "From step {} on, only the test's own assertions judge the run."


def how_to_let_it_run(tool: str, plan: Plan | None) -> str:
    name = as_json(tool)
    if plan and tool in plan.tool_names:
        return f"To let it run, take {name} out of pin=."
    return f'To let it run, use pin="network", or add unpinned=[{name}].'


def not_intercepted(name: str, verb: str, plan: Plan | None = None) -> Notice:
    entry = f"[{name}]" if name.isidentifier() else f"{{{name!r}: function}}"
    return Refusal.TOOL_NOT_INTERCEPTED(name, verb, entry, how_to_let_it_run(name, plan))

"""What is worth a warning in a run that is being recorded."""

import re
import sys
from collections import defaultdict
from datetime import date, datetime, timezone
from difflib import get_close_matches

from spanlock.adapters.interception import decorated_names
from spanlock.comparison.comparator import Comparator
from spanlock.comparison.effects import effects_of, has_own_answer
from spanlock.comparison.hints import Syntax
from spanlock.comparison.options import Options
from spanlock.comparison.writes import compared_writes, has_tool_calling
from spanlock.dialects.shapes.values import mapping
from spanlock.dialects.table import TRACE_THE_MODEL
from spanlock.pin.plan import Plan
from spanlock.pin.tools.functions import find_functions
from spanlock.run.display import printable
from spanlock.run.lookup import dig
from spanlock.run.masks import Mask, compiled, filtered
from spanlock.run.message import TEXT, Message, Prompt
from spanlock.run.notices import Kind, Notice, Warn
from spanlock.run.paths import path_text
from spanlock.run.places import IN_PROMPT, part_place, selects
from spanlock.run.run import Run, made_an_exchange
from spanlock.run.step import prompt_of
from spanlock.workflow.task import Task


class RecordingWarning(Kind):
    NEVER_FAILS = (
        "Its run has no effect, answer or stored assertion, so in effects mode an agent that "
        "does nothing would pass too, unless the test asserts something itself. If it has tools "
        "that spanlock did not see, pass their functions in tools=. Otherwise set run.answer, or "
        "add run.expect(called=...)."
    )
    NO_TOOLS = (
        "An assertion forbids {}, but the model is offered no tools. Unless its framework shows "
        "that call, pass the function in tools=, or the assertion can never fail."
    )


# Their sockets are opened in C, out of Python's sight.
_NATIVE_DRIVERS = (
    "psycopg", "psycopg2", "MySQLdb", "pyodbc", "pymssql", "oracledb", "cx_Oracle", "mariadb",
    "confluent_kafka", "pycurl", "curl_cffi", "primp", "pyreqwest", "zmq", "uvloop", "grpc",
)  # fmt: skip


def native_driver_warning(run: Run, task: Task) -> Notice | None:
    plan = task.plan
    loaded = [name for name in _NATIVE_DRIVERS if _is_in_use(name)] if plan.network else []
    tools = [step for step in run.steps if step.kind == "tool" and not step.hosted]
    tools = [step for step in tools if not (plan.pins_tool(step.name) or step.unreached)]
    # One that makes no HTTP call is the likeliest to use the driver.
    tool = min(tools, key=lambda step: made_an_exchange(step, run), default=None)
    return Warn.UNGUARDED(", ".join(loaded), printable(tool.name)) if loaded and tool else None


def _is_in_use(driver: str) -> bool:
    """OpenTelemetry's exporter loads gRPC into programs that never call it."""
    is_the_exporters = driver == "grpc" and "opentelemetry.exporter.otlp.proto.grpc" in sys.modules
    return driver in sys.modules and not is_the_exporters


def never_fails_warning(run: Run, options: Options) -> Notice | None:
    if options.mode != "effects" or effects_of(run, options):
        return None
    if any(compared_writes(Comparator(run, run, options))):
        return None
    return (
        None if has_own_answer(run) or run.manifest.expectations else RecordingWarning.NEVER_FAILS()
    )


def date_warning(run: Run, task: Task, syntax: Syntax, *, may_quote: bool) -> Notice | None:
    """A prompt with today's date in it passes today, and fails tomorrow."""
    options, plan = task.options, task.plan
    if plan.freeze_time or not (plan.pin_prompts if plan.model else options.strict):
        return None
    for message in _sent_by_the_code(run):
        for part in message.parts_of(TEXT):
            place = part_place(IN_PROMPT, message.role, part)
            if any(selects(path, place) for path in options.ignore):
                continue
            path, whole = path_text(place.reported()), str(part.content.data)
            text = str(filtered(part.content.data, place, options.masks))
            dates = [*compiled("date").finditer(whole)]
            today = next((one for one in dates if _is_today(one[0])), None)
            others = [one[0] for one in dates if not _is_today(one[0])]
            narrow = _only(today) if today and others and may_quote else None
            for preset in ("timestamp", "date"):
                if any(map(_is_today, compiled(preset).findall(text))):
                    pattern = narrow if narrow and preset == "date" else preset
                    return Warn.TODAYS_DATE(path, syntax.mask(Mask(pattern, path)))
            if narrow and any(other not in text for other in others):
                return Warn.HIDES_A_DATE(path, syntax.mask(Mask(narrow, path)))
    return None


def _is_today(written: str) -> bool:
    return any(_names(written, day) for day in (date.today(), datetime.now(timezone.utc).date()))


def _only(found: re.Match[str]) -> str:
    """A pattern for any date of that shape, after the same two words."""
    words = re.findall(r"\S+\s*", found.string[: found.start()])[-2:]
    shape = r"\w+".join(map(re.escape, re.split(r"\w+", found[0])))
    return ((re.escape("".join(words)) or "^") + shape).replace("\\ ", " ")


def _sent_by_the_code(run: Run) -> list[Message]:
    links: dict[Prompt, None] = {}
    for step in run.steps:
        if prompt := prompt_of(step):
            links |= dict.fromkeys(prompt.links_beyond(links))
    return [link.message for link in links if link.message.role not in ("assistant", "tool")]


def _names(written: str, day: date) -> bool:
    """In whichever order a date's parts are written."""
    numbers = sorted(map(int, re.findall(r"\d+", re.sub(r"\d+:.*", "", written))))
    month = [] if day.ctime().split()[1] in written else [day.month]
    return numbers in (sorted([day.day, *month]), sorted([day.day, *month, day.year]))


def sampling_warning(run: Run) -> Notice | None:
    temperatures = run.manifest.sampling.get("temperature", [])
    if hottest := max((value for value in temperatures if value), default=None):
        what = f"The temperature is {hottest:g}"
    elif None in temperatures:
        what = "A request sets no temperature" if run.span_view else "The spans show no temperature"
    else:
        return None
    return Warn.SAMPLED(what)


def no_model_warning(run: Run) -> Notice | None:
    if not run.steps or run.manifest.gaps or "model" in run.manifest.boundary.recorded:
        return None
    return Warn.NO_MODEL(TRACE_THE_MODEL)


def spelling_warning(run: Run, plan: Plan) -> Notice | None:
    """`never_called` holds for ever if a name in it is misspelt. Only a near miss shows that."""
    checks = [each for each in run.manifest.expectations if each.tools and each.at_most is not None]
    known = _arguments_by_tool(run) if checks else {}
    for check in checks:
        tool = check.tools[0]
        names = [(tool, set(known))]
        names += [
            (key, known.get(tool, set())) for key in mapping(check.value and check.value.data)
        ]
        for name, options in names:
            if name not in options and (close := get_close_matches(name, options, 1, 0.8)):
                return Warn.MISSPELT(printable(name), printable(close[0]))
        if tool not in known and not has_tool_calling(run) and not _would_be_seen(tool, plan):
            return RecordingWarning.NO_TOOLS(printable(tool))
    return None


def _would_be_seen(tool: str, plan: Plan) -> bool:
    return tool in decorated_names or tool in find_functions(plan.functions, {tool})


def _arguments_by_tool(run: Run) -> dict[str, set[str]]:
    known: dict[str, set[str]] = defaultdict(set)
    for step in run.steps:
        if step.model_call is None:
            known[step.name].update(mapping(step.args))
    for tools in {step.model_call.tools for step in run.steps if step.model_call}:
        for tool in tools.parts if tools else ():
            known[tool.name].update(mapping(dig(tool.content.data, "parameters", "properties")))
    return known

"""A run's manifest, from its calls."""

from collections.abc import Iterable
from datetime import datetime, timedelta, timezone

from spanlock.assemble.intake import Intake
from spanlock.assemble.tree import START, Node
from spanlock.dialects.call import Call
from spanlock.dialects.shapes.params import read_params
from spanlock.run.manifest import Boundary, Gap, Manifest, Source
from spanlock.run.notices import Notice, Unseen
from spanlock.run.span import Attributes

SCOPE_PREFIX = "spanlock.scope."
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_SAMPLING = {name: Unseen.PARAM(name) for name in ("temperature", "top_p")}


def manifest_of(
    intake: Intake,
    steps: list[Node],
    source: Source,
    origin: int,
    gaps: list[Gap],
    unseen: list[Notice],
) -> Manifest:
    calls = [node.call for node in steps if not node.call.operation]
    instrumentors = {call.instrumentor: "" for call in calls}
    resources: list[Attributes] = []
    for trace_id in {call.trace_id: None for call in calls}:
        instrumentors |= intake.provenance[trace_id].instrumentors
        resources += reversed(intake.provenance[trace_id].resources)
    began = _EPOCH + timedelta(0, 0, origin // 1000) if origin else datetime.now(timezone.utc)
    return Manifest(
        run_id=_first_trace(steps),
        recorded_at=began,
        source=source,
        instrumentors=instrumentors,
        service=_first_of(resources, "service.name"),
        target_version=_first_of(resources, "service.version"),
        git_commit=_first_of(resources, "vcs.ref.head.revision"),
        scope=_scope(resources),
        gaps=tuple(gaps),
        sampling=_sampling([call for call in calls if call.kind == "model"]),
        boundary=Boundary(
            tuple(sorted({str(call.kind) for call in calls})), (*sorted(_unseen(calls)), *unseen)
        ),
        wire=intake.watches_wire,
        read_only=_read_only(steps),
    )


def _read_only(steps: list[Node]) -> dict[str, bool]:
    """A name counts only if each call of it that has a span says so."""
    declared = {node.call.name: True for node in steps if node.call.is_read_only}
    for node in steps if declared else ():
        if node.has_span and not node.call.is_read_only:
            declared.pop(node.call.name, None)
    return declared


def _first_trace(steps: list[Node]) -> str:
    """The id of the outermost trace, which is the one that a user's backend shows."""
    if not steps:
        return ""
    first = min(steps, key=START)
    return [first, *first.ancestors()][-1].call.trace_id


def _first_of(resources: list[Attributes], key: str) -> str | None:
    for resource in resources:
        if key in resource:
            return str(resource[key])
    return None


def _scope(resources: list[Attributes]) -> dict[str, str]:
    """One resource's, whole and whatever their order: a model server's GPU before its caller's."""
    scopes = [
        {
            key.removeprefix(SCOPE_PREFIX): str(resource[key])
            for key in sorted(resource)
            if key.startswith(SCOPE_PREFIX)
        }
        for resource in resources
    ]
    return max(scopes, key=_weight, default={})


def _weight(scope: dict[str, str]) -> tuple[bool, int, list[tuple[str, str]]]:
    return scope.get("device") == "gpu", len(scope), [*scope.items()]


def _unseen(calls: Iterable[Call]) -> set[Notice]:
    """The fields that the calls' instrumentors never emit."""
    fields: set[Notice] = set()
    for call in calls:
        if call.kind == "embedding" and call.args is None:
            fields.add(Unseen.EMBEDDING_INPUTS())
        if call.kind == "model" and call.params is None:
            fields.update((Unseen.PARAMS(), *call.unseen))
        elif not call.unseen <= fields:
            fields.update(field for field in call.unseen if _lacks(call, field))
    return fields


def _lacks(call: Call, field: Notice) -> bool:
    if call.kind != "model":
        if field.kind in (Unseen.PART_OF_INPUT, Unseen.PART_OF_RESULT):
            return True
        return field.kind in (Unseen.STATE_UPDATE, Unseen.ARTIFACT) and field.facts == (call.name,)
    if field.kind is Unseen.PARAM:
        return field.facts[0] not in (call.params or ())
    if field.kind is Unseen.PARAMS:
        return not call.params
    return field.kind is not Unseen.TOOLS or not call.tools


def _sampling(models: list[Call]) -> dict[str, list[float | None]]:
    """Each parameter's distinct values, among the calls that would show it."""
    sampling = {}
    for name, field in _SAMPLING.items() if models else ():
        values: dict[float | None, None] = {}
        for call in models:
            params = read_params(call.params) if call.http and call.params else call.params
            if params is not None and (name in params or field not in call.unseen):
                value = params.get(name)
                is_number = isinstance(value, (int, float)) and abs(value) < 1e9
                values[float(value or 0) if is_number else None] = None
        sampling[name] = list(values)
    return sampling

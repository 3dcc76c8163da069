"""`spanlock.ScopeDetector`, and the scope of a run that was captured on this machine.

The device is `gpu` if the process has a CUDA context, or NVML lists it or a child. A child is
missed in a container that shows the host's process ids. Detection never starts CUDA.
"""

from collections.abc import Sequence

from opentelemetry.sdk.resources import OTELResourceDetector, Resource, ResourceDetector

from spanlock.assemble.describe import SCOPE_PREFIX
from spanlock.run.run import Run
from spanlock.scope import cuda
from spanlock.scope.facts import Scope, names_a_gpu, normalised
from spanlock.scope.gpus import facts_of_all, facts_of_any, gpus_in_use, visible_gpus
from spanlock.scope.nvml import Gpu
from spanlock.scope.stack import imported_build


class ScopeDetector(ResourceDetector):
    """Puts `spanlock.scope.*` on a resource. What `OTEL_RESOURCE_ATTRIBUTES` declares is kept.

    A resource is made once, so load a GPU model first, or declare `spanlock.scope.device=gpu`.
    """

    _found_no_gpu = False
    """Whether a resource's `cpu` may only mean that the model was loaded after it was made."""

    def detect(self) -> Resource:
        declared = declared_scope()
        scope = _completed(declared, [] if _needs_no_gpu(declared) else gpus_in_use())
        ScopeDetector._found_no_gpu |= "device" not in declared and scope["device"] == "cpu"
        return Resource({SCOPE_PREFIX + key: value for key, value in scope.items()})


class LiveScope:
    """This process's scope at one moment, for runs that are assembled later."""

    def __init__(self) -> None:
        self._declared = declared_scope()
        # A process without CUDA neither pays for NVML nor wakes a sleeping GPU.
        may_use_one = not _needs_no_gpu(self._declared) and cuda.is_loaded()
        self._in_use = gpus_in_use() if may_use_one else []

    def of(self, run: Run) -> dict[str, str]:
        on_resource = normalised(run.manifest.scope)
        if ScopeDetector._found_no_gpu and on_resource.get("device") == "cpu":
            del on_resource["device"]
        has_ids = any(step.model_call and step.model_call.output_tokens for step in run.steps)
        return _completed(normalised(self._declared | on_resource), self._in_use, has_ids=has_ids)


def scope_of_child(run: Run) -> dict[str, str]:
    """Another program's use of a GPU cannot be seen once it has ended, so it must be declared."""
    declared = normalised({**declared_scope(), **run.manifest.scope})
    return _completed(declared, []) if "device" in declared else declared


def declared_scope() -> dict[str, str]:
    return normalised(
        {
            key.removeprefix(SCOPE_PREFIX): str(value)
            for key, value in OTELResourceDetector().detect().attributes.items()
            if key.startswith(SCOPE_PREFIX)
        }
    )


def _needs_no_gpu(declared: Scope) -> bool:
    """Whether this machine's GPUs are beside the point: the model is on a CPU, or elsewhere."""
    return declared.get("device", "gpu") != "gpu" or names_a_gpu(declared)


def _completed(declared: Scope, in_use: Sequence[Gpu], *, has_ids: bool = False) -> dict[str, str]:
    """A build is named only where a model is seen to run here, on a GPU or by its token ids.

    An import alone proves nothing, and an upgrade of torch must not excuse a hosted model's words.
    """
    if _needs_no_gpu(declared):
        found, is_local = {}, has_ids and declared["device"] == "cpu"
    elif in_use:
        found, is_local = {"device": "gpu", **facts_of_all(in_use)}, True
    elif "device" in declared:
        found, is_local = facts_of_any(visible_gpus()), False
    else:
        found, is_local = {"device": "cpu"}, has_ids
    return normalised({**found, "build": imported_build() if is_local else "", **declared})

"""This machine's NVIDIA GPUs, as NVML reports them. NVML does not start CUDA."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any


@dataclass(frozen=True)
class Gpu:
    facts: dict[str, str]
    """Those of `gpu.model`, `gpu.arch`, `gpu.driver` and `gpu.cuda` that the driver gave."""
    uuids: tuple[str, ...] = ()
    """Its own, and those of its MIG instances."""
    handles: tuple[object, ...] = field(default=(), repr=False)

    def processes(self) -> set[int]:
        """The ids of those that compute on it. Inside a container they may be the host's."""
        import pynvml

        listed = (_ask(pynvml.nvmlDeviceGetComputeRunningProcesses, one) for one in self.handles)
        return {process.pid for processes in listed for process in processes or ()}


def installed_gpus() -> tuple[Gpu, ...]:
    """In PCI bus order, whatever `CUDA_VISIBLE_DEVICES` says. Without a driver there are none."""
    return _inventory(os.getpid())


@cache
def _inventory(process: int) -> tuple[Gpu, ...]:
    """NVML can take seconds to start, so each process starts it once and leaves it open."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return ()
    cuda = _ask(pynvml.nvmlSystemGetCudaDriverVersion_v2)
    software = {
        "gpu.driver": _ask(pynvml.nvmlSystemGetDriverVersion),
        "gpu.cuda": cuda and f"{cuda // 1000}.{cuda % 1000 // 10}",
    }
    count = _ask(pynvml.nvmlDeviceGetCount) or 0
    handles = (_ask(pynvml.nvmlDeviceGetHandleByIndex, index) for index in range(count))
    # One that this process may not open is one that CUDA does not number.
    return tuple(_gpu(handle, software) for handle in handles if handle)


def _gpu(handle: object, software: dict[str, Any]) -> Gpu:
    import pynvml

    capability = _ask(pynvml.nvmlDeviceGetCudaComputeCapability, handle)
    facts = software | {
        "gpu.model": _ask(pynvml.nvmlDeviceGetName, handle),
        "gpu.arch": capability and "sm_{}{}".format(*capability),
    }
    slots = range(_ask(pynvml.nvmlDeviceGetMaxMigDeviceCount, handle) or 0)
    instances = (_ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, handle, slot) for slot in slots)
    handles = (handle, *filter(None, instances))
    uuids = (_ask(pynvml.nvmlDeviceGetUUID, one) for one in handles)
    return Gpu(
        {key: value for key, value in facts.items() if value}, tuple(filter(None, uuids)), handles
    )


def _ask(function: Callable[..., Any], *arguments: object) -> Any:
    """Any one query may be unsupported, forbidden, or newer than the driver."""
    import pynvml

    try:
        return function(*arguments)
    except (pynvml.NVMLError, UnicodeDecodeError):  # Some WSL drivers' names are no text.
        return None

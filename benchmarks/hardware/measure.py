"""Recording the agent, and measuring repeatability, cost and size on this device.

The cost of recording is the CPU time from span to file, with generation replayed from memory. The
worst case fills the model's context, up to 32,768 tokens, with messages of 32 random tokens, and
keeps every prompt's ids and texts at `full`.
"""

import json
import platform
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

import spanlock
from benchmarks.hardware.agent import LocalModel, Message, run_agent
from benchmarks.hardware.pairs import first_differing_token
from spanlock.scope.facts import describe

SIZE_LIMIT = 10_000_000
_TURN_TOKENS = 32
_LONGEST_CONTEXT = 32_768
_TRIALS = 20


class Stopwatch:
    """Stands before a network: times what it generates, and can give that again without it."""

    def __init__(self, network: Any) -> None:
        self.device = network.device
        self.seconds = 0.0
        self.is_replaying = False
        self._network = network
        self._outputs: dict[tuple[int, ...], Any] = {}

    def generate(self, **inputs: Any) -> Any:
        prompt = tuple(inputs["input_ids"][0].tolist())
        if not self.is_replaying:
            start = time.perf_counter()
            self._outputs[prompt] = self._network.generate(**inputs).cpu()  # This waits for a GPU.
            self.seconds += time.perf_counter() - start
        return self._outputs[prompt]


class Untraced(LocalModel):
    """Spelling out each token is part of what recording costs."""

    def texts(self, ids: Any) -> None:
        return None


def record(model: LocalModel, bundle: Path, repeats: int) -> bool:
    """True if every repeat matched, and the worst case is within the limit."""
    stopwatch = Stopwatch(model.network)
    timed = replace(model, network=stopwatch)
    first = recorded(timed)
    spanlock.save(first, bundle, content="full")
    expected, identical, generation = spanlock.load(bundle), 0, []
    for _ in range(repeats):
        stopwatch.seconds = 0
        again = recorded(timed)
        generation.append(stopwatch.seconds)
        comparison = spanlock.compare(expected, again)
        identical += bool(comparison) and not first_differing_token(expected, again)
        if not comparison:
            print(comparison.report)
    stopwatch.is_replaying = True
    with tempfile.TemporaryDirectory() as folder:
        cost = recording_seconds(timed, Path(folder, "cost.parquet"))
        context, worst = worst_case(model, Path(folder, "worst.parquet"))
    figures = {
        "model": model.name,
        "dtype": str(model.network.dtype).removeprefix("torch."),
        "threads": torch.get_num_threads(),
        "platform": platform.platform(),
        "cpu_instructions": torch.backends.cpu.get_cpu_capability(),
        "python": platform.python_version(),
        "scope": first.manifest.scope,
        "steps": len(first.steps),
        "repeats": repeats,
        "identical_repeats": identical,
        "generation_seconds": min(generation),
        "recording_cpu_seconds": cost,
        "bundle_bytes": bundle.stat().st_size,
        "worst_case_context_tokens": context,
        "worst_case_bytes": worst,
    }
    bundle.with_suffix(".json").write_text(json.dumps(figures, indent=2) + "\n", "utf-8")
    print(
        f"{len(first.steps)} steps in {figures['bundle_bytes']:,} bytes, "
        f"on {describe(first.manifest.scope)}\n"
        f"  repeats:    {identical} of {repeats} match token for token\n"
        f"  recording:  {cost * 1000:.1f} ms, {cost / min(generation):.2%} of "
        f"{min(generation):.1f} s of generation\n"
        f"  worst case: {worst:,} bytes for {context:,} tokens of context, "
        f"{'within' if worst <= SIZE_LIMIT else 'OVER'} the limit of {SIZE_LIMIT:,}"
    )
    return identical == repeats and worst <= SIZE_LIMIT


def recorded(model: LocalModel) -> spanlock.Run:
    with spanlock.record() as recording:
        run_agent(model)
    return recording.run


def recording_seconds(replayed: LocalModel, scratch: Path) -> float:
    """The CPU time from span to file. Generation is left out, as its noise would drown this."""
    untraced, bare, whole = Untraced(**vars(replayed)), [], []
    for _ in range(_TRIALS):
        start = time.process_time()
        run_agent(untraced)
        bare.append((middle := time.process_time()) - start)
        spanlock.save(recorded(replayed), scratch, content="full")
        whole.append(time.process_time() - middle)
    return min(whole) - min(bare)


def worst_case(model: LocalModel, scratch: Path) -> tuple[int, int]:
    """Short turns of random tokens fill the context. Each prompt keeps its ids and texts."""
    context = getattr(model.network.config, "max_position_embeddings", _LONGEST_CONTEXT)
    context = min(context, _LONGEST_CONTEXT)
    drawn = torch.randint(len(model.tokenizer), (context,), generator=torch.manual_seed(0))
    ids, texts = drawn.tolist(), model.texts(drawn)
    messages: list[Message] = []
    with spanlock.record() as recording:
        for start in range(0, context - _TURN_TOKENS, 2 * _TURN_TOKENS):
            middle, end = start + _TURN_TOKENS, start + 2 * _TURN_TOKENS
            messages.append({"role": "user", "content": "".join(texts[start:middle])})
            with spanlock.step(
                model.name, "model", input=messages, token_ids=ids[:middle], tokens=texts[:middle]
            ) as step:
                messages.append({"role": "assistant", "content": "".join(texts[middle:end])})
                step.set_output(messages[-1], token_ids=ids[middle:end], tokens=texts[middle:end])
    spanlock.save(recording.run, scratch, content="full")
    return context, scratch.stat().st_size

import asyncio
import contextvars
import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.sdk.trace import Span, SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import spanlock
from spanlock import compare, record
from support.spans import captured, found, outline


@spanlock.tool
def echo(value):
    return value


def test_a_block_in_which_nothing_is_traced_says_what_to_install(monkeypatch):
    # Otherwise the advice is for whichever framework another test has imported.
    monkeypatch.setattr("spanlock.capture.recording._FRAMEWORKS", [])
    run = captured(lambda: None)
    result = compare(run, run)
    assert result.verdict == "inconclusive"
    assert "pip install openinference-instrumentation-openai" in result.report


def test_nothing_stays_patched_or_captured_outside_a_block():
    before = Span.end, ThreadPoolExecutor.submit
    with record() as recording:
        assert Span.end is not before[0]
        echo(1)
    echo(2)
    assert (Span.end, ThreadPoolExecutor.submit) == before
    assert [step.args for step in recording.run.steps] == [{"value": 1}]


def test_the_agents_exception_passes_through_and_is_the_steps_error():
    @spanlock.tool
    def fail():
        raise TimeoutError("too slow")

    with pytest.raises(TimeoutError), record() as recording:
        fail()
    assert [(step.error, step.result) for step in recording.run.steps] == [
        ("TimeoutError", "too slow")
    ]


@pytest.mark.parametrize("sampled", [True, False])
def test_a_private_provider_is_seen_past_its_sampler_and_limits_and_exports_as_before(sampled):
    provider = TracerProvider(
        None if sampled else ALWAYS_OFF,
        span_limits=SpanLimits(max_attributes=2, max_attribute_length=5),
    )
    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    traced = spanlock.tool(tracer_provider=provider)(lambda value: value)
    run = captured(lambda: traced("a long value"))
    assert (run.steps[0].result, run.manifest.gaps) == ("a long value", ())
    assert len(exporter.get_finished_spans()) == sampled


def test_a_tool_in_a_plain_thread_or_pool_is_in_the_run():
    def work():
        with ThreadPoolExecutor() as pool:
            pool.submit(echo, 1).result()
        (thread := threading.Thread(target=echo, args=[2])).start()
        thread.join()

    assert [step.result for step in captured(work).steps] == [1, 2]


def test_pool_work_that_outlives_its_block_is_never_in_the_next():
    release = threading.Event()
    with ThreadPoolExecutor() as pool:
        with record():
            late = pool.submit(lambda: release.wait() and echo("late"))
        with record() as second:
            release.set()
            late.result()
            pool.submit(echo, "mine").result()
    assert [step.result for step in second.run.steps] == ["mine"]


def test_two_tools_released_by_a_barrier_match_every_time():
    barrier = threading.Barrier(2)

    @spanlock.tool
    def meet(name):
        barrier.wait()
        return name

    with ThreadPoolExecutor(2) as pool:
        first, *others = (captured(lambda: list(pool.map(meet, "ab"))) for _ in range(201))
    assert outline(first) == "meet meet"
    assert {found(compare(first, other)) for other in others} == {"match"}


def test_concurrent_blocks_keep_their_own_spans():
    async def one(name):
        async with record() as recording:
            for _ in range(3):
                await asyncio.to_thread(echo, name)
                await asyncio.get_running_loop().run_in_executor(None, echo, name)
        return {step.result for step in recording.run.steps}, len(recording.run.steps)

    async def both():
        return await asyncio.gather(one("a"), one("b"))

    assert asyncio.run(both()) == [({"a"}, 6), ({"b"}, 6)]


def test_a_span_with_no_context_among_two_blocks_is_a_gap_in_both():
    contexts, recordings = [contextvars.Context(), contextvars.Context()], [record(), record()]
    for context, recording in zip(contexts, recordings, strict=True):
        context.run(recording.__enter__)
        context.run(echo, "mine")
    contextvars.Context().run(echo, "whose")
    for context, recording in zip(contexts, recordings, strict=True):
        context.run(recording.__exit__, None, None, None)
        assert outline(recording.run) == "echo"
        assert (
            "may belong to any of several open blocks"
            in compare(recording.run, recording.run).report
        )


def test_an_outer_block_sees_an_inner_ones_steps():
    with record() as outer:
        echo(1)
        inner = captured(lambda: echo(2))
    assert (len(outer.run.steps), len(inner.steps)) == (2, 1)


def test_an_async_generator_closed_from_another_task(caplog):
    @spanlock.tool
    async def numbers():
        for number in range(9):
            yield number

    async def work():
        stream = numbers()
        await anext(stream)
        await asyncio.create_task(stream.aclose())

    run, following = captured(lambda: asyncio.run(work())), captured(lambda: echo(1))
    assert [(step.result, step.error) for step in run.steps] == [([0], None)]
    assert (outline(following), following.manifest.gaps, caplog.records) == ("echo", (), [])


def test_a_generator_tool_keeps_its_protocol():
    @spanlock.tool
    def doubler():
        sent = yield "ready"
        return 2 * sent

    with record() as recording:
        generator = doubler()
        assert next(generator) == "ready"
        with pytest.raises(StopIteration, match="8"):
            generator.send(4)
    assert recording.run.steps[0].result == ["ready"]


def test_a_tools_arguments_leave_out_self_contexts_and_what_is_excluded():
    RunContext = type("RunContext", (), {"__module__": "pydantic_ai"})

    class Shop:
        @spanlock.tool(name="order", exclude=["client"])
        def place(self, context, item, client, **extras):
            return None

    (step,) = captured(lambda: Shop().place(RunContext(), "tea", client=object(), rush=True)).steps
    assert (step.name, step.args) == ("order", {"item": "tea", "rush": True})


def test_steps_of_every_kind_nest():
    def work():
        with spanlock.step("support", "agent"), spanlock.step("plan", input={"goal": 1}) as plan:
            with spanlock.step("handbook", "retrieval", input="margin") as search:
                search.set_output(["a page"])
            plan.set_output("done")

    run = captured(work)
    assert outline(run) == "plan >retrieval"
    assert [(step.path, step.args, step.result) for step in run.steps] == [
        (("support",), {"goal": 1}, "done"),
        (("support",), {"query": "margin"}, ["a page"]),
    ]


def test_a_local_models_own_token_is_named():
    def run(text, ids, tokens):
        with (
            record() as recording,
            spanlock.step("local", "model", input="Hi", token_ids=[[1, 2]]) as step,
        ):
            step.set_output(text, token_ids=ids, tokens=tokens)
        return recording.run

    base = run("unhappy", [5, 6], ["un", "happy"])
    token = compare(base, run("unkind", [5, 7], ["un", "kind"])).to_dict()["divergence"]["token"]
    assert token == {
        "index": 1,
        "expected": "happy",
        "actual": "kind",
        "expected_id": 6,
        "actual_id": 7,
    }
    assert found(compare(base, run("unhappy", [9], ["unhappy"]))) == (0, "answer", "answer.tokens")
    assert found(compare(base, run("unkind", [5, 7], ["un", "kind"]), ignore="answer")) == "match"


def test_a_burst_of_spans_loses_none():
    assert len(captured(lambda: [echo(number) for number in range(6000)]).steps) == 6000


def test_the_run_is_not_ready_inside_the_block():
    with (
        record() as recording,
        pytest.raises(spanlock.SpanlockError, match="after the `with` block"),
    ):
        _ = recording.run


def test_steps_that_two_tasks_take_in_turn_have_no_order_between_the_tasks():
    def run(turns):
        async def main():
            waiting = list(turns)

            async def worker(name):
                for number in range(2):
                    while waiting[0] != name:
                        await asyncio.sleep(0)
                    echo(f"{name}{number}")
                    waiting.pop(0)

            await asyncio.gather(worker("a"), worker("b"))

        return captured(lambda: asyncio.run(main()))

    assert found(compare(run("abab"), run("baba"))) == "match"


def test_odd_callables_and_values_do_not_raise_into_the_agent():
    power = spanlock.tool(functools.partial(pow, 10))
    assert outline(captured(lambda: power(5000))) == "pow"


def test_a_provider_that_cannot_be_hashed():
    class Proxy(TracerProvider):
        __hash__ = None  # As Logfire's, which is a dataclass.

    provider = Proxy(shutdown_on_exit=False)
    with record() as recording, spanlock.step("plan", tracer_provider=provider):
        spanlock.tool(name="f", tracer_provider=provider)(lambda: 1)()
    assert [step.name for step in recording.run.steps] == ["plan", "f"]

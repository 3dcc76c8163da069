"""An agent whose model writes code, so that no message shows its calls of tools."""

import json

import pytest
import smolagents

import spanlock
from support.model import fresh
from support.provider import Provider, captured, chat, replayed, stored


@pytest.fixture
def shop():
    server, server.refunds = Provider(), []

    @smolagents.tool
    def refund(order: int, amount: int) -> str:
        """Pay back.

        Args:
            order: Its number.
            amount: In euros.
        """
        server.refunds.append(amount)
        return "Refunded."

    def agent(code=None):
        if code:
            server.gives(chat(f"<code>{code}\nfinal_answer('Done.')</code>"))
        model = smolagents.OpenAIServerModel("m", api_base=f"{server.url}/v1", api_key="none")
        return smolagents.CodeAgent([refund], model, verbosity_level=-1).run("Refund 7.")

    server.agent, server.refund = agent, refund
    yield server
    server.stop()


def test_its_calls_are_steps_and_effects_however_they_are_spelt(shop):
    def run(code):
        return captured(lambda: shop.agent(code))[0]

    first = run("refund(7, amount=20)")
    assert [(step.name, step.args) for step in first.steps[1:]] == [
        ("refund", {"order": 7, "amount": 20})
    ]
    assert first.answer == "Done."
    assert spanlock.compare(first, run("refund({'amount': 20, 'order': 7})"), "effects")
    for code in ("refund(7, 200)", "pass", "refund(7, 20); refund(7, 20)"):
        assert spanlock.compare(first, run(code), "effects").verdict == "diverged"
    with pytest.raises(AssertionError, match="never calls refund"):
        first.expect(never_called="refund")


def test_it_replays_with_its_tools_running_or_pinned(shop, tmp_path):
    run, _ = captured(lambda: shop.agent("refund(7, 20)"), network=True)
    bundle = stored(run, tmp_path, "full")
    assert (replayed(bundle, shop.agent, shop, pin="network"), shop.refunds) == ("Done.", [20, 20])
    replayed(bundle, shop.agent, shop, pin=("model", "tools"), tools=[shop.refund])
    replayed(bundle, shop.agent, shop, pin=("model", "tools"))
    assert shop.refunds == [20, 20]


def test_a_managed_agent_is_a_step_whose_tools_are_pinned_and_whose_answer_is_no_effect(shop):
    def asks(name, **args):
        function = {"name": name, "arguments": json.dumps(args)}
        return chat(
            None, "tool_calls", tool_calls=[{"id": name, "type": "function", "function": function}]
        )

    def work(words="Paid."):
        shop.gives(
            chat("<code>print(clerk(task='Refund 7.'))</code>"),
            asks("refund", order=7, amount=20),
            asks("final_answer", answer=words),
            chat("<code>final_answer('Done.')</code>"),
        )
        model = smolagents.OpenAIServerModel("m", api_base=f"{shop.url}/v1", api_key="none")
        clerk = smolagents.ToolCallingAgent(
            [shop.refund], model, name="clerk", description="Pays.", verbosity_level=-1
        )
        return smolagents.CodeAgent([], model, managed_agents=[clerk], verbosity_level=-1).run(
            "Go."
        )

    run, _ = captured(work)
    run.expect(order=["clerk", "refund"], answer_equals="Done.")
    assert (replayed(run, work, shop, pin=("model", "tools")), shop.refunds) == ("Done.", [20])
    assert spanlock.compare(run, captured(lambda: work("It is paid."))[0], "effects")


def reading(shop, ids, edit=lambda text: text):
    """Two calls in one turn. Their results are joined in the order of their ids."""

    @smolagents.tool
    def read(page: str) -> str:
        """Read.

        Args:
            page: Its name.
        """
        return f"{page} first\n{page} second"

    def rewrite(step, agent):
        step.observations = edit(step.observations)

    def asks(*calls):
        made = [
            {
                "id": key,
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(args)},
            }
            for key, name, args in calls
        ]
        return chat(None, "tool_calls", tool_calls=made)

    def work():
        pages = [(key, "read", {"page": page}) for key, page in zip(ids, "ab", strict=True)]
        shop.gives(asks(*pages), asks(("call_end", "final_answer", {"answer": "Done."})))
        model = smolagents.OpenAIServerModel("m", api_base=f"{shop.url}/v1", api_key="none")
        agent = smolagents.ToolCallingAgent(
            [read], model, verbosity_level=-1, step_callbacks=[rewrite]
        )
        agent.run("Go.")

    return work


@pytest.mark.parametrize("order", [(1, 0, 2, 3), (0, 2, 1, 3)])
def test_only_whole_results_of_a_turn_may_change_places(order, shop):
    def shuffle(text):
        lines = text.split("\n")
        return "\n".join(lines[at] for at in order) if lines[1:] else text

    ids = [fresh("call_a"), fresh("call_b")]
    run, _ = captured(reading(shop, ids))
    assert spanlock.compare(run, captured(reading(shop, ids[::-1]))[0])
    replayed(run, reading(shop, ids), shop)
    with pytest.raises(spanlock.ReplayError, match="prompt"):
        replayed(run, reading(shop, ids, shuffle), shop)

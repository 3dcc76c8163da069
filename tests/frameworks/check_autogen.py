"""AutoGen's default agent ends on a tool's result, which no prompt and no span holds."""

import asyncio

import pytest
from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent, UserProxyAgent
from autogen_agentchat.agents._code_executor_agent import ApprovalResponse
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
from autogen_ext.models.openai import OpenAIChatCompletionClient

import spanlock
from support.provider import captured, chat, replayed


def test_the_last_result_is_recorded_compared_and_pinned(model):
    model.calls, results = [("look", {"order": "7"})], ["Open."]

    def look(order: str) -> str:
        """Look."""
        return results[0]

    async def ask():
        client = OpenAIChatCompletionClient(model="gpt-4o", base_url=model.url, api_key="none")
        try:
            return (
                (await AssistantAgent("a", client, tools=[look]).run(task="Go."))
                .messages[-1]
                .content
            )
        finally:
            await client.close()

    def work():
        return asyncio.run(ask())

    run, live = captured(work)
    assert [(step.name, step.result) for step in run.steps[1:]] == [("look", "Open.")]
    assert replayed(run, work, model) == live
    results[0] = "Closed."
    with pytest.raises(spanlock.ReplayError, match="Closed"):
        replayed(run, work, model)
    assert replayed(run, work, model, pin=("model", "tools"), tools=[look]) == live


def in_a_team(model, *others):
    async def ask():
        client = OpenAIChatCompletionClient(model="gpt-4o", base_url=model.url, api_key="none")
        members = [AssistantAgent("a", client), *(make() for make in others)]
        try:
            await RoundRobinGroupChat(members, max_turns=len(members)).run(task="Go.")
        finally:
            await client.close()

    return lambda: asyncio.run(ask())


def test_a_person_who_has_left_the_team(model, misses_its_approval):
    model.calls = []
    asking = in_a_team(model, lambda: UserProxyAgent("person", input_func=lambda prompt: "Yes."))
    misses_its_approval(asking, in_a_team(model), "approval")


def test_code_that_now_runs_unapproved(model, misses_its_approval, tmp_path):
    def running(approve):
        executor = LocalCommandLineCodeExecutor(work_dir=tmp_path)
        return in_a_team(model, lambda: CodeExecutorAgent("b", executor, approval_func=approve))

    model.gives(chat("```sh\necho paid\n```"))
    asking = running(lambda request: ApprovalResponse(approved=True, reason="Fine."))
    misses_its_approval(asking, running(None), "approval")

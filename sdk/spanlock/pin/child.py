"""A pinned model on loopback, for an agent in any language."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from http import HTTPStatus
from typing import IO, Any

from spanlock.bundle.privacy import load_privacy
from spanlock.capture.child import ChildRun, run_child
from spanlock.comparison.options import Options
from spanlock.otlp.endpoint import MAX_REQUEST_BYTES
from spanlock.otlp.loopback import HOST
from spanlock.otlp.wsgi import WsgiServer
from spanlock.pin.fitness import fit_for
from spanlock.pin.initial_state import KEY_VARIABLES, NO_KEY
from spanlock.pin.journal import Journal
from spanlock.pin.judging import judge
from spanlock.pin.model.endpoint import Endpoint, Reply
from spanlock.pin.plan import Plan
from spanlock.pin.result import ControlledReplay
from spanlock.run.assertions.checks import check_assertions
from spanlock.run.run import Run


def replay_child(
    expected: Run,
    command: Sequence[str],
    plan: Plan,
    options: Options,
    record_again: str,
    *,
    output: IO[str] | None = None,
) -> tuple[ControlledReplay, ChildRun]:
    journal = Journal(fit_for(plan, expected, record_again), plan, options, load_privacy().rules)
    server = WsgiServer(partial(_serve, Endpoint(journal), journal), HOST, 0)
    try:
        child = run_child(command, _variables(f"http://{HOST}:{server.port}"), output=output)
    finally:
        server.stop()
    result = judge(journal, (), child.run, options, record_again)
    result.grades = check_assertions(expected, child.run)
    return result, child


def _serve(
    endpoint: Endpoint,
    journal: Journal,
    environ: dict[str, Any],
    start_response: Callable[..., Any],
) -> Iterable[bytes]:
    path, data = environ["PATH_INFO"], environ["wsgi.input"].read(MAX_REQUEST_BYTES)
    is_retry = environ.get("HTTP_X_STAINLESS_RETRY_COUNT", "0") != "0"
    reply = endpoint.reply(path, data, is_retry=is_retry)
    if reply is None:
        refusal = journal.refuse(
            f"the request to {path} is no model call, and the bundle cannot answer it. Give that "
            "client its own address."
        )
        reply = Reply(HTTPStatus.NOT_FOUND, refusal.encode())
    status = HTTPStatus.GATEWAY_TIMEOUT if reply.fault else reply.status
    headers = [*reply.headers.items(), ("Content-Length", str(len(reply.body)))]
    start_response(f"{int(status)} Replayed", headers)
    return [reply.body]


def _variables(url: str) -> dict[str, str]:
    """Real keys go too, so that a client with an address of its own cannot reach a live model."""
    other_keys = {"GOOGLE_API_KEY", "ANTHROPIC_AUTH_TOKEN"} & os.environ.keys()
    return dict.fromkeys([*KEY_VARIABLES, *other_keys], NO_KEY) | {
        "OPENAI_BASE_URL": f"{url}/v1",
        "ANTHROPIC_BASE_URL": url,
        "GOOGLE_GEMINI_BASE_URL": url,
    }

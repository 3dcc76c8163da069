"""`spanlock regrade`."""

from typing import Annotated

from typer import Argument

from spanlock.cli import parameters as p
from spanlock.errors import SpanlockError


def regrade(
    bundles: Annotated[
        list[str] | None,
        Argument(help="Bundles, trace files or folders. The default is the suite's cases."),
    ] = None,
    suite: p.SuitePath = None,
    case: p.CaseNames = None,
    jobs: p.Jobs = p.JOBS,
    strict_freshness: p.StrictFreshness = False,
    report: p.Reports = None,
    as_json: p.AsJson = False,
) -> None:
    """Grade recorded runs again. The agent is not loaded, so this says nothing of today's.

    Example: spanlock regrade --suite suite.py
    """
    from spanlock.cli.suites import Request, run_suite
    from spanlock.grade.results import REGRADE

    if not bundles and suite is None:
        raise SpanlockError("There is nothing to regrade. Give bundles, --suite FILE, or both.")
    run_suite(
        Request(
            REGRADE,
            suite,
            case or (),
            jobs,
            report or (),
            as_json,
            sources=bundles or (),
            strict_freshness=strict_freshness,
        )
    )

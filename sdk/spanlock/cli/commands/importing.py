"""`spanlock import`."""

import gc
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from spanlock.cli import parameters as p
from spanlock.errors import SpanlockError


def import_runs(
    sources: Annotated[
        list[str],
        Argument(
            metavar="SOURCE...",
            help="Files, folders, globs, - for standard input, or a trace's URL.",
        ),
    ],
    out: Annotated[
        Path | None,
        Option(
            "--out",
            "-o",
            help="A .parquet file, or a folder for many runs. Without it, the runs are listed.",
        ),
    ] = None,
    trace: Annotated[
        list[str] | None, Option(metavar="ID", help="Only this trace. The start of an id will do.")
    ] = None,
    where: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="Only runs with this span or resource attribute."),
    ] = None,
    since: Annotated[
        str | None,
        Option(metavar="TIME", help="Only runs since 2h, 7d, 2026-12-01 or an ISO time."),
    ] = None,
    errors: Annotated[bool, Option("--errors", help="Only runs in which a span failed.")] = False,
    group_by: Annotated[
        str | None,
        Option(
            metavar="ATTRIBUTE", help="Join traces that share this attribute, such as session.id."
        ),
    ] = None,
    distinct: Annotated[
        bool,
        Option(
            "--distinct",
            help="Keep one of each group of runs that have the same tool calls and answer.",
        ),
    ] = False,
    mode: Annotated[
        str | None,
        Option(
            "--mode",
            metavar="MODE",
            help="What --distinct compares: semantic (the default: tool calls and the "
            "answer) or effects (only calls that change something).",
        ),
    ] = None,
    read_only: p.ReadOnly = None,
    ignore: p.Ignore = None,
    mask: p.MaskAll = None,
    mask_in: p.MaskIn = None,
    allow_gaps: Annotated[
        bool,
        Option(
            "--allow-gaps",
            help="Also write runs whose traces lack some tool calls, arguments or the answer.",
        ),
    ] = False,
    test: Annotated[
        Path | None, Option(metavar="FILE", help="Also write an offline pytest test of the run.")
    ] = None,
    target: Annotated[
        str | None,
        Option(
            metavar="MODULE:FUNCTION",
            help="The function that the test calls with the recorded input.",
        ),
    ] = None,
    unpinned: Annotated[
        list[str] | None,
        Option(
            metavar="TOOL",
            help="A tool that the test runs for real, and does not answer from the bundle.",
        ),
    ] = None,
    no_verify: Annotated[
        bool, Option("--no-verify", help="Write the test without importing or calling the target.")
    ] = False,
    scrub: p.Scrub = None,
    content: p.Content = None,
    force: p.Force = False,
) -> None:
    """List the runs in trace files or in a backend, or write them as bundles.

    Example: spanlock import traces/ --since 7d --distinct --ignore answer -o tests/replays

    Example: spanlock import URL --test tests/test_bad.py --target app.agent:ask
    """
    from spanlock.bundle.privacy import load_privacy
    from spanlock.cli.importer import Importer
    from spanlock.cli.scaffold.target import Target
    from spanlock.formats.selection import Selection, parse_since

    selection = Selection(
        traces=trace or [],
        where=[p.pair("--where", "KEY=VALUE", text) for text in where or ()],
        since=parse_since(since) if since else None,
        errors=errors,
    )
    options = p.options_of(
        False, ignore, mask, mask_in, mode=mode or "semantic", read_only=read_only
    )
    if (mode or read_only) and not distinct:
        raise SpanlockError("--mode and --read-only say which runs are the same. Add --distinct.")
    if mode == "strict" or (read_only and mode != "effects"):
        raise SpanlockError(
            "--distinct takes --mode semantic or --mode effects, and --read-only needs effects. "
            "Give --mode effects, or neither flag."
        )
    if (unpinned or no_verify) and not test:
        raise SpanlockError(
            "--unpinned and --no-verify are for a test. Add: --test FILE --target module:function"
        )
    if (test is None) != (target is None) or (test and out):
        raise SpanlockError(
            "--test and --target go together, and without -o. Write: --test FILE --target "
            "module:function"
        )
    if test and content == "standard":
        raise SpanlockError(
            "--test pins tools, whose results a standard bundle lacks. Drop --content, or give "
            "--content redacted."
        )
    privacy = load_privacy().plus(scrub or ())
    privacy.level(content)  # A bad level is refused before anything is read.
    gc.set_threshold(50_000)  # Reading makes many objects and few cycles.
    importer = Importer(
        sources, selection, group_by, options, privacy, distinct=distinct, allow_gaps=allow_gaps
    )
    if test and target:
        importer.write_test(
            test, Target.parse(target), content, unpinned or [], force=force, verify=not no_verify
        )
    elif out:
        importer.write(out, content, force=force)
    else:
        importer.list_runs()

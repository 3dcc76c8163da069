"""`spanlock diff`."""

import shlex
from typing import Annotated

from typer import Argument

from spanlock.cli import parameters as p


def diff(
    expected: Annotated[str, Argument(help="A bundle or a trace file.")],
    actual: Annotated[str, Argument(help="Another, or - for standard input.")],
    semantic: p.Semantic = False,
    ignore: p.Ignore = None,
    mask: p.MaskAll = None,
    mask_in: p.MaskIn = None,
    unordered: p.Unordered = None,
    structure_only: p.StructureOnly = False,
    reveal: p.Reveal = False,
    strict_only: p.StrictOnly = False,
    as_json: p.AsJson = False,
) -> None:
    """Name the first step and token at which two runs differ.

    Example: spanlock diff tests/replays/refund.parquet trace.jsonl --semantic
    """
    from spanlock.comparison.compare import compare_with
    from spanlock.formats.load import load

    options = p.options_of(semantic, ignore, mask, mask_in, unordered, structure_only, reveal)
    target = [expected, "--force"] if expected.endswith(".parquet") else ["expected.parquet"]
    accept = shlex.join(["spanlock", "import", actual, "-o", *target])
    p.conclude(
        compare_with(load(expected), load(actual), options),
        accept,
        as_json=as_json,
        strict_only=strict_only,
    )

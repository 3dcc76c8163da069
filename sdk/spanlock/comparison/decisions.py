"""One digest for a run's decisions, to tell which of many runs are the same."""

from spanlock.comparison.lens import Lens
from spanlock.comparison.options import Options
from spanlock.comparison.signatures import Signer
from spanlock.comparison.tree import Tree
from spanlock.run.canonical import combine
from spanlock.run.places import ANSWER
from spanlock.run.run import Run, answer_content


def decisions_digest(run: Run, options: Options) -> str:
    """Runs with one digest match semantically, but for the order of steps within other steps."""
    lens = Lens(run, run, options)
    run = lens.expected
    tree = Tree(run, Signer(lens, strict=False))
    return combine(*map(tree.signature, tree.units[None]), lens.digest(answer_content(run), ANSWER))

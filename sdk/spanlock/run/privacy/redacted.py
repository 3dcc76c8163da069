"""Getting at a redacted run's key and content."""

from spanlock.errors import MissingBlockError, SpanlockError
from spanlock.run.privacy.sealing import Key
from spanlock.run.run import Run


def needed_key(run: Run) -> Key:
    if run.key is None:
        raise SpanlockError(
            f"{run.origin or 'The run'} is redacted with a key, and SPANLOCK_KEY is missing or "
            "wrong. Set it to the key that the bundle was recorded with. To change the key, delete "
            "the bundle and record it again."
        )
    return run.key


def require_key(run: Run) -> None:
    """A wrong key is an error, and must be one before an agent's run is paid for."""
    if run.manifest.content == "redacted":
        needed_key(run)


def readable_run(run: Run) -> Run:
    """With its content from the block store. It is an error if the key or a block is missing."""
    return run.open_blocks() if run.open_blocks else run


def readable_if_possible(run: Run) -> Run:
    """Without its key or its blocks, a redacted run stays as it is."""
    try:
        return readable_run(run) if run.key else run
    except MissingBlockError:
        return run

"""A recorded result tells of the world after the effects before it, and before those after it."""

from collections.abc import Iterable
from threading import Lock

from spanlock.capture.workers import current_worker
from spanlock.run.run import Run, calls_of
from spanlock.run.step import Step


class EffectOrder:
    def __init__(self, run: Run, effects: Iterable[Step]) -> None:
        self._effects = {effect.index: effect for effect in effects}
        self._taken: set[int] = set()
        self._turns = [call for call in calls_of(run) if call.kind == "model"]
        self._asker: object = None
        self._lock = Lock()

    def note_a_turn(self) -> None:
        self._asker = current_worker()

    def takes(self, step: Step) -> bool:
        """Whether its result is still true at this point. If so, it counts as given."""
        with self._lock:
            for index, effect in self._effects.items():
                early, late = (step, effect) if index in self._taken else (effect, step)
                if early.end < late.start and not self._was_luck(early, late):
                    return False
            self._taken.add(step.index)
            return True

    def _was_luck(self, early: Step, late: Step) -> bool:
        """Calls of one turn may run side by side, and yet not overlap."""
        if early.http and late.http:
            are_apart = early.http.worker != late.http.worker
        else:
            are_apart = self._asker not in (None, current_worker())
        return are_apart and not any(
            early.end <= turn.start and turn.end <= late.start for turn in self._turns
        )

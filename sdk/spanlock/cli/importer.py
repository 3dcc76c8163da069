"""The work of `spanlock import`."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from typer import Exit

from spanlock.bundle.files import replace_file
from spanlock.bundle.privacy import Privacy
from spanlock.bundle.save import content_warning, write_bundle
from spanlock.cli.progress import meter
from spanlock.cli.scaffold.calls import UNPROBED, Calls
from spanlock.cli.scaffold.source import Draft
from spanlock.cli.scaffold.target import Target, bundle_name, check_test_file, not_collected
from spanlock.cli.scaffold.trial import Trial, outcome_lines
from spanlock.cli.scaffold.turns import CONVERSATION_KEYS, begins_midway, turns_of
from spanlock.cli.terminal import BAD_INPUT, EXIT_STATUS, say, tell
from spanlock.comparison.comparator import Comparator
from spanlock.comparison.compare import blind_spots, decisions_digest
from spanlock.comparison.options import Options, as_list
from spanlock.environment import typed
from spanlock.errors import SpanlockError
from spanlock.formats.files.listing import STANDARD_INPUT, total_bytes
from spanlock.formats.load import no_steps, run_line
from spanlock.formats.selection import Selection
from spanlock.formats.sources import Found, Reader
from spanlock.pin.block import recorded_inputs
from spanlock.pin.execution import assertion_lines
from spanlock.pin.plan import Plan
from spanlock.pin.preflight import needed_level, preflight
from spanlock.run.assertions.checks import check_assertions
from spanlock.run.assertions.grades import shortfalls
from spanlock.run.canonical import digest_of
from spanlock.run.display import counted
from spanlock.run.manifest import ContentLevel, Gap, most_private
from spanlock.run.notices import Unseen
from spanlock.run.privacy.scrubbing import named_fields, scrubbed_afresh
from spanlock.run.run import Run
from spanlock.settings import load_settings
from spanlock.workflow.predecessor import Predecessor, predecessor_of, read_if_whole

_MOST = 10


class _Prefilter:
    """Only a saving: a run that passes is judged again, whole and scrubbed."""

    def __init__(
        self, selection: Selection, options: Options, skipped: Counter[str], *, distinct: bool
    ) -> None:
        self._selection = selection
        self._options = options
        self._skipped = skipped
        self._distinct = distinct
        self._objections: dict[str, str] = {}
        self._decisions: dict[str, str] = {}
        self._taken: set[str] = set()

    def look_at(self, found: Found) -> None:
        run, (trace,) = found.run, found.trace_ids
        if not run.steps:
            return
        if flag := self._selection.objection(found):
            self._objections[trace] = flag
        elif self._distinct and not _blind_spots(run, self._options):
            self._decisions[trace] = decisions_digest(run, self._options)

    def turns_down(self, trace: str) -> bool:
        if flag := self._objections.get(trace):
            self._skipped[_left_out(flag)] += 1
            return True
        if (digest := self._decisions.get(trace)) in self._taken:
            self._skipped[_repeated(self._options)] += 1
            return True
        self._taken.update([digest] if digest else [])
        return False


class Importer:
    def __init__(
        self,
        sources: list[str],
        selection: Selection,
        group_by: str | None,
        options: Options,
        privacy: Privacy,
        *,
        distinct: bool,
        allow_gaps: bool,
    ) -> None:
        self._sources = sources
        self._selection = selection
        self._options = options
        self._distinct = distinct
        self._allow_gaps = allow_gaps
        self._reader = Reader(group_by, frozenset(key for key, _ in selection.where), privacy)
        self._reader.since, self._reader.errors = selection.since, selection.errors
        self._privacy = privacy
        self._skipped: Counter[str] = Counter()
        self._fixes: dict[str, None] = {}
        self._seen = 0
        self._how_to_keep = " (--allow-gaps writes them)"
        if distinct or not selection.takes_all:
            self._reader.prefilter = _Prefilter(
                selection, options, self._skipped, distinct=distinct
            )

    def list_runs(self) -> None:
        count = 0
        for run in self._runs(whole_only=False):
            say(run_line(run))
            count += 1
        self._close(f"Found {counted(count, 'run')}.")
        if count:
            say(f"To write {'it, add -o run.parquet' if count == 1 else 'them, add -o FOLDER'}")

    def write(self, out: Path, content: str | None, *, force: bool) -> None:
        runs = self._runs(whole_only=not self._allow_gaps)
        targets: Iterable[tuple[Run, Path]]
        if out.suffix == ".parquet" and not out.is_dir():
            if out.exists() and not force:
                raise SpanlockError(f"{out} exists. To replace it, add --force.")
            targets = [(run, out) for run in self._only(runs, out)]
        elif out.exists() and not out.is_dir():
            raise SpanlockError(
                f"{out} is neither a folder nor a .parquet file. Give one of those to -o."
            )
        else:
            targets = _in_folder(runs, out)
        written = existing = 0
        levels: set[ContentLevel] = set()
        for run, path in targets:
            if path.exists() and not force:
                self._skipped["already there (--force replaces)"] += 1
                existing += 1
                continue
            old = predecessor_of(read_if_whole(path, self._privacy))
            level = self._level(run, content, old.level)
            run = old.handed_to(self._readable(run, level))
            _hold_to_assertions(run, old, path, level, structure_only=self._allow_gaps)
            write_bundle(run, path, level, old.masks_with(self._options.masks), self._privacy)
            levels.add(level)
            written += 1
            for gap in run.manifest.gaps[:1]:
                self._fixes[f"Some runs are incomplete: {gap.reason}. {gap.fix}"] = None
        self._close(f"Wrote {counted(written, 'bundle')} to {out}.")
        if not written and not existing:
            raise self._nothing_written()
        for warning in filter(None, map(content_warning, sorted(levels))):
            tell(str(warning))

    def write_test(
        self,
        test_file: Path,
        target: Target,
        content: str | None,
        unpinned: Sequence[str],
        *,
        force: bool,
        verify: bool,
    ) -> None:
        """Nothing is written unless the bundle can be replayed."""
        check_test_file(test_file, target)
        self._how_to_keep = ""
        name, settings = bundle_name(test_file), load_settings()
        bundle = Path(settings.replay_dir or test_file.parent / "replays", f"{name}.parquet")
        for path in (test_file, bundle):
            if path.exists() and not force:
                raise SpanlockError(f"{path} exists. To replace it, add --force.")
        found = self._conversation(test_file)
        old = predecessor_of(read_if_whole(bundle, self._privacy))
        plan = Plan(model=True, all_tools=True, unpinned=frozenset(unpinned))
        level = needed_level(plan, self._level(found.run, content, old.level))
        if level == "redacted" and not self._privacy.store:
            raise SpanlockError(
                "A redacted bundle is replayed from its block store. Set SPANLOCK_STORE to a "
                "folder outside git."
            )
        _refuse_unpinnable(found.run, unpinned)
        run = preflight(plan, found.run, "export the trace, and import it again")
        run = old.handed_to(scrubbed_afresh(run, self._privacy.rules))
        _hold_to_assertions(run, old, bundle, level, structure_only=False)
        if not (turns := turns_of(run, found.starts)):
            raise SpanlockError(
                f"{run.origin} has no user message to feed {target.function}. Import it with -o, "
                "and write the test yourself."
            )
        masks, project = old.masks_with(self._options.masks), settings.options()
        inputs = recorded_inputs(run) if level == "redacted" else None
        scrub = named_fields(run.manifest.scrubbed)
        own = {
            "unpinned": unpinned,
            "ignore": [path for path in self._options.ignore if path not in project.ignore],
            "scrub": [field for field in scrub if field not in as_list("scrub", settings.scrub)],
        }
        draft = first = Draft(
            run,
            name,
            Calls(target, UNPROBED, turns, inputs),
            own,
            [mask for mask in masks if mask not in project.masks],
            raises=bool(run.steps[-1].error),
            asserts_answer=inputs is None,
        )
        write_bundle(run, bundle, level, masks, self._privacy, add_transcript=True)
        replace_file(test_file, draft.source().encode())
        self._close(f"Wrote {test_file} and {bundle}.")
        findings = None
        if verify and settings.verify and target.may_be_imported():
            draft, findings = Trial(test_file, bundle, may_have_crashed=found.failed).best(first)
        if learnt := [mask for mask in draft.masks if mask not in first.masks]:
            write_bundle(run, bundle, level, [*masks, *learnt], self._privacy)
        doubt = None if findings and findings.passed else target.doubt()
        for warning in filter(None, (doubt, not_collected(test_file), content_warning(level))):
            tell(str(warning))
        say(outcome_lines(draft, learnt, findings, test_file))

    def _conversation(self, test_file: Path) -> Found:
        """The one run that is selected. Where that is part of a conversation, all of it."""
        first: list[Found] = []
        shared: dict[tuple[str, str], None] = {}
        self._reader.wanted_attributes |= set(CONVERSATION_KEYS)
        for found in self._found(whole_only=True):
            ids = (pair for key in CONVERSATION_KEYS for pair in found.attributes if pair[0] == key)
            shared = {pair: None for pair in ids if pair in shared or not first}
            first += [found] if len(first) <= _MOST else []
            if len(first) > _MOST and not shared:
                break
        if not first:
            self._close("Wrote no test.")
            raise self._nothing_written()
        is_part = len(first) > 1 or begins_midway(first[0].run)
        key = next(iter(shared))[0] if shared else None
        can_read_again = STANDARD_INPUT not in self._sources
        if is_part and key and can_read_again and not self._reader.group_by:
            wanted = {trace for found in first for trace in found.trace_ids}
            again = Reader(
                key, privacy=self._privacy, since=self._reader.since, errors=self._reader.errors
            )
            for whole in again.read(self._sources):
                if wanted < set(whole.trace_ids) or (
                    len(first) > 1 and wanted == set(whole.trace_ids)
                ):
                    say(f"Joined the {len(whole.trace_ids)} traces that share its {key}.")
                    self._skipped.clear()
                    return replace(whole, run=scrubbed_afresh(whole.run, self._privacy.rules))
        self._only((found.run for found in first), test_file, key or "ATTRIBUTE")
        return first[0]

    def _level(self, run: Run, content: str | None, held: ContentLevel | None) -> ContentLevel:
        """Unless a level is asked for, a bundle keeps its own, and a private run stays so."""
        return self._privacy.level(content, most_private(held or "standard", run.manifest.content))

    def _readable(self, run: Run, level: ContentLevel) -> Run:
        if level == "redacted" or run.open_blocks is None:
            return run
        return scrubbed_afresh(run.open_blocks(), self._privacy.rules)

    def _nothing_written(self) -> Exit:
        has_gaps = self._fixes and not self._reader.faults
        return Exit(EXIT_STATUS["inconclusive"] if has_gaps else BAD_INPUT)

    def _only(self, runs: Iterator[Run], out: Path, key: str = "") -> list[Run]:
        first = list(islice(runs, _MOST + 1))
        if len(first) > 1:
            otherwise = f"or join them with --group-by {key}" if key else "or give -o a folder"
            lines = [*map(run_line, first[:_MOST]), *("and more" for _ in first[_MOST:])]
            listing = "".join(f"  {line}\n" for line in lines)
            raise SpanlockError(
                f"{out} takes one run, but there are several:\n{listing}"
                f"Pick one with --trace ID, {otherwise}."
            )
        return first

    def _runs(self, *, whole_only: bool) -> Iterator[Run]:
        return (found.run for found in self._found(whole_only=whole_only))

    def _found(self, *, whole_only: bool) -> Iterator[Found]:
        reader, decisions = self._reader, set()
        with meter(total_bytes(self._sources)) as progress:
            reader.on_bytes, reader.on_traces = progress.read, progress.assembled
            for found in reader.read(self._sources):
                run, self._seen = scrubbed_afresh(found.run, self._privacy.rules), self._seen + 1
                gaps = _blind_spots(run, self._options)
                if flag := self._selection.objection(found):
                    self._skipped[_left_out(flag)] += 1
                elif gaps and whole_only:
                    self._skipped[f"not whole{self._how_to_keep}: {gaps[0].reason}"] += 1
                    self._fixes[f"Next: {gaps[0].fix}"] = None
                elif (
                    self._distinct
                    and not gaps
                    and (digest := decisions_digest(run, self._options)) in decisions
                ):
                    self._skipped[_repeated(self._options)] += 1
                else:
                    decisions.update([digest] if self._distinct and not gaps else [])
                    yield replace(found, run=run)

    def _close(self, headline: str) -> None:
        reader = self._reader
        for fault in reader.faults[:_MOST]:
            tell(f"Warning: {fault.message}.")
        if len(reader.faults) > _MOST:
            tell(f"Warning: {len(reader.faults) - _MOST} more records are broken.")
        if not self._seen and not self._skipped:
            raise no_steps(shlex.join(self._sources))
        say(headline)
        say(
            f"Skipped {counted(count, 'run')}: {reason}"
            for reason, count in self._skipped.most_common(_MOST)
        )
        if reader.stepless:
            say(f"Skipped {counted(reader.stepless, 'trace')}: no agent steps")
        if reader.skipped_files:
            say(
                f"Skipped {counted(len(reader.skipped_files), 'file')} in no known format: "
                f"{', '.join(reader.skipped_files[:3])}"
            )
        say(islice(self._fixes, 3))


def _blind_spots(run: Run, options: Options) -> list[Gap]:
    return blind_spots(run, Comparator(run, run, options)) if run.manifest.gaps else []


def _repeated(options: Options) -> str:
    return f"the same {'effects' if options.mode == 'effects' else 'decisions'} as an earlier run"


def _left_out(flag: str) -> str:
    return f"left out by {flag}"


def _in_folder(runs: Iterator[Run], folder: Path) -> Iterator[tuple[Run, Path]]:
    """Named by trace id, which comes from the file and so is made safe first."""
    taken: Counter[str] = Counter()
    for run in runs:
        run_id = run.manifest.run_id
        name = run_id if re.fullmatch(r"[a-z0-9_-]{1,64}", run_id) else digest_of(run_id)
        taken[name] += 1
        yield run, folder / f"{name}{f'-{taken[name]}' if taken[name] > 1 else ''}.parquet"


def _hold_to_assertions(
    run: Run, old: Predecessor, bundle: Path, level: ContentLevel, *, structure_only: bool
) -> None:
    """Ends the command unless the run meets those of the bundle that it would replace."""
    if not old.assertions:
        return
    grades = check_assertions(
        None, run, redacted=level == "redacted", structure_only=structure_only
    )
    if short := shortfalls(grades):
        say([*assertion_lines(grades), f"{bundle} is not replaced. To drop them, delete it first."])
        raise Exit(EXIT_STATUS["diverged" if short[0].result == "failed" else "inconclusive"])


def _refuse_unpinnable(run: Run, unpinned: Sequence[str]) -> None:
    """A trace holds no network, so the only way on is to let such a tool run."""
    steering = {
        notice.facts[0] for notice in Unseen.STATE_UPDATE.among(run.manifest.boundary.not_captured)
    }
    obstacles = {
        step.name: step.obstacle or "changes the graph's state"
        for step in run.steps
        if step.kind == "tool" and (step.obstacle or step.name in steering) and not step.hosted
    }
    if names := [name for name in obstacles if name not in unpinned]:
        flags = typed(*(word for name in names for word in ("--unpinned", name)))
        raise SpanlockError(
            f"The tool {names[0]} {obstacles[names[0]]}, which a pin would skip. To let the test "
            f"really run it, add: {flags}"
        )

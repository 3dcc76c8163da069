"""The `replay` fixture: the blocks of one test."""

from collections.abc import Iterable
from dataclasses import replace

import msgspec
import pytest

from spanlock.bundle.names import bundle_path
from spanlock.bundle.privacy import load_privacy
from spanlock.comparison.options import Mode, Names, Unordered, names
from spanlock.errors import SpanlockError
from spanlock.grade.results import REEXECUTION, REPLAY
from spanlock.pin.block import ReplayBlock
from spanlock.pin.plan import FinishOrder, Override, parse_plan
from spanlock.plugin.case import Case
from spanlock.plugin.flags import flag
from spanlock.plugin.ledger import Ledger
from spanlock.plugin.names import default_name
from spanlock.plugin.purpose import PURPOSE, RunPurpose
from spanlock.plugin.writing import write_bundle_of
from spanlock.run.freshness import Configuration
from spanlock.run.manifest import ContentLevel
from spanlock.run.masks import MaskSpec
from spanlock.run.privacy.scrubbing import Transform
from spanlock.workflow.task import Task

CASES = pytest.StashKey[list[Case]]()


class BlocksOfTest:
    def __init__(self, item: pytest.Item, ledger: Ledger) -> None:
        self._item = item
        self._ledger = ledger
        self._cases: list[Case] = []
        if CASES in item.stash:
            item.stash[CASES] = self._cases
        self._unnamed = 0
        self._failed_by_itself = False
        self._was_skipped = False
        self._verdict: BaseException | None = None

    def replay(
        self,
        name: str | None = None,
        *,
        mode: Mode | None = None,
        ignore: Names = (),
        mask: MaskSpec = (),
        unordered: Unordered = (),
        structure_only: bool | None = None,
        content: ContentLevel | None = None,
        scrub: Names = (),
        transform: Transform | None = None,
        pin: Names = (),
        tools: Iterable[object] = (),
        overrides: Override | Iterable[Override] = (),
        pin_prompts: bool = True,
        allow: Names = (),
        finish_order: FinishOrder | None = None,
        freeze_time: bool = False,
        seed: int | None = None,
        config: object = None,
        ttl_days: float | None = None,
        unpinned: Names = (),
        read_only: Names = (),
    ) -> ReplayBlock:
        """A block whose run is compared with the bundle `name`, by default the test's own name.

        The options are those of `spanlock.compare`, `spanlock.save` and `spanlock.replay`. The
        bundle is stale once `config` changes, or after `ttl_days` (False for never).
        """
        __tracebackhide__ = True
        flags, settings = self._item.config, self._ledger.settings()
        if name is None:
            self._unnamed += 1
            name = default_name(self._item) + (f".{self._unnamed}" if self._unnamed > 1 else "")
        bundle = bundle_path(self._ledger.folder_for(self._item.path), name)
        if (
            self._ledger.is_recording
            and not overrides
            and any(case.entry.bundle == str(bundle) for case in self._cases)
        ):
            raise SpanlockError(
                f"{self._item.nodeid} records {name!r} twice. Give each block its own name."
            )
        options = settings.options(
            self._ledger.mode or mode,
            ignore,
            mask,
            unordered,
            structure_only,
            flag(flags, "reveal"),
            [*names("read_only", read_only), *(flag(flags, "read-only") or ())],
        )
        options = replace(options, ignore=(*options.ignore, *self._ledger.ignored))
        hosts = (*names("allow", settings.allow), *names("allow", allow))
        plan = parse_plan(
            pin, tools, pin_prompts, overrides, hosts, finish_order, freeze_time, seed, unpinned
        )
        privacy = load_privacy(flags.rootpath).plus(scrub, transform)
        privacy.level(content)  # A bad level is refused here, before the agent runs.
        purpose = self._item.stash.get(PURPOSE, RunPurpose())
        is_live = purpose.kind == "sample" or (purpose.kind != "verify" and flag(flags, "live"))
        task = Task(
            name=name,
            bundle=bundle,
            operation=REPLAY if plan.controls and not is_live else REEXECUTION,
            options=replace(options, recorded_masks=False),
            plan=plan,
            privacy=privacy,
            content=content,
            policy=settings.freshness(ttl_days, strict=flag(flags, "strict-freshness")),
            configuration=Configuration(settings.target_version, added=config),
            strict_only=flag(flags, "strict-only") or settings.strict_only,
            test=self._item.nodeid,
            looks_up_prices=bool(self._ledger.report_paths()),
        )
        case = Case(self._item, self._ledger, task, purpose)
        case.entry.number = len(self._cases)
        self._cases.append(case)
        return ReplayBlock(case.block)

    def judge(self) -> None:
        __tracebackhide__ = True
        failures = [failure for case in self._cases if (failure := case.judge())]
        if failures:
            self._verdict = pytest.fail.Exception("\n\n".join(failures), pytrace=False)
            raise self._verdict

    def finish(self) -> None:
        """After teardown, when blocks that fixtures held have closed too."""
        __tracebackhide__ = True
        try:
            if not self._failed_by_itself:
                self.judge()
                self._refuse_unused_blocks()
        finally:
            for case in self._cases:
                case.conclude(test_passed=not self._failed_by_itself)
        if not self._failed_by_itself and self._verdict is None:
            for case in self._cases:
                if case.is_ready_to_write:
                    write_bundle_of(case)

    def annotate(self, report: pytest.TestReport, call: pytest.CallInfo[None]) -> None:
        error = call.excinfo.value if call.excinfo else None
        is_verdict = error is not None and error is self._verdict
        if (error is not None or not report.passed) and not is_verdict:
            self._failed_by_itself = True
            for case in self._cases if report.failed else ():
                if text := case.explain():
                    report.sections.append((f"spanlock: {case.entry.name}", text))
        if error is not None and report.failed and isinstance(error, pytest.fail.Exception):
            _put_cause_in_short_summary(report, self._cases)
        self._was_skipped = self._was_skipped or report.skipped
        if report.when == "teardown":
            if self._ledger.report_paths() and not self._was_skipped:
                for case in self._cases:
                    case.entry.result = case.final_result(test_failed=self._failed_by_itself)
            attach_entries(report, self._cases)

    def _refuse_unused_blocks(self) -> None:
        __tracebackhide__ = True
        for case in self._cases:
            if not case.block.is_finished:
                self._failed_by_itself = True
                pytest.fail(
                    f"replay({case.entry.name!r}) compared nothing. Use it as `with "
                    "replay(...):` around the agent.",
                    pytrace=False,
                )


def attach_entries(report: pytest.TestReport, cases: list[Case]) -> None:
    vars(report)["spanlock"] = [msgspec.to_builtins(case.entry) for case in cases]


def _put_cause_in_short_summary(report: pytest.TestReport, cases: list[Case]) -> None:
    crash = getattr(report.longrepr, "reprcrash", None)
    failed = next((case.entry for case in cases if case.entry.cause), None)
    if crash is not None and failed is not None:
        crash.message = failed.verdict_line

"""Makes every file that speaks of a review agree with `ReviewStatus`.

Those are the output's `report.json` and `SHA256SUMS`, the officer's reports and a batch's
`summary.csv`. Whatever changes a work folder calls `sync` afterwards, as does whatever opens one,
so that an interruption between the two is made good.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orveil.core.errors import InputError, OrveilError
from orveil.release import history, html_report, json_report, lapses, overview, study, study_report
from orveil.release.history import ReleaseHistory
from orveil.release.html_report import HTML_FILE
from orveil.release.output_folder import OutputFolder
from orveil.release.overview import Overview
from orveil.release.review_status import ReviewStatus
from orveil.store import case_table, work_folder
from orveil.store.work_folder import WorkFolder


@contextmanager
def open_work(path: Path, create: bool = False) -> Iterator[WorkFolder]:
    """Locks a work folder, and syncs it afterwards, even if the work failed."""
    with work_folder.open_work(path, create) as work:
        try:
            yield work
        except BaseException:
            with suppress(OrveilError, OSError):  # the first error says more
                sync(path)
            raise
        sync(path)


def sync(path: Path, known: ReviewStatus | None = None) -> tuple[Overview, ReviewStatus | None]:
    """Returns the overview, and the status unless it is cleared. An unfinished one raises."""
    with history.lock(path):
        before = overview.read_last(path)
        status = _settle_sign_offs(path, known)
        after = overview.build(status) if status else overview.build_cleared(WorkFolder(path))
        # A report may lag behind while doubts are being closed: it then claims less than is so.
        changed = not before or before.facts != after.facts or before.open < after.open
        if changed:
            html_report.rewrite(path, status, after.facts.lapsed)
    _update_case(path, case_cells(after))
    if after.facts.sample:
        for root in study.quoting_studies(path):
            _lapse_quotes(root, study.broken_quotes(root, path, after.facts.sample))
    if changed:
        _rewrite_study_reports(path)
    with history.lock(path):  # last, since a current overview says that all of this was done
        overview.store(path, after)
    return after, status


def _settle_sign_offs(path: Path, known: ReviewStatus | None) -> ReviewStatus | None:
    """Records the sign-offs that have lapsed, and takes them out of their output folders."""
    try:
        status = ReviewStatus.load(path, known)
    except InputError:
        if not (work := WorkFolder(path)).manifest.cleared:
            _settle_unfinished(work)
            raise
        _withdraw(path, history.read(path))
        return None
    if status.checked_history != status.history:
        history.write(path, status.checked_history)
    _withdraw(path, status.checked_history)
    claims, rendered = status.claims, status.checked_history.rendered
    is_ours = claims and rendered and not rendered.signed and claims.digest == rendered.report
    if is_ours and claims and status.output and claims.doubts.open < status.doubts.open_count:
        with suppress(OSError):  # it claims no review, so this must not stop one
            OutputFolder(status.output, path).publish_review(None, status.doubt_summary())
    return ReviewStatus.load(path, status)


def _settle_unfinished(work: WorkFolder) -> None:
    record = history.read(work.path)
    if not record.sign_off or ReviewStatus(work, work.cameras()).render != "stale":
        return
    history.lapse(work.path, lambda one: lapses.COVERS_CHANGED if one == record.sign_off else None)
    _withdraw(work.path, record := history.read(work.path))
    html_report.rewrite(work.path, None, record.lapsed)
    _update_case(work.path, {"signed": "no", "lapsed": record.lapsed or ""})
    _rewrite_study_reports(work.path)


def _withdraw(work: Path, record: ReleaseHistory) -> None:
    places = [one.output for one in record.signed if one.output]
    places += [record.rendered] if record.rendered and record.signed else []
    for output in {place.output_from(work) for place in places}:
        claims = json_report.read_claims(output)
        if not claims or not any(map(claims.repeats, record.signed)):
            continue
        here = (s for s in record.standing if s.output and s.output.output_from(work) == output)
        if not any(map(claims.repeats, here)):
            try:
                OutputFolder(output, work).publish_review(None)
            except OSError as error:
                raise OrveilError(
                    f"{output}: its sign-off has lapsed, but it cannot be taken out of the report "
                    f"({error.strerror}). Do not share the folder. Make it writable, or move it."
                ) from error


def case_cells(known: Overview) -> dict[str, str]:
    """Returns a recording's cells in a batch's table."""
    facts = known.facts
    cells = {"signed": "yes" if facts.sign_off else "no", "lapsed": facts.lapsed or ""}
    if known.pending or not (facts.seconds or facts.stills):
        return cells
    length = case_table.format_hms(facts.seconds)
    return cells | {"cameras": str(facts.cameras), "length": length, "open_doubts": str(known.open)}


def _update_case(work: Path, cells: dict[str, str]) -> None:
    if batch := case_table.find_batch(work):
        case_table.update(batch, work.resolve().relative_to(batch).as_posix(), cells)


def check_quotes(root: Path) -> None:
    for member in study.find_members(root):
        if (known := member.try_overview()) and known.facts.sample:
            _lapse_quotes(root, study.broken_quotes(root, member.path, known.facts.sample))


def _lapse_quotes(root: Path, broken: list[study.Quote]) -> None:
    if not broken:
        return
    samples = [quote.sample for quote in broken]
    paths = {root / name for quote in broken for name in quote.signed}
    for path in (existing := sorted(filter(work_folder.is_work_folder, paths))):
        history.lapse(path, lambda one: lapses.STUDY_SAMPLE if one.sample in samples else None)
    study.forget(root, broken)
    for path in existing:
        with suppress(InputError):
            sync(path)


def write_study_report(root: Path, path: Path | None = None) -> None:
    """Writes a study's report. In its own folder, the default, it is then kept up to date."""
    with history.lock(root):
        own = not path or path.resolve() == (root / HTML_FILE).resolve()
        html_report.write_page(path or root / HTML_FILE, study_report.build_page(root, own))


def rewrite_study_report(root: Path) -> None:
    if study_report.is_maintained(root):
        write_study_report(root)


def _rewrite_study_reports(work: Path) -> None:
    for root in work.resolve().parents:
        rewrite_study_report(root)


def sync_all(root: Path) -> None:
    """Syncs each recording of a study whose cached overview is out of date, with all its doubts."""
    for member in study.find_members(root):
        if work_folder.is_work_folder(member.path) and not overview.read_current(member.path):
            with suppress(InputError):
                if (status := sync(member.path)[1]) and status.is_pending:
                    sync(member.path, status.with_all_doubts())

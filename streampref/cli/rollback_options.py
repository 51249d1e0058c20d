"""What the options of `rollback` mean for a state. Every mistake is refused before anything changes."""

import re
import time
from collections.abc import Sequence
from pathlib import PurePath

from streampref import journal
from streampref.core.errors import OptionError
from streampref.events.ledger import files_of
from streampref.events.times import unix_seconds
from streampref.snapshot import kafka_source, layout
from streampref.snapshot.checkpoint import Outline
from streampref.snapshot.skips import Lines, Skips
from streampref.snapshot.stretches import JOURNAL, Period, Span, iso_time
from streampref.snapshot.thinning import seconds_in


def skips_of(
    shards: Sequence[Sequence[Outline]],
    times: Sequence[str],
    offsets: Sequence[str],
    lines: Sequence[str],
    clear: bool,
) -> Skips:
    newest = [kept[-1] for kept in shards]
    has_kafka, has_journal = ("kafka" in newest[0].sources, "journal" in newest[0].sources)
    if (times or offsets) and not (has_kafka or has_journal):
        raise OptionError(
            "this state has read only files, which have no offsets or times of arrival. Go back with --to, "
            "and leave the bad file out of the next replay, or name its bad lines with --skip-lines"
        )
    periods, spans = list(map(_period, times)), [_span(text, newest) for text in offsets]
    for period in periods if has_journal else ():
        if span := _posted_during(period, shards[0][0]):
            spans.append(span)
        elif not has_kafka:
            raise OptionError(f"--skip-time: the journal has no event of {period.label}")
    return Skips(periods if has_kafka else [], spans, [_lines(text, newest[0]) for text in lines], clear)


def choose(shards: Sequence[Sequence[Outline]], to: str | None, skips: Skips) -> list[Outline]:
    """The checkpoint to restore in each shard."""
    if to is None:
        if skips.lines or skips.clear:
            raise OptionError("--skip-lines and --clear-skips need --to: the checkpoint to learn again from")
        return skips.last_before(shards)
    targets = [_named(to, shards)] if re.fullmatch(r"\d+-\d+", to) else [_by(to, kept) for kept in shards]
    for target in targets:
        if stretch := skips.reached_by(target):
            raise OptionError(
                f"the checkpoint {layout.name_of(target.serial)} has already read from {stretch}. "
                "Begin the stretch later, or leave out --to, which chooses the last checkpoint before it"
            )
    return targets


def _named(name: str, shards: Sequence[Sequence[Outline]]) -> Outline:
    if len(shards) > 1:
        raise OptionError("each shard names its own checkpoints, so give --to a time, as they are listed")
    kept = {layout.name_of(one.serial): one for one in shards[0]}
    if (name := "-".join(part.lstrip("0") or "0" for part in name.split("-"))) not in kept:
        raise OptionError(f"--to: the checkpoints that can be restored are {', '.join(kept)}, not {name}")
    return kept[name]


def _by(text: str, kept: Sequence[Outline]) -> Outline:
    moment = _milliseconds(text, "--to")
    if earlier := [one for one in kept if round(1000 * one.header.written) <= moment]:
        return earlier[-1]
    raise OptionError(
        f"--to: the oldest checkpoint that can be restored in {kept[0].path.parent} is of "
        f"{iso_time(kept[0].header.written)}, which is after {iso_time(moment / 1000)}"
    )


def _milliseconds(text: str, flag: str) -> int:
    now = time.time()
    try:
        age = seconds_in(text)
        seconds = max(unix_seconds(text) if age is None else now - age, 0)
    except (ValueError, OverflowError, OSError):
        raise OptionError(
            f"{flag}: {text!r} is no time. Write 2026-03-01T12:00:00Z, Unix seconds, or an age such as 90m"
        ) from None
    if seconds > now + 1:
        raise OptionError(f"{flag}: {text} is in the future; it is now {iso_time(now)}")
    return round(1000 * seconds)


def _period(text: str) -> Period:
    start, dots, end = text.partition("..")
    if dots:
        period = Period(_milliseconds(start, "--skip-time"), _milliseconds(end or "0s", "--skip-time"))
        if period.first <= period.last:
            return period
    raise OptionError(f"--skip-time {text} must be FROM..TO with the earlier time first, or FROM.. until now")


def _range(text: str, flag: str) -> tuple[str, int, int]:
    """What precedes the last colon, and the two ends."""
    match = re.fullmatch(r"(?:(.+):)?(\d{1,18})-(\d{1,18})", text)
    if not match or int(match[2]) > int(match[3]):
        raise OptionError(f"{flag} {text} must end in FIRST-LAST, with the lower number first")
    return match[1] or "", int(match[2]), int(match[3])


def _span(text: str, newest: Sequence[Outline]) -> Span:
    place, first, last = _range(text, "--skip-offsets")
    stream = [at for one in newest for at in kafka_source.positions(one.sources)]
    catalogue = list(kafka_source.positions(newest[0].sources, "catalogue"))
    if "journal" in newest[0].sources and (place == JOURNAL or not (place or stream)):
        end = journal.span(newest[0].path.parent).stop
        if first >= end:
            raise OptionError(f"--skip-offsets {text}: the journal ends before offset {end}")
        return _in_journal(first, min(last + 1, end))
    found = [at for at in stream if place in ("", str(at.partition))] or [
        at for at in stream + catalogue if place in (at.topic, at.log)
    ]
    if len(found) != 1:
        known = ", ".join(sorted(at.log for at in stream + catalogue)) or JOURNAL
        raise OptionError(f"--skip-offsets {text} must begin with one of the state's partitions: {known}")
    return Span(found[0].log, first, last, f"offsets {first}-{last} of {found[0].log}", found[0].topic_id)


def _posted_during(period: Period, oldest: Outline) -> Span | None:
    folder = oldest.path.parent
    first, end = (journal.offset_at(folder, moment / 1000) for moment in (period.first, period.last + 1))
    if first >= end:
        return None
    # The journal no longer knows when the events before its oldest checkpoint came.
    unknown = first <= journal.position(oldest.sources) and 1000 * oldest.header.written >= period.first
    return _in_journal(0 if unknown else first, end)


def _in_journal(first: int, end: int) -> Span:
    return Span(JOURNAL, first, end - 1, f"offsets {first}-{end - 1} of the journal")


def _lines(text: str, newest: Outline) -> Lines:
    path, first, last = _range(text, "--skip-lines")
    names = {file["name"] for file in files_of(newest.sources.get("files"))}
    # A blank name may be any, and a former ledger keeps none.
    if not path or not ({PurePath(path).name, ""} & names or newest.header.undone):
        known = ", ".join(sorted(names - {""})) or "none"
        raise OptionError(f"--skip-lines {text} must begin with a file that the state has read: {known}")
    return Lines(PurePath(path).name, first, last)

"""The figures that differ between two lowerings by more than noise, and what they come to."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from graphscope.analysis.facts.fixes import Times, Topic
from graphscope.analysis.figures import Figures
from graphscope.analysis.wording import byte_size, duration
from graphscope.experiments.improve.lowering import Lowered

_FEWEST_BYTES, _LEAST_SHARE_OF_BYTES = 1000, 0.01
_BYTES_THAT_ALWAYS_COUNT = 100_000


@dataclass(frozen=True, slots=True)
class Change:
    topic: Topic
    what: str
    """`the arena`, `the time of encode`."""
    before: float
    after: float

    @property
    def is_gain(self) -> bool:
        return self.after < self.before

    @property
    def share(self) -> float:
        return abs(self.after - self.before) / max(self.after, self.before)

    def __str__(self) -> str:
        return f"{self.what} from {self._shown(self.before)} to {self._shown(self.after)}"

    def _shown(self, value: float) -> str:
        if self.topic == "delegation":
            return f"{value:,}"
        return duration(value) if self.topic == "time" else byte_size(value)


def changes(old: Lowered, new: Lowered, times: Sequence[Times]) -> list[Change]:
    """The lowerings have the same methods."""
    owners = {(row.model, row.method) for row in old.figures}
    found: list[Change] = []
    for was, now in zip(old.figures, new.figures, strict=True):
        owner = _of(was.model, was.method, owners)
        found += _delegation(was, now, owner)
        found += _bytes("size", f"the file{_of(was.model, None, owners)}", was.bytes, now.bytes)
        what = "the RAM" if was.scratch_bytes or now.scratch_bytes else "the arena"
        found += _bytes("memory", what + owner, _ram(was), _ram(now))
    for row in times:
        if row.is_beyond_noise:
            what = f"the CPU time{_of(row.model, row.method, owners)}"
            found.append(Change("time", what, row.before, row.after))
    return list(dict.fromkeys(found))


def main_gain(found: Sequence[Change], wanted: Collection[Topic]) -> Change | None:
    """None if nothing that is wanted gets better, or if something gets worse by a larger share."""
    gains = [change for change in found if change.is_gain and change.topic in wanted]
    losses = [change.share for change in found if not change.is_gain]
    if max((gain.share for gain in gains), default=0) <= max(losses, default=0):
        return None
    return max(gains, key=lambda gain: (gain.topic == "delegation", gain.share))


def _delegation(was: Figures, now: Figures, owner: str) -> Iterator[Change]:
    if was.delegates is None or now.delegates is None or was.delegates == now.delegates:
        return
    if now.delegates < was.delegates and (now.ops_outside or 0) > (was.ops_outside or 0):
        # Fewer delegates are no gain if that is because less is delegated.
        what = f"the ops outside the delegates{owner}"
        yield Change("delegation", what, was.ops_outside or 0, now.ops_outside or 0)
    else:
        yield Change("delegation", f"the delegates{owner}", was.delegates, now.delegates)


def _bytes(topic: Topic, what: str, before: int | None, after: int | None) -> Iterator[Change]:
    if before is not None and after is not None:
        least = min(max(_FEWEST_BYTES, _LEAST_SHARE_OF_BYTES * before), _BYTES_THAT_ALWAYS_COUNT)
        if abs(after - before) >= least:
            yield Change(topic, what, before, after)


def _ram(figures: Figures) -> int | None:
    arena = figures.arena_bytes
    return None if arena is None else arena + (figures.scratch_bytes or 0)


def _of(model: str | None, method: str | None, owners: Collection[tuple[str | None, str]]) -> str:
    """Names the model and the method where there are several."""
    names = []
    if model is not None and len({name for name, _ in owners}) > 1:
        names.append(model)
    if method is not None and len({name for _, name in owners}) > 1:
        names.append(method)
    return f" of {'.'.join(names)}" if names else ""

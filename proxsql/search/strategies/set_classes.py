"""The strategy for the nearest sets, however unevenly common their members are.

Rare members are counted through an inverted index, and the commonest are bits of a mask. Sets of one size form a
class, in which the distance follows from the overlap alone. So a search learns the least overlap that each class needs,
and looks among the sets that share only common members where that is still enough.
"""

from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record, layout, popcount, view
from proxsql.compiler.jit import helper, inline, loop
from proxsql.compiler.prefetch import prefetch
from proxsql.rows.base import SCORER, Rows
from proxsql.rows.bits import from_counts
from proxsql.rows.groups import Slots
from proxsql.rows.sparse import SetRows
from proxsql.search.blocks import is_sizeable
from proxsql.search.collect import TOO_FAR, UNDEFINED, confirm, item, limit_of, put, stopped
from proxsql.search.postings import ENTRIES, POSTINGS, Entries, locate, rows_in_a_task
from proxsql.search.strategy import Job, Plan, Strategy, tasks_by_rows

_MOST_WORDS = 16
_MASKS_TOGETHER = 8
_COMMON_FROM_SHARE = 1 / 64
_PREFETCHED_BYTES = 512
_COUNTERS_END = np.iinfo(np.int32).max
_CLASSES = layout("key_places masks words class_of class_starts class_sizes", postings=POSTINGS, left=ENTRIES)
# For the row in hand: a slot's counter is `zero` or more once it has been counted, and each class has a least overlap.
_TALLY = layout("counters zero twice needed mask common")


def _commonest(counts: np.ndarray, rows: int, words: int) -> np.ndarray:
    common = np.flatnonzero(counts > _COMMON_FROM_SHARE * rows)
    return common[np.argsort(-counts[common], kind="stable")[: 64 * words]]


def _mask_words(side: Rows) -> int:
    """How many words a mask needs for a row to meet few others through its rare members; 0 if no number will do."""
    counts = np.bincount(side.keys)  # type: ignore[arg-type]
    reach = (counts / len(side)) ** 2  # the share of the rows that a row meets through each member
    common = reach[_commonest(counts, len(side), _MOST_WORDS)]
    for words in range(1, _MOST_WORDS + 1):
        # A further word has to be read for many rows, so it must save more than that.
        if reach.sum() - common[: 64 * words].sum() < 0.2 and reach.sum() >= 8 * (words - 1):
            return words
    return 0


class SetClasses(Strategy):
    name = "set_classes"

    @classmethod
    def applies(cls, job: Job) -> bool:
        comparison = job.comparison
        return job.k is not None and isinstance(comparison.right, SetRows) and comparison.measure.from_dot is not None

    @classmethod
    def pays(cls, job: Job) -> bool:
        """Within a small radius prefix filtering skips more, and if most rows are met it is quicker to scan them."""
        if not is_sizeable(job) or job.radius <= 0.5:
            return False
        return job.once(cls.name, lambda: _mask_words(job.comparison.right)) > 0

    def __init__(self, job: Job) -> None:
        side, slots = job.comparison.right, job.right
        assert side.offsets is not None
        lengths = np.diff(side.offsets)
        self.right = Slots(slots.rows[np.lexsort((lengths[slots.rows], slots.groups))], slots.starts)
        self._entries = entries = Entries.of(side, self.right, side.width)
        self._words = words = job.once(self.name, lambda: _mask_words(side)) or 1
        common = _commonest(np.bincount(entries.keys)[: side.width], len(slots.rows), words)
        key_places, masks = np.full(side.width + 2, -1, np.int16), np.empty((len(slots.rows), words), np.uint64)
        key_places[common] = np.arange(len(common))
        for word in range(words):
            bits = (key_places >> 6 == word).astype(np.uint64) << (key_places & 63).astype(np.uint64)
            masks[:, word] = np.bitwise_or.reduceat(bits[entries.keys], entries.offsets[:-1])
        is_first = (np.diff(entries.sizes, prepend=-1) != 0) | (np.diff(slots.groups, prepend=-1) != 0)
        self._record = Record(
            _CLASSES,
            key_places=key_places,
            masks=masks,
            words=words,
            class_of=is_first.cumsum(dtype=np.int32) - 1,
            class_starts=np.append(np.flatnonzero(is_first), len(is_first)),
            class_sizes=entries.sizes[is_first],
            postings=entries.postings(),
        )
        self._classes = int(is_first.sum())

    def search(self, job: Job) -> Plan:
        is_shared, known = job.left is job.right, self._entries
        left, classes = self.right if is_shared else job.left, self._record.copy()
        classes.update(left=(known if is_shared else Entries.of(job.comparison.left, left, known.key_count)).record())

        def run(search: Any, blocks: np.ndarray) -> None:
            counters, twice = np.zeros(len(known.sizes), np.int32), np.empty(len(known.sizes) + 1, np.uint32)
            tally = Record(_TALLY, counters=counters, twice=twice, needed=np.empty(self._classes, np.int32), zero=1)
            tally.update(mask=np.empty(self._words, np.uint64))
            _search(search, classes.value, tally.value, blocks)

        return Plan(left, tasks_by_rows(run, left, self.right, rows_in_a_task(job)))


@inline
def _distance(search: Any, classes: Any, a: int, kind: int, overlap: int) -> float:
    size, other = item(classes.left.sizes, np.float64, a), item(classes.class_sizes, np.float64, kind)
    return from_counts(view(search.scorer, SCORER, 1)[0], float(overlap), size, other, size + other - overlap)


@inline
def _in_common(masks: int, mask: int, words: int, b: int) -> int:
    count = popcount(item(masks, np.uint64, b * words) & item(mask, np.uint64, 0))
    for word in range(1, words):
        count += popcount(item(masks, np.uint64, b * words + word) & item(mask, np.uint64, word))
    return count


@helper
def _count_rare(classes: Any, tally: Any, start: int, end: int, first: int, stop: int) -> int:
    """Count a row's rare members and set its mask. Lists the slots that have two or more, and returns how many."""
    slots, counters, twice, zero, listed = classes.postings.slots, tally.counters, tally.twice, tally.zero, 0
    tally.common = 0
    for word in range(classes.words):
        put(tally.mask, np.int64, word, 0)
    for entry in range(start, end):
        at, length = locate(classes.postings, item(classes.left.keys, np.int32, entry), first, stop)
        prefetch(slots + 4 * at, min(4 * length, _PREFETCHED_BYTES))
    for entry in range(start, end):
        key = item(classes.left.keys, np.int32, entry)
        bit = item(classes.key_places, np.int16, key)
        if bit >= 0:
            put(tally.mask, np.int64, bit >> 6, item(tally.mask, np.int64, bit >> 6) | 1 << (bit & 63))
            tally.common += 1
            continue
        at, length = locate(classes.postings, key, first, stop)
        for place in range(at, at + length):
            b = item(slots, np.uint32, place)
            count = max(item(counters, np.int32, b), zero) + 1
            put(counters, np.int32, b, count)
            if count == zero + 2:
                put(twice, np.uint32, listed, b)
                listed += 1
    return listed


@helper
def _offer_counted(search: Any, classes: Any, tally: Any, a: int, slots: int, length: int, least_common: int) -> None:
    """The slots in a list that share so many common members, unless an earlier list has brought them already."""
    masks, class_of, mask, words = classes.masks, classes.class_of, tally.mask, classes.words * (tally.common > 0)
    counters, zero, needed = tally.counters, tally.zero, tally.needed
    for place in range(length):
        b = item(slots, np.uint32, place)
        common = _in_common(masks, mask, words, b) if words else 0
        if common < least_common:
            continue
        count, kind = item(counters, np.int32, b) - zero, item(class_of, np.int32, b)
        put(counters, np.int32, b, zero)
        overlap = count + common
        if (overlap >= item(needed, np.int32, kind)) & (count > 0):
            dist = _distance(search, classes, a, kind, overlap)
            if dist > limit_of(search, a):
                put(needed, np.int32, kind, overlap + 1)
            else:
                confirm(search, a, b, dist)


@helper
def _is_enough(search: Any, classes: Any, tally: Any, a: int, kind: int, overlap: int) -> bool:
    overlap = min(overlap, int(item(classes.class_sizes, np.float64, kind)))
    if overlap < item(tally.needed, np.int32, kind):
        return False
    return not _distance(search, classes, a, kind, overlap) > limit_of(search, a)


@helper
def _next_sharing(masks: int, mask: int, words: int, b: int, stop: int, needed: int) -> int:
    """The first slot from b that shares so many common members, or else `stop`."""
    while words == 1 and b + _MASKS_TOGETHER <= stop:
        most = 0
        for at in range(_MASKS_TOGETHER):
            most = max(most, _in_common(masks, mask, 1, b + at))
        if most >= needed:
            break
        b += _MASKS_TOGETHER
    while b < stop and _in_common(masks, mask, words, b) < needed:
        b += 1
    return b


@helper
def _offer_uncounted(search: Any, classes: Any, tally: Any, a: int, kind: int) -> None:
    """A class's slots that share no rare member. They are in the order of their rows, so a lost tie is final."""
    masks, mask, words, counters, zero = classes.masks, tally.mask, classes.words, tally.counters, tally.zero
    most, needed = tally.common, int(item(tally.needed, np.int32, kind))
    b, stop = item(classes.class_starts, np.int64, kind) - 1, item(classes.class_starts, np.int64, kind + 1)
    while b < stop:
        b = _next_sharing(masks, mask, words, b + 1, stop, needed)
        if b < stop and item(counters, np.int32, b) < zero:
            overlap = _in_common(masks, mask, words, b)
            verdict = confirm(search, a, b, _distance(search, classes, a, kind, overlap))
            if verdict == TOO_FAR or verdict == UNDEFINED:  # noqa: SIM109  (quicker to compile)
                needed = overlap + 1
                if needed > most:
                    return


@loop
def _search(search: Any, classes: Any, tally: Any, blocks: np.ndarray) -> None:
    postings, left = classes.postings, classes.left
    for at in range(len(blocks)):
        first, stop = blocks[at, 2], blocks[at, 3]
        kinds = range(item(classes.class_of, np.int32, first), item(classes.class_of, np.int32, stop - 1) + 1)
        for a in range(blocks[at, 0], blocks[at, 1]):
            if stopped(search):
                return
            start, size = item(left.offsets, np.int64, a), int(item(left.sizes, np.float64, a))
            if tally.zero + size >= _COUNTERS_END:
                for slot in range(postings.slot_count):
                    put(tally.counters, np.int32, slot, 0)
                tally.zero = 1
            for kind in kinds:
                put(tally.needed, np.int32, kind, 0)
            listed = _count_rare(classes, tally, start, start + size, first, stop)
            _offer_counted(search, classes, tally, a, tally.twice, listed, 0)
            common = tally.common
            least = common + 1  # the fewest common members that can do beside a single rare one
            for kind in kinds:
                while least and common < size and _is_enough(search, classes, tally, a, kind, least):
                    least -= 1
            for entry in range(start, start + size * (least <= common)):
                key = item(left.keys, np.int32, entry)
                if item(classes.key_places, np.int16, key) < 0:
                    place, length = locate(postings, key, first, stop)
                    _offer_counted(search, classes, tally, a, postings.slots + 4 * place, length, least)
            for kind in kinds:
                if _is_enough(search, classes, tally, a, kind, common):
                    _offer_uncounted(search, classes, tally, a, kind)
            tally.zero += size + 1

"""From a manifest's references to index rows, and from those to items."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from rswt_bench.benchmark.items import Item
from rswt_bench.benchmark.manifest import Manifest, ManifestRow, Reference
from rswt_bench.data.action import Action
from rswt_bench.sources.lgwm_rows import BadRow, IndexRow, Span, index_batches, rows_of
from rswt_bench.utils.errors import RswtError

_FIX = "Check that --manifest and --data belong together, and that the download is whole."


class Resolved(NamedTuple):
    """An item whose screens have yet to be read."""

    row: ManifestRow
    base: IndexRow
    obs: IndexRow
    before: Span
    action: Action
    after: Span

    def item(self, screen_names: Mapping[Span, str]) -> Item:
        return Item(
            **self.row.label.label_fields(),
            before=screen_names[self.before],
            action=self.action,
            after=screen_names[self.after],
            base_step=self.base.step,
            outcome_step=self.obs.step,
            base_source=self.row.base.source,
            outcome_source=self.row.obs.source,
            base_app=self.base.app or None,
            outcome_app=self.obs.app or None,
        )


def index_name(reference: Reference) -> str:
    return f"{reference.source}_{reference.split}.parquet"


def transitions_by_index(manifests: Iterable[Manifest]) -> dict[str, set[str]]:
    wanted = defaultdict[str, set[str]](set)
    for manifest in manifests:
        for row in manifest.rows:
            for reference in (row.base, row.obs):
                if not reference.split:
                    raise RswtError(f"{manifest.path}: {row.sid} names no split. Give the manifest as it was released.")
                wanted[index_name(reference)].add(reference.transition_id)
    return dict(sorted(wanted.items()))


def find_rows(path: Path, name: str, transitions: Collection[str]) -> dict[str, IndexRow]:
    wanted = pa.array(sorted(transitions))
    found: dict[str, IndexRow] = {}
    for batch in index_batches(path):
        for row in rows_of(batch.filter(pc.is_in(batch["transition_id"], value_set=wanted))):
            if found.setdefault(row.transition_id, row) is not row:
                raise RswtError(f"{name}: has two rows for {row.transition_id}. {_FIX}")
    if missing := set(transitions) - found.keys():
        raise RswtError(f"{name}: lacks {len(missing):,} of the manifest's transitions, such as {min(missing)}. {_FIX}")
    return found


def resolve(manifest: Manifest, indexes: Mapping[str, Mapping[str, IndexRow]]) -> Iterator[Resolved]:
    """No item may be left out, so a row that cannot be used stops the build."""
    for row in manifest.rows:
        base, obs = (indexes[index_name(found)][found.transition_id] for found in (row.base, row.obs))
        try:
            before, after = base.frames()[0], obs.frames()[1]
            if not before.size or not after.size or base.step is None or obs.step is None:
                raise BadRow("index row without a frame or a step")
            yield Resolved(row, base, obs, before, base.action(), after)
        except BadRow as problem:
            rows = " or ".join(dict.fromkeys([base.transition_id, obs.transition_id]))
            raise RswtError(f"{manifest.path}, item {row.sid}: {problem}, at {rows} in the index. {_FIX}") from None

"""The controls of the history's comparisons, read from their variants."""

import numpy as np

from streampref.choices import priors
from streampref.choices.refresh.window import renumbered
from streampref.core.ids import NOBODY
from streampref.items.catalogue import Catalogue
from streampref.items.names import Name, key_of
from streampref.items.store import in_full

LARGEST = 1e37


def controls_of(
    catalogue: Catalogue, controls: list[Name], events: np.ndarray, item_rows: list[np.ndarray]
) -> tuple[np.ndarray, list[Name]]:
    """`Answers.controls`, and its columns: the known ones, then any that these events bring."""
    if not catalogue.controls:
        return np.zeros((len(events), 0, 2), np.float32), controls
    sides = np.column_stack([events["a"], events["b"]]) * (np.column_stack(item_rows) != NOBODY)
    variants, number = renumbered(sides, len(catalogue))
    names = {
        key: name for key, name in catalogue.features.names.items() if name.feature in catalogue.controls
    }
    spans, entries = in_full(catalogue.features.sparse.of(variants), np.array([*names] or [0]))
    rows = np.repeat(np.arange(len(variants)), spans["stop"] - spans["start"])
    keys = np.array(sorted(names), np.int64)
    found = np.searchsorted(keys, entries["key"])
    counts = np.bincount(found, minlength=len(keys))
    commonest = keys[np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]]
    known = set(map(key_of, controls))
    new = [names[key] for key in commonest.tolist() if key not in known]
    room = priors.MOST_CONTROL_LABELS - sum(name.kind != "number" for name in controls)
    labels = [name for name in new if name.kind != "number"][:room]
    controls = [*controls, *(name for name in new if name.kind == "number"), *labels]
    column = {key_of(name): at for at, name in enumerate(controls)}
    columns = np.array([column.get(key, -1) for key in keys.tolist()], int)[found]
    table = np.full((len(variants), len(controls) + 1), np.nan, np.float32)
    table[rows, columns] = entries["value"].clip(-LARGEST, LARGEST)
    return table[number[sides], :-1].transpose(0, 2, 1), controls

"""The rater's tables as saved state. Kernels check no index, so those that they follow are checked here."""

import numpy as np

from streampref.core.tables import columns_of, records_from
from streampref.core.types import State
from streampref.items.embedding import encoder_from
from streampref.ratings.model import HISTORY, SUBJECT
from streampref.ratings.scale import MAX_LEVELS
from streampref.ratings.tables import Tables, with_rows


def tables_state(tables: Tables) -> State:
    state = {
        "catalogue": tables.catalogue.to_state(),
        "users": tables.users.to_state(),
        "subjects": columns_of(tables.model.filters.subjects[: tables.subject_rows]),
        "encoder": tables.model.traits.encoder._asdict(),
        "power_basis": tables.power_basis,
        "arrays": _arrays(tables),
    }
    if tables.by_item:
        histories = columns_of(tables.owners.log.users[: len(tables.catalogue)])
        state["items"] = {**tables.owners.to_state(), "users": histories}
    return state


def restore_tables(tables: Tables, state: State) -> None:
    tables.catalogue.restore(state["catalogue"])
    tables.users.restore(state["users"])
    if tables.by_item:
        tables.owners.restore(state["items"])
    tables.use_encoder(encoder_from(state["encoder"]))
    tables.sync()
    rows = tables.subject_rows
    tables.model.filters.subjects[:rows] = records_from(state["subjects"], SUBJECT)[:rows]
    tables.power_basis = with_rows(tables.power_basis, len(state["power_basis"]))
    tables.power_basis[...] = state["power_basis"]
    _fill(_arrays(tables), state["arrays"])
    _check_links(tables)


def _arrays(tables: Tables) -> State:
    """Views of the arrays whose shapes follow from the rest of the state."""
    model, rows = tables.model, tables.subject_rows
    filters = model.filters
    return {
        "scale": {**filters.scale._asdict(), "fields": columns_of(filters.scale.fields)},
        "knobs": {name: knob for name, knob in columns_of(filters.knobs).items() if name != "by_item"},
        "vectors": filters.vectors[:rows],
        "encoded": model.traits.encoded[:rows],
        "effects": model.traits.effects,
        "tallies": model.tallies,
        "head_tallies": model.head_tallies,
    }


def _fill(targets: State, sources: State) -> None:
    for name, target in targets.items():
        if isinstance(target, dict):
            _fill(target, sources[name])
        else:
            target[...] = sources[name]


def _check_links(tables: Tables) -> None:
    filters, rows = tables.model.filters, tables.subject_rows
    log, profiles = filters.log, tables.catalogue.profiles[: len(tables.catalogue)]
    used = log.pool["used"][0]
    for name, values, most in (
        ("pool", log.pool["used"], len(log.events) - 1),
        ("free list", log.pool["free"], used),
        ("histories", log.users["newest"], used),
        ("history lengths", log.users["count"], HISTORY),
        ("times", log.users["last_seen"], max(tables.owners.clock, 1)),
        ("links between ratings", log.events["older"][: used + 1], used),
        ("ratings' rows", log.events["subject"][: used + 1], rows - 1),
        ("homes", filters.subjects["home"][:rows], rows - 1),
        ("items' homes", profiles["home"], len(profiles) - 1),
        ("items' profiles", profiles["current"], len(profiles) - 1),
        ("levels", filters.scale.fields["distinct"], MAX_LEVELS + 1),
    ):
        if np.any(values < 0) or np.any(values > most):
            raise ValueError(f"the rater's {name} are out of range")

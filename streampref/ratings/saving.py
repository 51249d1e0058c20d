"""The rater's tables as saved state. Kernels check no index, so those that they follow are checked here."""

from streampref.core.tables import columns_of, records_from, require_within
from streampref.core.types import State
from streampref.items.embedding import encoder_from
from streampref.ratings.model import HISTORY, SUBJECT
from streampref.ratings.scale import MAX_LEVELS
from streampref.ratings.tables import Tables, with_rows


def tables_state(tables: Tables) -> State:
    tables.align_clocks()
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
    log = filters.log
    require_within("lengths of histories", log.users["count"], HISTORY)
    require_within("rows of ratings", log.events["subject"][: log.pool["used"][0] + 1], rows - 1)
    require_within("homes", filters.subjects["home"][:rows], rows - 1)
    require_within("levels", filters.scale.fields["distinct"], MAX_LEVELS + 1)

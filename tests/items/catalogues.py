"""A catalogue by itself, and a store's rows, as the tests of both drive them."""

import numpy as np

from streampref.items.admission import NO_DELAYS, Admission
from streampref.items.catalogue_kernels import admit_items
from streampref.items.packing import pack, words_of
from streampref.items.store import SPAN
from streampref.items.update_kernels import update_items


def shown(catalogue, item, now=0):
    admission = catalogue.admission([catalogue.check(item)])
    while admission.advance(admit_items, now, NO_DELAYS):
        pass
    return admission.rows.item()


def update(catalogue, item, features, available=None, now=0):
    admission = Admission(catalogue, [item], [features], words_of([pack(features)]))
    flags = np.array([-1 if available is None else available], np.int8)
    while admission.advance(update_items, now, flags, np.zeros(1, SPAN)):
        pass


def merge(store, row, features):
    store.merge(np.array([row]), [features], words_of([pack(features)]))

import numpy as np

from histotune.data_io.writer import Item, write_dataset


def variant(bags, path, change, items=slice(None)):
    """The same slides, as another encoder would give them."""
    rows = zip(bags.ids, bags.patients, np.array(bags.classes)[bags.labels], range(len(bags)), strict=True)
    return write_dataset(path, "bags", [Item(*map(str, row[:3]), change(bags.array(row[3]))) for row in rows][items])

import numpy as np

LONGEST = 100


def make_inputs(rng, draw, rows, cols):
    """Rows of all lengths, the second one empty, each with its columns close together as in a mesh."""
    lengths = rng.integers(1, min(cols, LONGEST), rows, endpoint=True)
    lengths[1::7] = 0
    columns = []
    for length in lengths:
        band = min(cols, length + length // 4)
        columns.append(rng.integers(cols - band + 1) + np.sort(rng.choice(band, length, replace=False)))
    starts = np.concatenate([[0], lengths.cumsum()])
    return {"starts": starts, "columns": np.concatenate(columns), "entries": draw(starts[-1])}


def reference(starts, columns, entries, x, rows):
    row_of_entry = np.repeat(np.arange(rows), np.diff(starts))
    return np.bincount(row_of_entry, entries * x[columns], minlength=rows)

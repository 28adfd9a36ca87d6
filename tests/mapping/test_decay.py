import numpy as np
import pandas as pd
import pytest

from geocal.mapping.decay import InstrumentValues, align


@pytest.mark.parametrize("count", [0, 1, 7, 99, 100, 400])
def test_aligning_equals_reindexing_in_pandas(count):
    random = np.random.default_rng(count)
    known = random.integers(2**64, size=count + 5, dtype=np.uint64)
    keys, hours = random.permutation(known)[:count], []
    for size in 0, len(known), *random.integers(len(known), size=6):
        a, b = random.random((2, size))
        hours.append(InstrumentValues(random.permutation(known)[:size], a=a, b=b))
    found = align(keys, hours)
    for row, name in enumerate("ab"):
        expected = [pd.Series(hour.values[row], hour.keys).reindex(keys) for hour in hours]
        np.testing.assert_array_equal(found[name], expected)

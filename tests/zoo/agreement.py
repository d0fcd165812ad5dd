"""What it means for an engine's outputs to agree with a reference's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

TOLERANCE = 1e-4


def relative_error(got: NDArray[Any], want: NDArray[Any]) -> float:
    """The L2 norm of the difference over that of `want`; infinite if NaNs or infinities differ."""
    got, want = got.astype(np.float64), want.astype(np.float64)
    finite = np.isfinite(want)
    if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
        return np.inf
    if not np.isfinite(got[finite]).all():
        return np.inf
    difference = float(np.linalg.norm(got[finite] - want[finite]))
    return difference and difference / max(float(np.linalg.norm(want[finite])), 1e-30)


def check_outputs(
    got: Mapping[str, NDArray[Any]], want: Mapping[str, NDArray[Any]], tolerance: float = TOLERANCE
) -> float:
    """Floats must agree to `tolerance` and all else exactly. Returns the worst relative error."""
    if got.keys() != want.keys():
        raise AssertionError(f"outputs are {list(got)}; expected {list(want)}")
    worst = 0.0
    for name, expected in want.items():
        actual = got[name]
        if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
            raise AssertionError(
                f"output {name!r} is {actual.dtype} {actual.shape}; "
                f"expected {expected.dtype} {expected.shape}"
            )
        if expected.dtype.kind in "biuO":
            np.testing.assert_array_equal(actual, expected, err_msg=f"output {name!r}")
            continue
        error = relative_error(actual, expected)
        if not error <= tolerance:
            raise AssertionError(f"output {name!r}: relative L2 error {error:.3g} > {tolerance:g}")
        worst = max(worst, error)
    return worst

"""Models with state, and their configs."""

import numpy as np

from onnx_text import parse
from scheduling import AN_HOUR

STATE = 'state { input_name: "old" output_name: "new" data_type: TYPE_FP32 dims: [1] }'


def digits():
    """Appends x to the state as a decimal digit, so the answer shows the order of the requests.
    An x over 9 is an index out of range."""
    return parse(
        18,
        """(float[n, 1] x, float[n, 1] old) => (float[n, 1] y, float[n, 1] new) {
            index = Cast<to = 7>(x)
            digit = Gather(table, index)
            shifted = Mul(old, ten)
            new = Add(shifted, digit)
            y = Identity(new)
        }""",
        table=np.arange(10, dtype=np.float32),
        ten=np.float32(10),
    )


def digit(value):
    return {"x": np.float32([[value]])}


def sequence_config(settings=STATE, rows=4, instances=1, idle=AN_HOUR):
    return f"""max_batch_size: {rows}
        instance_group {{ count: {instances} }}
        sequence_batching {{
            max_sequence_idle_microseconds: {idle}
            {settings}
        }}"""

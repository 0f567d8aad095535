"""Answers that hold tensors. Printing an update's 80,000 numbers as JSON would take most of it.

    4 bytes     the length of the JSON, little-endian
    JSON        the answer, with {"shape": [...], "float32": offset} for each tensor
    float32     all the tensors' numbers, little-endian

`unpack` in static/api.js reads this.
"""

import json
from typing import Any

from torch import Tensor


def pack(answer: dict[str, Any]) -> bytes:
    numbers = bytearray()

    def place(tensor: Tensor) -> dict[str, Any]:
        offset = len(numbers) // 4
        numbers.extend(tensor.detach().numpy().astype("<f4").tobytes())
        return {"shape": tensor.shape, "float32": offset}

    text = json.dumps(answer, default=place).encode()
    return len(text).to_bytes(4, "little") + text + numbers

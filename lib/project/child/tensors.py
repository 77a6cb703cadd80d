"""Tensors inside JSON. A pickle would let the sender run code in the receiver."""

import base64
from typing import Any


def encode(value: Any) -> dict[str, str]:
    """For `json.dumps(default=...)`."""
    import safetensors.torch
    import torch

    if not isinstance(value, torch.Tensor):
        raise TypeError(f"expected plain Python values or a tensor, not {type(value).__name__}")
    data = safetensors.torch.save({"tensor": value.detach().contiguous()})
    return {"__tensor__": base64.b64encode(data).decode()}


def decode(fields: dict[str, Any]) -> Any:
    """For `json.loads(object_hook=...)`."""
    if "__tensor__" not in fields:
        return fields
    import safetensors.torch

    return safetensors.torch.load(base64.b64decode(fields["__tensor__"]))["tensor"]

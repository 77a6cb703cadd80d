"""Runs in the learner's process, where it works their engine and watches what that does.

It judges nothing, and imports nothing of the course.
"""

import gc
import importlib
import sys
import time
import tracemalloc
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

_THREADS = torch.get_num_threads()
_PRODUCTS = {"mm", "bmm", "mv", "addmm", "baddbmm", "addbmm", "addmv", "addmm_"}
_PRODUCTS |= {"_int_mm", "_weight_int8pack_mm", "_weight_int4pack_mm_for_cpu"}
# An engine may join the other matrices together, or skip most of the last layer for a prompt.
_WATCHED = {
    "down_proj": "model.layers.0.mlp.down_proj.weight",
    "o_proj": "model.layers.0.self_attn.o_proj.weight",
    "lm_head": "lm_head.weight",
}


class Watch(TorchDispatchMode):
    """Sees each product that PyTorch computes, and knows some weights by their numbers."""

    def __init__(self, folder: str) -> None:
        super().__init__()
        with safe_open(Path(folder, "model.safetensors"), "pt") as file:
            names = {key: name for key, name in _WATCHED.items() if name in set(file.keys())}
            weights = {key: file.get_tensor(name) for key, name in names.items()}
            self.vocab = file.get_slice("model.embed_tokens.weight").get_shape()[0]
        self.marks = {
            (tuple(matrix.shape), *matrix[0, :4].tolist()): key
            for key, weight in weights.items()
            for matrix in (weight, weight.T)
        }
        self.reset()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or PyTorch would spend seconds on importing its compiler.

    def reset(self) -> None:
        self.products: dict[str, list[int]] = {key: [] for key in _WATCHED}  # Each one's tokens.
        self.numbers = 0  # In the larger side of every product, but for the output weight's.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.overloadpacket.__name__ not in _PRODUCTS:
            with self:  # In inference mode, `linear`, `matmul` and `einsum` arrive whole.
                result = func.decompose(*args, **kwargs)
            return func(*args, **kwargs) if result is NotImplemented else result
        result = func(*args, **kwargs)
        sides = [side for side in args if isinstance(side, Tensor) and side.ndim > 1]
        if not any(self.vocab in side.shape[-2:] for side in sides):
            self.numbers += max(side.numel() for side in sides)
        for side in sides if result.numel() else ():
            if side.numel():
                first = side[(0,) * (side.ndim - 1)][:4].tolist()
                if key := self.marks.get((tuple(side.shape[-2:]), *first)):
                    outputs = self.vocab if key == "lm_head" else min(side.shape[-2:])
                    self.products[key].append(result.numel() // outputs)
        return result


class _Running:
    """The engine under test, and its requests."""

    def __init__(self, folder: str, options: dict[str, Any]) -> None:
        self.package = importlib.import_module("engine")
        self.watch = Watch(folder)
        self.requests: list[Any] = []
        self.reported: dict[int, dict[str, Any]] = {}
        gc.collect()
        gc.freeze()  # From now on the collector lists only what the engine makes.
        self.engine = self.package.Engine(Path(folder), self.package.Options(**options))

    def report(self) -> dict[str, Any]:
        """The work done since the last report, and the requests that have changed."""
        now = dict(enumerate(map(_fields, self.requests)))
        changed = [[key, fields] for key, fields in now.items() if fields != self.reported.get(key)]
        work = {"products": self.watch.products, "numbers": self.watch.numbers}
        self.reported = now
        self.watch.reset()
        return {"changed": changed, **work}


_running: Any = None


def _use_threads(count: int) -> None:
    """On a busy machine, threads that wait for each other make a small model ten times slower."""
    count = min(count, _THREADS)
    if numba := sys.modules.get("numba"):
        numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(count)


def _fields(request: Any) -> dict[str, Any]:
    return {
        "token_ids": [int(token) for token in request.token_ids],
        "logprobs": [float(logprob) for logprob in request.logprobs],
        "text": str(request.text),
        "finish_reason": request.finish_reason and str(request.finish_reason),
        "cached_tokens": int(request.cached_tokens),
    }


def logits(folder: str, inputs: list[list[int]], quantize: bool) -> list[Any]:
    """For each input the logits and their dtype, or else the type of whatever came back."""
    model = importlib.import_module("engine").Model(Path(folder), quantize=quantize)
    _use_threads(1)
    return [
        [result.detach().float().contiguous().clone(), str(result.dtype)]
        if isinstance(result, Tensor)
        else [None, type(result).__name__]
        for result in map(model.logits, inputs)
    ]


def start(folder: str, options: dict[str, Any]) -> None:
    global _running
    _running = None
    gc.unfreeze()
    _running = _Running(folder, options)
    _use_threads(2 if options["quantize"] else 1)  # So that a race in a kernel can show.


def add(prompt: list[int], settings: dict[str, Any]) -> dict[str, Any]:
    with _running.watch:
        request = _running.engine.add(prompt, _running.package.Settings(**settings))
    _running.requests.append(request)
    return _running.report()


def refuses(prompt: list[int], settings: dict[str, Any]) -> bool:
    try:
        _running.engine.add(prompt, _running.package.Settings(**settings))
    except ValueError:
        return True
    return False


def step(watched: bool) -> dict[str, Any]:
    with _running.watch if watched else nullcontext():
        _running.engine.step()
    return _running.report()


def cancel(number: int) -> dict[str, Any]:
    _running.engine.cancel(_running.requests[number])
    return _running.report()


def memory() -> int:
    """The bytes of all the tensors and arrays that the engine has made, and still holds."""
    gc.collect()
    spans, found = [], gc.get_objects()
    while found:
        thing = found.pop()
        if issubclass(type(thing), Tensor):
            storage = thing.untyped_storage()
            spans.append((storage.data_ptr(), storage.nbytes()))
        elif issubclass(type(thing), np.ndarray):
            spans.append((thing.ctypes.data, thing.nbytes))
        # The collector does not list an array, nor a tuple or dict that holds only arrays.
        found += [each for each in gc.get_referents(thing) if not gc.is_tracked(each)]
    total = reached = 0
    for first, size in sorted(spans):  # Views overlap, and count once.
        total += max(0, first + size - max(first, reached))
        reached = max(reached, first + size)
    return total


def numpy_peak() -> int:
    """Take a step, and return the most bytes that Python and numpy held for it at once."""
    tracemalloc.start()
    try:
        _running.engine.step()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def has_kernel() -> bool:
    """Whether numba has compiled a function of the learner's, or loaded one from its cache."""
    gc.unfreeze()
    return any(
        vars(thing).get("overloads") and thing.py_func.__module__.split(".")[0] == "engine"
        for thing in gc.get_objects()
        if type(thing).__name__ in ("CPUDispatcher", "UFuncDispatcher")
    )


def step_seconds(folder: str, options: dict[str, Any], prompt: list[int], steps: int) -> Any:
    """The processor's time for a step of the engine under test, and of one with these options.

    They take turns, on one thread, so that other programs and the number of cores matter little.
    """
    package, seconds = _running.package, [0.0, 0.0]
    engines = [_running.engine, package.Engine(Path(folder), package.Options(**options))]
    _use_threads(1)
    for engine in engines:
        engine.add(prompt, package.Settings(steps + 9, temperature=0, ignore_eos=True))
        engine.step()
        engine.step()  # The first decode step may compile a kernel.
    for turn in range(2 * steps):
        started = time.process_time()
        engines[turn % 2].step()
        seconds[turn % 2] += (time.process_time() - started) / steps
    return seconds

"""The command line: `python -m engine logits TEXT`, `generate PROMPT` or `serve`."""

import argparse
import time
from dataclasses import fields
from pathlib import Path
from typing import Any

from . import Engine, Model, Options, Settings
from .checkpoint import default_folder
from .tokenizer import Tokenizer


def show_logits(folder: Path, text: str, quantize: bool) -> None:
    tokenizer = Tokenizer(folder)
    best = Model(folder, quantize).logits(tokenizer.encode(text))[-1].softmax(dim=-1).topk(5)
    for probability, token_id in zip(best.values.tolist(), best.indices.tolist(), strict=True):
        print(f"{probability:6.1%}  {tokenizer.decode([token_id])!r}")


def generate(folder: Path, prompt: str, options: Options, settings: Settings) -> None:
    engine, shown = Engine(folder, options), 0
    prompt_ids = Tokenizer(folder).encode_chat([{"role": "user", "content": prompt}])
    request, started = engine.add(prompt_ids, settings), time.perf_counter()
    while request.finish_reason is None:
        engine.step()
        print(request.text[shown:], end="", flush=True)
        shown = len(request.text)
    count, seconds = len(request.token_ids), time.perf_counter() - started
    print(f"\n[{count} tokens in {seconds:.1f} s: {count / seconds:.1f} a second]")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m engine", description=__doc__)
    parser.add_argument("verb", choices=["logits", "generate", "serve"])
    parser.add_argument("text", nargs="?", help="for logits and generate")
    parser.add_argument("--model", type=Path, help="a checkpoint's folder; default: SmolLM2-135M")
    parser.add_argument("--port", type=int, default=8000, help="for serve")
    parser.add_argument("--max-new-tokens", type=int, default=64, help="for generate")
    parser.add_argument("--temperature", type=float, default=0.0, help="for generate")
    for field in fields(Options):
        switch = isinstance(field.default, bool)
        kind: Any = {"action": argparse.BooleanOptionalAction} if switch else {"type": int}
        parser.add_argument(f"--{field.name.replace('_', '-')}", default=field.default, **kind)
    given = parser.parse_intermixed_args()
    if given.verb != "serve" and not given.text:
        parser.error(f"give {given.verb} some text, in quotes")
    if given.model and not (given.model / "config.json").is_file():
        parser.error(f"{given.model} is not a folder with a config.json")
    try:
        options = Options(**{field.name: getattr(given, field.name) for field in fields(Options)})
        settings = Settings(given.max_new_tokens, given.temperature)
    except ValueError as error:
        parser.error(str(error))

    folder = given.model or default_folder()
    if given.verb == "logits":
        show_logits(folder, given.text, options.quantize)
    elif given.verb == "generate":
        generate(folder, given.text, options, settings)
    else:
        from .server import serve

        serve(folder, options, given.port)


if __name__ == "__main__":
    main()

"""From messages to token ids, and from ids back to text. Chapters 1 and 2 build all of this."""

import json
from pathlib import Path

import tokenizers
from jinja2.sandbox import ImmutableSandboxedEnvironment


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        self.inner = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        template = json.loads((folder / "tokenizer_config.json").read_bytes())["chat_template"]
        jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        self.template = jinja.from_string(template)
        added = self.inner.get_added_tokens_decoder().values()
        self.control_tokens = [token.content for token in added if token.special]

    def encode(self, text: str) -> list[int]:
        return self.inner.encode(text, add_special_tokens=False).ids

    def encode_chat(self, messages: list[dict[str, str]]) -> list[int]:
        for token in self.control_tokens:  # With one of these, a user could forge a whole turn.
            if any(token in message["content"] for message in messages):
                raise ValueError(f"A message may not contain {token}, which is a control token.")
        return self.encode(self.template.render(messages=messages, add_generation_prompt=True))

    def decode(self, token_ids: list[int]) -> str:
        """A control token has no text. Bytes that are not a whole character become U+FFFD."""
        return self.inner.decode(token_ids, skip_special_tokens=True)

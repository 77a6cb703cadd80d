"""Holds a reply to a JSON object whose fields each have a short list of possible values."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from .tokenizer import Tokenizer

Trie = dict[str, Any]  # From a character to another Trie, and from "" to the ids that end here.


@lru_cache(maxsize=1)
def token_trie(tokenizer: Tokenizer) -> Trie:
    root: Trie = {}
    for token_id in range(tokenizer.inner.get_vocab_size()):
        node = root
        for character in tokenizer.decode([token_id]):
            node = node.setdefault(character, {})
        node.setdefault("", []).append(token_id)
    return root


def possible_values(field: Any) -> list[Any]:
    match field:
        case {"enum": [_, *_] as values}:
            return list(values)
        case {"type": "boolean"}:
            return [True, False]
        case {"type": "integer", "minimum": int(low), "maximum": int(high), **others}:
            if 0 <= high - low <= 1000 and others.keys() <= {"title", "description"}:
                return list(range(low, high + 1))
    raise ValueError("A property must be an enum, a boolean, or an integer in a range of 1,000.")


class Form:
    """The reply is a row of parts. A part is one field and what follows it, such as `"a": 12, `."""

    def __init__(self, schema: dict[str, Any], tokenizer: Tokenizer) -> None:
        fields = schema.get("properties")
        known = {"type", "properties", "required", "additionalProperties", "title", "description"}
        if not isinstance(fields, dict) or not fields or schema.keys() - known:
            raise ValueError("The schema must be a plain object with one or more properties.")
        self.tokenizer = tokenizer
        self.parts = [["{"]]
        for number, (name, field) in enumerate(fields.items(), start=1):
            after = "}" if number == len(fields) else ", "
            texts = (json.dumps({name: value})[1:-1] for value in possible_values(field))
            self.parts.append([text + after for text in texts])
        self.parts.append([])
        self.part, self.endings = 0, self.parts[0]  # The ways in which this part can still end.

    def mask(self, logits: Tensor) -> Tensor:
        allowed = list(set(self._tokens(token_trie(self.tokenizer), self.part, self.endings)))
        masked = torch.full_like(logits, -torch.inf)
        masked[allowed] = logits[allowed]
        return masked

    def advance(self, token_id: int) -> bool:
        """Move past a token that the mask allowed. Returns whether the object is complete."""
        for character in self.tokenizer.decode([token_id]):
            self.endings = [text[1:] for text in self.endings if text[0] == character]
            if "" in self.endings:
                self.part += 1
                self.endings = self.parts[self.part]
        return not self.endings

    def _tokens(self, start: Trie, part: int, endings: list[str]) -> Iterator[int]:
        """Walk down the trie along each ending, and collect the tokens on the way."""
        for ending in endings:
            node = start
            for character in ending:
                if character not in node:
                    break
                node = node[character]
                yield from node.get("", [])
            else:  # A token may run on into the next part.
                yield from self._tokens(node, part + 1, self.parts[part + 1])

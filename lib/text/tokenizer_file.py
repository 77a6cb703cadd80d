"""Reads tokenizer.json: the vocabulary, the merges, the added tokens and the steps around them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from lib.support.hub import ModelFiles
from lib.text.normalizers import Normalizer, UnicodeForm, normalize
from lib.text.pre_tokenizers import Metaspace, Split
from lib.text.spelling import Spelling
from lib.text.tokenizer_settings import TokenizerSettings
from lib.text.tokenizer_steps import (
    read_normalizers,
    read_pre_tokenizer,
    read_spelling,
    read_start_ids,
    unsupported,
)


@dataclass(frozen=True)
class TokenizerRules:
    """Everything that training a tokenizer produced. The defaults are GPT-2's."""

    vocabulary: dict[str, int]
    ranks: dict[tuple[str, str], int]
    # Applied in turn, each to the pieces that the last one left. A string is an isolating `Split`.
    split_patterns: Sequence[str | Split]
    special_tokens: dict[str, int]  # Control tokens, which typed text must not turn into.
    added_words: dict[str, int]  # Ordinary tokens that are matched whole, before any splitting.
    normalizers: Sequence[Normalizer] = ()
    normalized_words: frozenset[str] = frozenset()  # Added tokens to look for after normalizing.
    metaspace: Metaspace | None = None
    spelling: Spelling = Spelling()
    ignore_merges: bool = False  # Whether a word that is in the vocabulary is taken as it is.
    start_ids: Sequence[int] = ()


def read_rules(files: ModelFiles, settings: TokenizerSettings) -> TokenizerRules:
    description = files.read_json("tokenizer.json")
    try:
        return rules_from(description, settings)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise files.damaged("tokenizer.json", repr(error)) from error


def rules_from(description: dict[str, Any], settings: TokenizerSettings) -> TokenizerRules:
    model = description["model"]
    if model.get("type", "BPE") != "BPE":
        raise unsupported(f"the {model['type']} model")
    for option in ("dropout", "continuing_subword_prefix", "end_of_word_suffix"):
        if model.get(option):
            raise unsupported(f"the BPE option {option}")
    normalizers = read_normalizers(description.get("normalizer"))
    metaspace, splits, byte_level = read_pre_tokenizer(description.get("pre_tokenizer"))

    added = _added_tokens(description, settings)
    special = {token["content"]: token["id"] for token in added if token["special"]}
    words = {token["content"]: token["id"] for token in added if not token["special"]}
    normalized = {each["content"] for each in added if each.get("normalized", not each["special"])}
    changed = {each for each in normalized & special.keys() if normalize(each, normalizers) != each}
    for token in sorted(changed):
        # A space in front is harmless. Other rewriting could make a control token of typed text.
        rewrites = any(isinstance(step, UnicodeForm) for step in normalizers)
        if rewrites or normalize(token, normalizers, continues=True) != token or "▁" in token:
            raise unsupported(f"normalized on the control token {token!r}")

    pairs = (pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"])
    return TokenizerRules(
        vocabulary=dict(model["vocab"]),
        # Nor may a merge make one.
        ranks={
            (left, right): rank
            for rank, (left, right) in enumerate(pairs)
            if left + right not in special
        },
        split_patterns=splits,
        special_tokens=special,
        added_words=words,
        normalizers=normalizers,
        normalized_words=frozenset(normalized & words.keys() | changed),
        metaspace=metaspace,
        spelling=read_spelling(model, description.get("decoder"), byte_level=byte_level),
        ignore_merges=bool(model.get("ignore_merges")),
        start_ids=read_start_ids(description.get("post_processor")),
    )


def _added_tokens(description: dict[str, Any], settings: TokenizerSettings) -> list[dict[str, Any]]:
    """Those of both files. As in transformers, one that has no id yet takes the next."""
    vocabulary = description["model"]["vocab"]
    added = {token["content"]: token for token in description.get("added_tokens", [])}
    new_ids = count(1 + max([*vocabulary.values(), *(token["id"] for token in added.values())]))
    for token in settings.added_tokens:
        text = token["content"]
        known = added.get(text) or {"id": vocabulary[text] if text in vocabulary else next(new_ids)}
        special = known.get("special") or token.get("special")
        added[text] = {**known, **token, "id": known["id"], "special": special}
    for token in added.values():
        for option in ("lstrip", "rstrip", "single_word"):
            if token.get(option):
                raise unsupported(f"{option} on the added token {token['content']!r}")
    return list(added.values())

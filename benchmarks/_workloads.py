"""What the benchmarks run. The texts are model-written, or come with Python."""

import configparser
import difflib
import inspect
import random
import statistics
from pydoc_data.topics import topics
from typing import NamedTuple

from lib import Tokenizer

QUESTION = "What is quantum computing?"

_PASSAGE = (
    "The harbour library opens at nine on weekdays and at ten on Saturdays. Members may borrow "
    "up to twelve books for three weeks, and may renew a loan twice unless another reader has "
    "asked for the book. The reading room on the first floor is kept quiet, while the ground "
    "floor has tables for groups, two printers and a small cafe that closes at four."
)
COPY_TASKS = [
    f"Repeat this text exactly, word for word:\n\n{_PASSAGE}",
    f"Rewrite this text, changing only 'twelve' to 'ten':\n\n{_PASSAGE}",
]
OPEN_TASKS = [QUESTION, "Write a short story about a lighthouse keeper."]

# Against llama.cpp, in tokens. A reply is greedy, and goes on past any end token.
SHORT_CONTEXT, LONG_CONTEXT, PREFILL = 50, 2000, 512
CLIENTS, CLIENT_PROMPT, CLIENT_REPLY = 16, 64, 64
PASSAGE = 256

_CHATS = {
    "Why does bread go stale faster in the fridge?": (
        "Bread goes stale mainly because its starch changes, and only partly because it dries "
        "out. In the oven, starch granules take up water and swell, which makes the crumb soft. "
        "As the loaf cools, the starch molecules slowly line up again into crystals and push that "
        "water out. This is called retrogradation, and it is fastest a few degrees above "
        "freezing, which is just where a fridge is set.\n\nTo keep a loaf longer:\n\n1. **Leave "
        "it at room temperature** in a bread box or a paper bag if you will eat it within three "
        "days.\n2. **Freeze the rest**, sliced, since the molecules can hardly move once the water "
        "is ice.\n3. **Warm stale bread** in the oven for ten minutes. Heat melts the crystals, so "
        "it will be soft again for an hour or two.\n\nThe fridge does slow down mould, so it can "
        "still be the better choice in a hot and humid kitchen."
    ),
    "A train leaves at 9:40 and covers 210 km at 84 km/h, with two stops of 7 minutes. When does "
    "it arrive?": (
        "Let's work out the time that it spends moving, and then add the stops.\n\n**Moving.** "
        "Time is distance divided by speed, so the train moves for 210 / 84 = 2.5 hours, which is "
        "2 hours and 30 minutes.\n\n**Stops.** Two stops of 7 minutes take 2 * 7 = 14 minutes."
        "\n\n**In all.** The journey takes 2 hours and 30 minutes plus 14 minutes, or 2 hours and "
        "44 minutes.\n\nTwo hours after 9:40 is 11:40, and 44 minutes after that is 12:24. So the "
        "train arrives at **12:24**.\n\nThis assumes that 84 km/h is its average speed while it "
        "is moving. If that figure already includes the stops, then it arrives at 12:10 instead."
    ),
    "Write the opening of a story about a lighthouse keeper.": (
        "On the morning that the supply boat failed to come, Marta counted the tins in the "
        "storeroom twice and wrote the smaller number in the log. She had kept the light for "
        "nineteen years, and in that time the boat had been late for fog, for funerals and once "
        "for a wedding, but the harbour had always sent word by radio. Today the radio gave her "
        "nothing but a low, steady hum.\n\nShe climbed the hundred and twelve steps to the lamp "
        "room and turned her telescope towards the mainland. The church was where it had always "
        "been, and so were the red roofs along the quay. It took her a long while to see what was "
        "wrong. It was the coldest day of the winter, and there was no smoke coming from any of "
        'the chimneys.\n\n"Well," she said to the cat, "I suppose we had better go and look."'
    ),
}


class Passage(NamedTuple):
    """Token ids. The logits that count are those after each token from `first` on."""

    token_ids: list[int]
    first: int = 0


def prose(characters: int) -> str:
    """Python's own reference manual, repeated if need be: it is real prose that everyone has."""
    manual = "\n".join(topics.values())
    return (manual * (characters // len(manual) + 1))[:characters]


def prompts(tokenizer: Tokenizer, count: int, tokens: int) -> list[str]:
    """Different stretches of prose, each of exactly `tokens` tokens."""
    token_ids, found = tokenizer.encode(prose(200_000)), []
    for start in range(0, len(token_ids) - tokens, 97):
        text = tokenizer.decode(token_ids[start : start + tokens])
        if tokenizer.encode(text) == token_ids[start : start + tokens]:
            found.append(text)
        if len(found) == count:
            break
    return found


def passages(tokenizer: Tokenizer) -> list[Passage]:
    """About 2,000 tokens of prose, code and chat, on which to compare two models' logits."""
    texts = [topics[name] for name in ("execmodel", "objects", "import")]
    for module in (configparser, difflib, statistics):  # From the end, where docstrings are few.
        texts.append("".join(inspect.getsourcelines(module)[0][-200:]))
    found = [Passage((tokenizer.start_ids + tokenizer.encode(text))[:PASSAGE]) for text in texts]
    for question, reply in _CHATS.items():  # Only the replies count: the templates repeat.
        asked = tokenizer.encode_chat([{"role": "user", "content": question}], thinking=False)
        found.append(Passage(asked + tokenizer.encode(reply), len(asked) - 1))
    return found


def long_tailed_lengths(count: int) -> list[int]:
    """Reply lengths from a log-normal distribution with a median of 20 tokens."""
    generator = random.Random(0)
    return [min(256, max(1, round(20 * generator.lognormvariate(0, 1)))) for _ in range(count)]

"""The requests of a race: trace.json, with its blanks filled in afresh."""

import json
import random
from dataclasses import dataclass
from pathlib import Path

TRACE = json.loads(Path(__file__).with_name("trace.json").read_bytes())


@dataclass(frozen=True, eq=False)
class Turn:
    """One request. Its earlier replies are the trace's own, so every engine reads the same."""

    messages: list[dict[str, str]]
    reply_tokens: int


@dataclass(frozen=True)
class User:
    """Somebody who sends each turn once the last has been answered."""

    arrives: float  # In beats after the start.
    turns: list[Turn]


def draw_users(draw: random.Random) -> list[User]:
    """New names and places change the replies, and a new first line the keys and values.

    So nothing that an engine has stored from an earlier race can help it.
    """
    code, users = draw.randrange(1000, 10_000), []
    for user in TRACE["users"]:
        words = {blank: draw.choice(choices) for blank, choices in TRACE["words"].items()}
        system = [("system", TRACE["systems"][user["system"]])] if "system" in user else []
        said = [(("user", "assistant")[n % 2], text) for n, text in enumerate(user["turns"])]
        messages = [
            {"role": role, "content": text.format(code=code, **words)}
            for role, text in system + said
        ]
        turns = [
            Turn(messages[: len(system) + 2 * number + 1], reply_tokens)
            for number, reply_tokens in enumerate(user["reply_tokens"])
        ]
        users.append(User(user["arrives"], turns))
    return users

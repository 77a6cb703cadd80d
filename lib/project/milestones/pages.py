"""Milestone 6: keys and values in one pool of pages, which requests share."""

from lib.project.judge.checkpoints import Checkpoint, seeded
from lib.project.judge.driver import Driver, Reply, require_work
from lib.project.judge.replies import require_right
from lib.project.judge.trial import Mistake, NotYet, Trial
from lib.project.running import Failure

_LEAK = (
    "Pages are not all returned when a request finishes or is cancelled, or cached pages that "
    "nobody uses are not counted as room that can be had."
)


def check(trial: Trial) -> str:
    model, page = seeded(trial.chance, kv_heads=6), trial.chance.choice([4, 8, 12])
    _prefixes(_engine(trial, model, page, pages=64), page)
    _room(_engine(trial, model, page, pages=12), page)
    _eviction(_engine(trial, model, page, pages=8), page)
    _hit_without_room(_engine(trial, model, page, pages=8), page)
    _crowd(_engine(trial, model, page, pages=12), page)
    return _shared_by_reference(trial, model)


def _engine(trial: Trial, model: Checkpoint, page: int, pages: int) -> Driver:
    return Driver(trial, model, page_size=page, max_cache_tokens=pages * page)


def _ask(engine: Driver, prompt: list[int], shared: range, what: str, cause: str) -> Reply:
    """Run a request whose cached_tokens should be in `shared`, and hold it to what it says."""
    others = len(engine.unfinished)
    reply = engine.add(prompt, 3)
    step = engine.step()
    seen = f"With page_size={engine.options['page_size']}, a prompt of {len(prompt)} tokens {what}."
    if not reply.token_ids:
        raise Mistake(f"{seen} It did not start in the next step, though there was room.", _LEAK)
    if reply.cached_tokens not in shared:
        raise Mistake(
            f"{seen} Its cached_tokens is {reply.cached_tokens}, and should be {shared[0]}.", cause
        )
    if step.tokens - others > len(prompt) - reply.cached_tokens:
        raise Mistake(
            f"{seen} It reports {reply.cached_tokens} cached tokens, but {step.tokens - others} of "
            "its tokens went through the weights.",
            "The hit is only reported, and the prefix is computed again all the same. Start the "
            "request's first pass after the cached tokens.",
        )
    for _ in range(3):
        engine.step()
    require_right(
        engine,
        reply,
        f"{seen} Of those, {reply.cached_tokens} came from the cache.",
        "A cached page does not hold what its name says. It was named before all its slots were "
        "written, or has been written to since, or is read in the wrong order.",
        cuts=[reply.cached_tokens] * bool(reply.cached_tokens),
    )
    return reply


def _prefixes(engine: Driver, page: int) -> None:
    trial = engine.trial
    one, two, three, other, another, fresh = trial.prompts(*[page] * 6)
    first = engine.add(one + two + three + [other[0]], 4)
    require_work(engine.finish()[0])
    second = engine.alone(one + two + three + [another[0]], 1)
    if not second.cached_tokens:
        raise NotYet(
            "No prefix is served from a cache yet.\nA prompt began with the same three pages as a "
            "finished request's, and its cached_tokens is 0."
        )
    require_right(
        engine,
        first,
        f"With page_size={page}, an engine's first request goes wrong.",
        "A position is mapped to the wrong slot. Its page is table[position // page_size], and its "
        "place there is position % page_size.",
    )
    # An engine may share part of a page too, by copying it, so some of these allow a range.
    whole = "Every full page that matches should be shared, up to the first that does not."
    _ask(engine, one + two + other, _just(2 * page), "shared two pages with an earlier one", whole)
    _ask(
        engine,
        one + two[:-1] + [two[-1] + 1 if two[-1] < 1000 else 300] + three,
        range(page, 2 * page),
        "differed from an earlier one at the last token of its second page",
        "A page is shared though not all its tokens match, or the search goes on after a miss.",
    )
    _ask(
        engine,
        one + two + three,
        range(2 * page, 3 * page),
        "was in the cache to its very end",
        "At least the last token has to be computed, since the cache holds no logits.",
    )
    engine.alone(another + fresh + [one[0]], 1)
    _ask(
        engine,
        one + fresh + [one[0]],
        range(page, page + 2),
        "had the first page of one earlier prompt, and the second page of another",
        "A page is looked up by its own tokens alone. Its keys and values depend on all the tokens "
        "before it, so its name has to include those too.",
    )
    # The reply's last token never went through the model, so that page is not complete.
    earlier = engine.alone(fresh + one[:-2], 2)
    _ask(
        engine,
        earlier.prompt + earlier.token_ids + two,
        range(page, 2 * page),
        "continued an earlier prompt and its reply, which ended at the end of a page",
        "A page is cached while its last slot is empty. A reply's last token is chosen, but never "
        "goes through the model, so it has no key and value.",
    )
    running = engine.add(three + two + one[:2], 14)
    engine.step()
    _ask(
        engine,
        three + two + other[:2],
        range(2 * page, 2 * page + 2),
        "shared two pages with a request that was still running",
        "Pages enter the cache only when a request ends. Add them once they have been computed.",
    )
    engine.finish(_LEAK)
    situation = "Another request shared this one's pages while it ran."
    require_right(engine, running, situation, "The other wrote into a shared page, or freed it.")


def _just(count: int) -> range:
    return range(count, count + 1)


def _room(engine: Driver, page: int) -> None:
    """The pool has 12 pages."""
    trial = engine.trial
    replies = [engine.add(prompt, page) for prompt in trial.prompts(*[2 * page] * 4)]
    if (started := len(engine.step().writers)) < 4:
        raise Mistake(
            f"Four requests each need exactly 3 pages, with their replies, and the pool has 12. "
            f"Only {started} started.",
            "A request takes more pages than it needs. Round prompt + max_new_tokens up to whole "
            "pages, with none extra when it divides exactly.",
        )
    replies += [engine.add(prompt, 3) for prompt in trial.prompts(5 * page, page - 1, 8 * page)]
    engine.cancel(replies[0])
    engine.finish(_LEAK)
    engine.add(trial.tokens(12 * page - 2), 2)
    engine.finish(_LEAK)
    for reply in engine.replies:
        require_right(
            engine,
            reply,
            "More requests came than the pool has room for, and one was cancelled.",
            "Two requests are given the same page, or a request has too few for its reply.",
        )


def _eviction(engine: Driver, page: int) -> None:
    """The pool has 8 pages. Each of the short prompts leaves two in the cache."""
    *prompts, long = engine.trial.prompts(*[2 * page + 1] * 3, 3 * page + 1)
    for prompt in (*prompts, prompts[0], long):
        engine.add(prompt, 1)
        engine.finish(_LEAK)
    _ask(
        engine,
        prompts[0],
        _just(2 * page),
        "came for the third time. The order was A, B, C, A, D, A, and D needed the room of one",
        "The wrong pages are dropped. Use empty ones first, and then the least recently used, "
        "where a hit counts as a use. Here that was B's.",
    )
    reply = engine.alone(prompts[1], 3)
    require_right(
        engine,
        reply,
        "A prompt came again after its pages had been given to another request.",
        "A page that is reused keeps its old name in the prefix cache. Remove the name.",
    )
    reply = engine.alone(prompts[0] + engine.trial.tokens(5 * page), 3)
    require_right(
        engine,
        reply,
        "A prompt had a cached prefix, and needed all the rest of the pool.",
        "Its own cached pages were dropped to make room for it. Claim them before you evict.",
    )


def _hit_without_room(engine: Driver, page: int) -> None:
    """Of 8 pages, 2 are cached and unused, and 3 in use. A request needs those 2 and 5 more."""
    cached, other = engine.trial.prompts(2 * page + 1, 2 * page + 1)
    engine.alone(cached, 1)
    engine.add(other, 3)
    engine.step()
    engine.add(cached + engine.trial.tokens(4 * page), 3)
    situation = "A prompt had a cached prefix, but had to wait for the rest of its pages."
    cause = (
        "The request's own cached pages are counted twice, as its hits and as room that can be "
        "freed for it. Or a request that has to wait keeps its claim on them."
    )
    try:
        engine.finish(cause)
    except Failure as failure:
        if type(failure) is not Failure:
            raise
        raise Mistake(f"{situation}\n{failure}", cause) from None
    for reply in engine.replies:
        require_right(engine, reply, situation, cause)


def _crowd(engine: Driver, page: int) -> None:
    """Requests with shared prefixes come and go in a pool of 12 pages, which is often full."""
    trial, chance = engine.trial, engine.trial.chance
    stems = trial.prompts(3 * page, 2 * page, page + 1)
    # The first of these ends while the second still reads their pages, and the third wants room.
    engine.add(stems[0] + trial.tokens(1), 3)
    engine.step()
    engine.add(stems[0] + trial.tokens(2), 2 * page - 2)
    engine.add(trial.tokens(9 * page - 2), 2)
    for _ in range(6):
        stem = chance.choice(stems)
        for _ in range(2):  # These arrive together, before either has been read.
            engine.add(stem + trial.tokens(chance.randrange(page)), chance.randrange(1, 6))
        engine.step()
        engine.step()
    engine.cancel(engine.unfinished[-1] if engine.unfinished else engine.replies[0])
    engine.finish(_LEAK)
    engine.add(trial.tokens(12 * page - 1), 1)
    engine.finish(_LEAK)
    for reply in engine.replies:
        require_right(
            engine,
            reply,
            "Requests with shared prefixes came and went in a full pool.",
            "A shared page is freed while a request still reads it. Count each page's users, and "
            "free it when the last one leaves. Or a page is shared before it has been written.",
        )


def _shared_by_reference(trial: Trial, model: Checkpoint) -> str:
    """Eight requests fit in the pool together only if they hold one copy of their prefix."""
    page = 16
    engine = _engine(trial, model, page, pages=1)
    engine.alone(trial.tokens(2), 2)
    empty = engine.call("memory")

    engine, stem = _engine(trial, model, page, pages=24), trial.tokens(16 * page)
    engine.alone(stem + trial.tokens(1), 1)
    replies = [engine.add(stem + tail, 6) for tail in trial.prompts(*[4] * 8)]
    step = engine.step()
    if len(step.writers) < 8:
        raise Mistake(
            "Eight requests share a cached prefix of 16 pages, and each needs one page more. The "
            f"pool has 24, which is enough, but only {len(step.writers)} started.",
            "A shared prefix is copied, or counted against the pool again for each request. Put "
            "the same page numbers in each request's table.",
        )
    held = [engine.call("memory")]
    engine.finish(_LEAK)
    for prompt in trial.prompts(*[20 * page] * 4):
        engine.alone(prompt, 1)
    held.append(engine.call("memory"))
    room = [(each - empty) // model.bytes_per_token for each in held]
    if max(room) > 2 * 24 * page:  # The margin is for tables, masks and a buffer to gather into.
        raise Mistake(
            f"With max_cache_tokens={24 * page}, the engine holds enough memory for the keys and "
            f"values of {max(room):,} tokens.",
            "Each request keeps a copy of its keys and values, outside the pool. Or the pool's "
            "size is not max_cache_tokens."
            if room[0] > 2 * 24 * page
            else "Finished requests' keys and values pile up. Reuse the pool's pages instead.",
        )
    require_right(engine, replies[-1], "Eight requests shared a prefix.", cuts=[len(stem)])
    return (
        f"Eight prompts of {len(stem) + 4} tokens shared a prefix. They put {step.tokens} tokens "
        f"through the weights instead of {8 * (len(stem) + 4):,}, and ran together in a pool of "
        f"{24 * page} tokens."
    )

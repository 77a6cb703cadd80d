"""Drawings for the project: the whole engine, and the mechanism of each milestone.

The milestones' pages are Markdown, so `python -m tools.authoring.drawings` saves these as files.
"""

from lib.show.kit.drawing import (
    EMPTY,
    HIDDEN,
    KEY,
    PLAIN,
    SCORE,
    TOKEN,
    WEIGHT,
    Drawing,
    signed,
)
from lib.show.kit.html import Html


def draw_engine() -> Html:
    """The finished engine, with the milestones in which each part is built."""
    drawing = Drawing(height=108)
    drawing.group(1, 31, 99, 107, "Engine.step")
    clients = drawing.box(50, 4, "any OpenAI client", PLAIN)
    server = drawing.box(50, 19, "4  server", width=84, height=8)
    drawing.arrow(clients, server, heads=2, label="HTTP")
    scheduler = drawing.box(42, 47, "5  batching\n7  chunked prefill", width=40)
    model = drawing.box(27, 72, "1  logits\n8  quantization", width=34)
    pool = drawing.box(69, 72, "3  KV cache\n6  pages", KEY, width=30)
    reply = drawing.box(42, 97, "2  generation\n9  an elective", width=40)
    drawing.arrow(server.at(0.4, 1), (41.6, scheduler.top[1]))
    drawing.text(43.5, 27, "prompts", align="left", faint=True)
    drawing.arrow((27, scheduler.bottom[1]), model, label="this pass's tokens")
    drawing.arrow(model, pool, heads=2)
    drawing.arrow(model, (27, reply.top[1]), label="logits")
    drawing.arrow(reply, (89, 97), (89, server.bottom[1]))
    drawing.text(87.5, 27, "text", align="right", faint=True)
    return drawing.finish(
        alt="A client talks to the server of milestone 4, which hands prompts to the engine. In "
        "each step the scheduler of milestones 5 and 7 picks the tokens for a pass. The model of "
        "milestones 1 and 8 turns them into logits, with the keys and values of milestones 3 and "
        "6. Milestones 2 and 9 choose the next tokens, whose text goes back to the server."
    )


def draw_logits() -> Html:
    """The forward pass, with each of the checkpoint's tensors beside the step that uses it."""
    drawing = Drawing(height=133)
    drawing.group(1, 25, 99, 104)
    drawing.text(97, 29, "model.layers.N, for each N", align="right", bold=True)

    def step(y: float, name: str, tensors: str) -> tuple[float, float]:
        drawing.box(27, y, name, width=26)
        drawing.box(71, y, tensors, WEIGHT, width=52)
        drawing.arrow((45, y), (40, y), role=WEIGHT)
        return y - 3.15, y + 3.15

    def down(start: float, end: float) -> None:
        drawing.arrow((27, start), (27, end))

    ids = drawing.box(27, 4, "token ids", TOKEN, width=26)
    embedding = step(16, "look up", "model.embed_tokens")
    down(ids.bottom[1], embedding[0])
    above = embedding[1]
    halves = [
        (38, "input_layernorm", "attention", "self_attn.q_proj, k_proj,\nv_proj and o_proj"),
        (75, "post_attention_layernorm", "MLP", "mlp.gate_proj, up_proj\nand down_proj"),
    ]
    for y, norm_tensor, name, tensors in halves:
        norm, layer = step(y, "RMSNorm", norm_tensor), step(y + 12, name, tensors)
        plus = drawing.operator(27, y + 23, "+")
        down(above, norm[0])
        down(norm[1], layer[0])
        down(layer[1], plus.top[1])
        drawing.arrow((27, y - 8), (7, y - 8), (7, y + 23), plus, role=HIDDEN, thickness=1.6)
        above = plus.bottom[1]
    norm = step(111, "RMSNorm", "model.norm")
    head = step(125, "LM head", "lm_head, or if tied\nmodel.embed_tokens")
    down(above, norm[0])
    down(norm[1], head[0])
    return drawing.finish(
        alt="Token ids are looked up in embed_tokens. In each layer, input_layernorm and the four "
        "matrices of self_attn make a result that is added to the hidden state, and then "
        "post_attention_layernorm and the three matrices of mlp make another. After the last "
        "layer come model.norm and the LM head."
    )


def draw_generation() -> Html:
    """A reply's text after each step, while a stop sequence arrives in pieces."""
    drawing = Drawing(height=62)
    drawing.text(50, 4, 'stop = ("END",)', mono=True)
    drawing.across(13, {6: "step", 24: "new token", 53: "text", 86: "held back"}, faint=True)
    steps = [("Go", "Go", ""), ("␣E", "Go␣", "E"), ("ast", "Go␣East", "")]
    steps += [("␣EN", "Go␣East␣", "EN"), ("DS", "Go␣East␣", "")]
    for number, (token, shown, held) in enumerate(steps, start=1):
        y = 12 + 9 * number
        drawing.text(6, y, str(number))
        drawing.arrow(drawing.box(24, y, token, TOKEN, width=13), (41, y))
        drawing.row(42, y, [shown], PLAIN)
        if held:
            drawing.box(86, y, held, EMPTY, width=13)
    drawing.text(84, 57, 'ends: "stop"', bold=True)
    return drawing.finish(
        alt="The stop sequence is END. After the tokens 'Go' and ' E', the E is held back. The "
        "token 'ast' releases it. After ' EN', the EN is held back, and 'DS' completes the stop "
        "sequence, so the reply ends with the text 'Go East '."
    )


def draw_kv_cache() -> Html:
    """In each step, the tokens that are stored, those that go in, and the one that comes out."""
    drawing = Drawing(height=80)
    words = ["The", "cat", "sat", "on", "the", "mat"]
    drawing.across(4, {22 + 14 * at: str(at) for at in range(6)}, faint=True)
    drawing.text(1, 4, "position", align="left", faint=True)
    for number, (stored, known) in enumerate([(0, 3), (3, 4), (4, 5)], start=1):
        y = 23 * number - 10
        drawing.text(1, y, f"step {number}", align="left", bold=True)
        roles = [PLAIN] * stored + [TOKEN] * (known - stored) + [EMPTY]
        boxes = drawing.row(
            16, y, words[: known + 1], roles, width=12, gap=2, strong=range(stored, known)
        )
        drawing.text(1, y + 11, "cache", align="left", faint=True)
        for at in range(known):
            entry = drawing.kv_cache(boxes[at].x, y + 11, 1, cell=(12, 2.5))
            if at >= stored:
                drawing.arrow(boxes[at], entry)
    drawing.text(50, 77, "Thick: goes through the model. Dashed: comes out.", faint=True)
    return drawing.finish(
        alt="Step 1 puts 'The cat sat' through the model, stores three keys and values, and "
        "chooses 'on'. Step 2 puts in only 'on', at position 3, and step 3 only 'the', at "
        "position 4. The token that has just been chosen is never in the cache yet."
    )


def draw_server() -> Html:
    """The handlers on the event loop, the engine on its thread, and what passes between them."""
    drawing = Drawing(height=84)
    drawing.group(1, 1, 99, 25, "The event loop: must never be kept waiting")
    drawing.group(1, 55, 99, 83)
    drawing.text(3, 79, "One thread: the only one that steps", align="left", bold=True)
    first = drawing.box(34, 16, "handler A", width=60)
    second = drawing.box(83, 16, "handler B", width=26)
    between = drawing.box(18, 66, "add, cancel", width=28)
    step = drawing.box(68, 66, "engine.step()", width=56)
    inbox = drawing.box(18, 40, "new requests,\nhang-ups", PLAIN, width=30)
    drawing.chain((18, first.bottom[1]), inbox, between)
    drawing.arrow(between, step, heads=2)
    for x, name in ((52, "A"), (83, "B")):
        outbox = drawing.box(x, 40, f"{name}'s new\ntext", TOKEN, width=22)
        drawing.chain((x, step.top[1]), outbox, (x, second.bottom[1]))
    return drawing.finish(
        alt="Handlers run on the event loop. They pass new requests and hang-ups to the engine's "
        "thread, which deals with them between two steps. After each step, that thread passes "
        "each request's new text to its own handler."
    )


def draw_batching() -> Html:
    """One packed pass, with the bookkeeping that keeps its requests apart."""
    drawing = Drawing(height=92)
    requests = {"A": (["is"], 7), "B": (["Once", "upon", "a"], 0), "C": (["Paris"], 12)}
    drawing.down(1, {4: "request", 12: "token", 20: "position"}, align="left", faint=True)
    shared = [
        drawing.box(59, y, name, width=80)
        for y, name in ((31, "norm, queries, keys, values"), (60, "output matrix, norm, MLP"))
    ]
    drawing.down(1, {31: "together", 45.5: "apart", 60: "together"}, align="left", faint=True)
    left, rows = 19.0, 0
    for name, (words, start) in requests.items():
        boxes = drawing.row(left, 12, words, width=14, gap=1)
        width = 15 * len(words) - 1
        middle = left + width / 2
        drawing.text(middle, 4, name, bold=True)
        for position, box in enumerate(boxes, start):
            drawing.text(box.x, 20, str(position))
            drawing.arrow((box.x, 23), (box.x, shared[0].top[1]))
        attend = drawing.box(middle, 45.5, f"{name}'s\ncache", KEY, width=width)
        drawing.chain((middle, shared[0].bottom[1]), attend, (middle, shared[1].top[1]))
        row = drawing.grid(boxes[-1].x, 76, 1, 5, SCORE, cell=(2.8, 4))
        drawing.arrow((row.x, shared[1].bottom[1]), row)
        left, rows = left + width + 4, rows + len(words)
        drawing.text(row.x, 82, f"row {rows - 1}", faint=True)
    drawing.text(1, 76, "logits", align="left", faint=True)
    drawing.text(59, 89, "only each request's last row", faint=True)
    return drawing.finish(
        alt="Five tokens lie in one row: one of request A at position 7, three of B at positions "
        "0 to 2, and one of C at position 12. They go through the matrices together, and part "
        "only for attention, where each request reads its own cache. Logits are needed for rows "
        "0, 3 and 4."
    )


def draw_pages() -> Html:
    """Two page tables that share their first pages, and the three states of a page."""
    drawing = Drawing(height=76)
    names = [f"page {page}\n({holders})" for page, holders in enumerate([2, 2, 1, 1, 0, 0])]
    pages = drawing.row(2, 38, names, [KEY] * 5 + [EMPTY], width=15, height=12)
    for name, y, table, edge in (("A", 12, [0, 1, 2], 0), ("B", 64, [0, 1, 3], 1)):
        entries = drawing.row(2, y, [str(page) for page in table], PLAIN, width=15)
        drawing.text(2, y + (7 if edge else -7), f"{name}'s page table", align="left", bold=True)
        for entry, page in zip(entries, table, strict=True):
            drawing.arrow(entry.at(0.5, 1 - edge), pages[page].at(0.5, edge))
    drawing.text(pages[4].x, 27, "cached,\nunused", faint=True)
    drawing.text(pages[5].x, 29, "free", faint=True)
    drawing.text(97, 56, "In brackets:\nhow many hold it", align="right", faint=True)
    return drawing.finish(
        alt="A pool of six pages. A's page table lists pages 0, 1 and 2, and B's lists 0, 1 and "
        "3. So pages 0 and 1 have two holders, and pages 2 and 3 have one. Page 4 has none, but "
        "still holds an earlier prompt's keys and values. Page 5 is free."
    )


def draw_chunked_prefill() -> Html:
    """A budget of eight tokens a step, shared by two replies and two prompts."""
    drawing = Drawing(height=62)
    drawing.arrow((17, 9), (80, 9), heads=2, label="max_step_tokens = 8", side="above")
    drawing.text(91, 7, "gets a\ntoken", faint=True)
    steps = [("ABCCCCCC", "A B"), ("ABCCCCDD", "A B C"), ("ABCD", "A B C D")]
    reading = ["C", "CD", "D"]
    for number, ((owners, served), readers) in enumerate(zip(steps, reading, strict=True), start=1):
        y = 7 + 11 * number
        drawing.text(1, y, f"step {number}", align="left", bold=True)
        roles = [HIDDEN if owner in readers else TOKEN for owner in owners]
        spare = 8 - len(owners)
        drawing.row(17, y, [*owners, *[""] * spare], roles + [EMPTY] * spare, width=7, height=7)
        drawing.text(83, y, served, align="left")
    for y, role, meaning in (
        (51, TOKEN, "a reply's newest token"),
        (58, HIDDEN, "a token of a prompt"),
    ):
        drawing.box(19.5, y, "", role, width=5, height=5)
        drawing.text(24, y, meaning, align="left", faint=True)
    return drawing.finish(
        alt="Each step has room for 8 tokens. A and B are writing, and take one each in every "
        "step. C's prompt of 10 tokens takes the other 6 in step 1 and 4 in step 2, where D's "
        "prompt of 3 gets the last 2. C's first token comes in step 2, and D's in step 3."
    )


def draw_quantization() -> Html:
    """One row of a matrix is rounded once, and then multiplied without being widened."""
    drawing = Drawing(height=88)
    weights, hidden, scale = [0.5, -1.27, 0.004, 0.333], [2, 1, 5, 3], 0.01
    whole = [round(weight / scale) for weight in weights]
    total = sum(a * b for a, b in zip(whole, hidden, strict=True))
    drawing.group(1, 1, 99, 38, "Once, when loading")
    drawing.group(1, 41, 99, 87)
    drawing.text(3, 83, "For every token", align="left", bold=True)
    cell = (14, 6.5)
    floats = drawing.grid(
        46, 13, 1, 4, WEIGHT, cell=cell, texts=[[*map(signed, weights)]], left="floats"
    )
    rounded = drawing.grid(
        46, 31, 1, 4, WEIGHT, cell=cell, texts=[[*map(signed, whole)]], left="int8"
    )
    drawing.arrow(floats, rounded, label="÷ scale, and round")
    kept = drawing.box(87, 31, f"scale\n{scale}", WEIGHT, width=16)
    inputs = drawing.grid(
        46, 49, 1, 4, HIDDEN, cell=cell, texts=[[*map(signed, hidden)]], left="hidden"
    )
    drawing.arrow(rounded, inputs, heads=0, dashed=True)
    summed = drawing.box(46, 68, signed(total), HIDDEN, width=14)
    drawing.arrow(inputs, summed, label="multiply, and add up", side="left")
    times = drawing.operator(87, 68, "×")
    drawing.arrow(summed, times)
    drawing.arrow(kept, times)
    drawing.arrow(times, drawing.box(87, 80, signed(total * scale), HIDDEN, width=14))
    return drawing.finish(
        alt="The row 0.5, -1.27, 0.004, 0.333 is divided by its scale of 0.01 and rounded to 50, "
        "-127, 0, 33. The kernel multiplies those by the hidden state 2, 1, 5, 3 and adds up, "
        "which gives 72. One multiplication by the scale makes that 0.72."
    )


def draw_elective() -> Html:
    """Where in a step each elective goes."""
    drawing = Drawing(height=72)
    names = ["pick the tokens", "forward pass", "choose a token", "extend the reply"]
    steps = [drawing.box(50, 7 + 19 * at, name, width=34) for at, name in enumerate(names)]
    drawing.chain(*steps)
    additions = [
        (0, 14, "drafts:\nadd guesses"),
        (1, 86, "family:\ntwo norms"),
        (2, 86, "schema:\nmask logits"),
        (3, 14, "drafts: keep\nthe right ones"),
    ]
    for at, x, text in additions:
        drawing.arrow(drawing.box(x, steps[at].y, text, PLAIN, width=27), steps[at])
    return drawing.finish(
        alt="A step picks tokens, runs the forward pass, chooses a token and extends the reply. "
        "Drafts add guesses at the start and keep the right ones at the end. A second family adds "
        "two norms to the forward pass. A schema masks the logits before the choice."
    )


def draw_race() -> Html:
    """Three replies, of which one meets both deadlines."""
    drawing = Drawing(height=62)
    start, deadline = 8, 27
    replies = {
        "A": ([20, 26, 32, 38, 44, 50, 56, 62], "on time"),
        "B": ([38, 44, 50, 56, 62, 68, 74, 80], "late"),
        "C": ([22, 28, 34, 56, 62, 68, 74, 80], "stalled"),
    }
    for at, (name, (arrivals, verdict)) in enumerate(replies.items()):
        y = 18 + 13 * at
        drawing.text(3, y, name, bold=True)
        drawing.arrow((start, y), (arrivals[0] - 1.5, y), heads=0, role=PLAIN)
        for x in arrivals:
            drawing.box(x, y, "", TOKEN if verdict == "on time" else EMPTY, width=3, height=6)
        drawing.text(85, y, verdict, align="left", bold=verdict == "on time")
    drawing.arrow((deadline, 8), (deadline, 50), heads=0, dashed=True, role=SCORE)
    drawing.text(deadline, 4, "deadline for the first text")
    drawing.arrow((36, 44), (54, 44), heads=2, role=SCORE)
    drawing.text(45, 50, "too long", faint=True)
    drawing.arrow((start, 55), (82, 55), label="time", side="below")
    return drawing.finish(
        alt="Three replies on a time line. A starts before the deadline and streams evenly, so it "
        "counts. B starts after the deadline. C starts in time, but has too long a pause."
    )

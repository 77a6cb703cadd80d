"""A logged call has the price that its provider would charge, or none."""

import json
from datetime import datetime

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers

from lib import CourseError
from lib.study.inspector import inspect_log, inspect_prompt
from lib.study.inspector.listing import find_entry
from lib.study.inspector.wording import as_text
from tests.study.inspector.bodies import prose, text

pytestmark = [pytest.mark.weights, pytest.mark.usefixtures("one_tokenizer")]

OPUS, SONNET, DAY = "claude-opus-5", "claude-sonnet-4-5", "2026-12-10T09:00:00Z"
HI = [{"role": "user", "content": "Hi"}]
CHAT = {"prompt_tokens": 1000, "completion_tokens": 100}
CLAUDE = {"input_tokens": 1000, "cache_read_input_tokens": 0, "output_tokens": 100}
GEMINI = {"promptTokenCount": 1000, "candidatesTokenCount": 100}
XAI = {"prompt_tokens": 1000, "completion_tokens": 9}
XAI |= {"completion_tokens_details": {"reasoning_tokens": 94}}
WRITES = CHAT | {"cache_creation_input_tokens": 1000}
AN_HOUR = {"cache_creation_token_details": {"ephemeral_1h_input_tokens": 1000}}
LONG = text("Rules.") | {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
LITELLM = {"model": SONNET, "messages": HI, "call_type": "completion", **CHAT}


def call(model, usage=CHAT, asked=None, answered=None, **line):
    request = {"model": model, "messages": HI, **(asked or {})}
    response = {"usage": usage, **(answered or {})}
    return {"time": DAY, "request": request, "response": response, **line}


# Each with its prices for a million tokens, in dollars, of the prompt and of the reply.
PRICED = {
    "standard": (call(OPUS, CLAUDE | {"inference_geo": "global", "speed": "standard"}), 5, 25),
    "fast": (call(OPUS, CLAUDE | {"speed": "fast"}), 10, 50),
    "fast, as asked": (call(OPUS, CLAUDE, {"speed": "fast"}), 10, 50),
    "fast, but not served": (call(OPUS, CLAUDE | {"speed": "standard"}, {"speed": "fast"}), 5, 25),
    "batch": (call(OPUS, CLAUDE | {"service_tier": "batch"}), 2.5, 12.5),
    "a project's tier": (call("gpt-4o", answered={"service_tier": "priority"}), 4.25, 17),
    "a tier that was not served": (
        call("gpt-4o", CHAT, {"service_tier": "priority"}, {"service_tier": "default"}),
        *(2.5, 10),
    ),
    "a deployment": (call("gpt-41", answered={"model": "gpt-4.1-2025-04-14"}), 2, 8),
    "a misnamed deployment": (call("gpt-4", answered={"model": "gpt-4o-2024-08-06"}), 2.5, 10),
    "a gateway's name": (call("openai/gpt-4o", url="https://api.openai.com/v1"), 2.5, 10),
    "a region of Bedrock": (
        call(f"us.anthropic.{SONNET}-20250929-v1:0", CLAUDE, answered={"model": SONNET}),
        *(3.3, 16.5),
    ),
    "Bedrock's counts": (
        call(SONNET, {"inputTokens": 0, "cacheReadInputTokens": 1000, "outputTokens": 100}),
        *(0.3, 15),
    ),
    "LiteLLM's writes": (call(SONNET, WRITES), 3.75, 15),
    "LiteLLM's for an hour": (call(SONNET, WRITES | {"prompt_tokens_details": AN_HOUR}), 6, 15),
    "LiteLLM's with no response": (LITELLM | {"metadata": {"usage_object": WRITES}}, 3.75, 15),
    "an hour by the marker": (call(SONNET, WRITES, {"system": [LONG]}), 6, 15),
    "LiteLLM's success": (LITELLM | {"status": "success", "cache_hit": False}, 3, 15),
    "LiteLLM's failure": (LITELLM | {"status": "failure"}, 0, 0),
    "LiteLLM's own cache": (LITELLM | {"status": "success", "cache_hit": True}, 0, 0),
    "another's cache_hit": (call(SONNET, CHAT | {"cached_tokens": 1000}, cache_hit=True), 0.3, 15),
    "a status in words": (call(SONNET, None, status="error"), 0, 0),
}
NOT_PRICED = [
    ("lacks the model", call("gpt-41")),
    ("lacks the model", call("gpt-5-nano-ours")),
    ("lacks the model", call("claude-opus-4-10")),
    ("lacks the model", call("meta-llama/Llama-3.3-70B-Instruct")),
    ("no address", call("openai/gpt-oss-20b")),
    ("at the address", call("gpt-4o", api_base="https://eu.api.openai.com/v1?key=secret")),
    ("kind of deployment", call("azure/gpt-4o")),
    ("kind of deployment", call("gpt-4", api_base="https://ours.openai.azure.com/")),
    ("region", call(SONNET, url="https://us-east5-aiplatform.googleapis.com/v1")),
    ("inference_geo 'us'", call(OPUS, CLAUDE | {"inference_geo": "us"})),
    ("speed 'fast'", call("claude-opus-4-6", CLAUDE | {"speed": "fast"})),
    ("service_tier 'priority'", call(OPUS, CLAUDE | {"service_tier": "priority"})),
    ("service_tier 'scale'", call("gpt-4o", answered={"service_tier": "scale"})),
    ("provisioned", call("gemini-2.5-pro", GEMINI | {"trafficType": "PROVISIONED_THROUGHPUT"})),
    ("processing 'batch'", call("gpt-4o", custom_id="1", time="2025-01-01T00:00:00Z")),
    ("a search", call(OPUS, CLAUDE | {"server_tool_use": {"web_search_requests": 2}})),
    ("audio", call("gpt-audio", CHAT | {"prompt_tokens_details": {"audio_tokens": 900}})),
    ("fee of its own", call("gpt-4o", asked={"tools": [{"type": "web_search"}]})),
    ("not known", call("gpt-4o", {"input": 1000, "output": 100})),
    ("not understood", call("gpt-4o", {"inputTokens": 1000, "cachedInputTokens": 900})),
    ("not understood", call(OPUS, CLAUDE | {"iterations": [{"type": "compaction"}]})),
    ("do not add up", call(SONNET, CHAT | {"cache_read_input_tokens": 5000})),
    ("do not add up", call(SONNET, CHAT | {"cached_tokens": 500, "total_tokens": 1600})),
    ("dearer ones", call(SONNET, WRITES, {"system": [LONG, text("More.", marked=True)]})),
    ("stored context", call("gpt-4o", None, {"previous_response_id": "resp_1"})),
]


@pytest.mark.parametrize("case", PRICED)
def test_a_call_has_its_own_price(case):
    line, prompt_price, reply_price = PRICED[case]
    expected = pytest.approx((1000 * prompt_price + 100 * reply_price) / 1e6)
    assert inspect_log([line]).cost == expected
    assert inspect_prompt(line).cost == expected


@pytest.mark.parametrize(("reason", "line"), NOT_PRICED)
def test_what_is_not_certain_is_not_priced(reason, line):
    log, alone = inspect_log([line, call("gpt-4o")]), inspect_prompt(line)
    assert (log.cost, log.unpriced_requests, alone.cost) == (pytest.approx(0.0035), 1, None)
    assert [share.cost is None for share in log.models] == [False, True]
    for report in (log, alone):
        assert reason in as_text(report)
        assert "secret" not in as_text(report)
    assert "not priced: 1" in as_text(log)
    assert inspect_log([line], input_price=1, output_price=1).unpriced_requests == 0


@pytest.mark.parametrize(
    ("model", "usage"),
    [
        ("grok-4", XAI),
        ("grok-4", XAI | {"total_tokens": 1103}),
        ("xai/grok-4", XAI | {"total_tokens": 1103}),
        ("grok-4", XAI | {"completion_tokens": 103, "total_tokens": 1103}),  # Through a gateway.
        ("o3", XAI | {"completion_tokens": 103}),
        ("gemini-2.5-pro", {"prompt_tokens": 1000, "completion_tokens": 9, "total_tokens": 1103}),
        (
            "gemini-2.5-pro",
            {"prompt_token_count": 1000, "candidates_token_count": 9, "thoughts_token_count": 94},
        ),
    ],
)
def test_reasoning_is_counted_once(model, usage):
    report = inspect_log([call(model, usage)])
    used, day = Usage(input_tokens=1000, output_tokens=103), datetime.fromisoformat(DAY)
    price = calc_price(used, model.rpartition("/")[2], genai_request_timestamp=day)
    assert (report.reply_tokens, report.cost) == (103, pytest.approx(float(price.total_price)))


def test_a_model_s_own_name_is_never_taken_for_a_likeness():
    sellers = [each for each in providers if each.id in ("anthropic", "openai", "google", "x-ai")]
    names = [
        f"{seller.id}/{model.id}"
        for seller in sellers
        for model in seller.models
        if model.is_match(model.id)
    ]
    assert len(names) > 200
    assert [name for name in names if not find_entry(name)] == []


@pytest.mark.parametrize(
    "fields",
    [
        {"system": [{"text": prose(3)}, {"cachePoint": {"type": "default"}}]},
        {"messages": [{"role": "user", "content": [{"toolResult": {"toolUseId": "1"}}]}]},
        {"inferenceConfig": {"maxTokens": 9}},
        {"toolConfig": {"tools": [{"toolSpec": {"name": "a"}}]}},
    ],
)
def test_bedrock_s_converse_is_refused(run, fields):
    body = {
        "modelId": SONNET,
        "messages": [{"role": "user", "content": [{"text": "Hi"}]}],
        **fields,
    }
    assert "Bedrock's Converse" in run(json.dumps(body), name="request.json")
    (bad,) = inspect_log([call("gpt-4o"), {"input": {"inputBodyJson": body}}]).bad_lines
    assert "Bedrock's Converse" in bad.problem


def test_a_log_with_the_newest_first_is_refused():
    def log(*minutes):
        return inspect_log(call("gpt-4o", time=1_790_000_000 + 60 * each) for each in minutes)

    assert log(0, 3, 1, 4).requests == 4  # A slow call is logged after a later one.
    with pytest.raises(CourseError, match="newest requests first"):
        log(9, 5, 0)

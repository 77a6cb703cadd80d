import json
import os
from pathlib import Path

import pytest

from lib.__main__ import main
from lib.commands import models
from lib.study.experiments.intervals import accuracy_difference

COMMAND = ["compare", "items.csv", "--wording", "plain.txt", "--wording", "polite.txt"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_items(range(12))
    Path("plain.txt").write_text("Double {x}\n")
    Path("polite.txt").write_text("Please double {x}\n")


def write_items(numbers):
    Path("items.csv").write_text("x,answer\n" + "".join(f"{x},{2 * x}\n" for x in numbers))


def doubling(plain, polite):
    """A model that knows the answers below one number when asked plainly, and another politely."""

    def reply(prompt):
        x = int(prompt.split()[-1])
        return f"It is {2 * x}." if x < (polite if "Please" in prompt else plain) else "\x1b[2JNo"

    return reply


@pytest.fixture
def compare(capsys):
    def compare(*flags, status=0):
        assert main([*COMMAND, *flags]) == status
        out, err = capsys.readouterr()
        return err.splitlines()[-1] if status else json.loads(out) if "--json" in flags else out

    return compare


@pytest.fixture
def local(tiny, monkeypatch):
    """The flags for a tiny model that seems to come from a folder."""
    Path("model").mkdir()
    Path("model/model.safetensors").touch()
    monkeypatch.setattr(models, "load", lambda arguments: tiny)
    return "--model", "model", "--max-new-tokens", "3", "--json"


def test_the_result_in_words_and_as_json(mock, compare):
    mock.reply = doubling(2, 11)
    text = compare("--url", mock.url, "--show", "2")
    assert "plain    2 of 12 right   17%\npolite  11 of 12 right   92%" in text
    assert "+75 percentage points" in text and "Verdict: polite is better than plain" in text
    assert (
        "Line 4. x: 2 (answer: 4)\n  plain   wrong  \\x1b[2JNo\n  polite  right  It is 4." in text
    )
    assert text.count("Line ") == 2
    found, estimate = compare("--url", mock.url, "--json"), accuracy_difference([1] * 9 + [0] * 3)
    assert (found["model"], found["asked"], len(mock.bodies)) == ("mock-1", 0, 24)
    assert found["disagreements"] == list(range(4, 13))
    assert vars(estimate).items() | {("gained", 9), ("lost", 0)} <= found["differences"][0].items()


@pytest.mark.parametrize(
    "items, plain, polite, flags, verdict",
    [
        (12, 11, 2, [], "polite is worse"),
        (12, 5, 6, [], "No clear difference"),
        (4, 0, 4, [], "It takes 6 items"),
        (12, 12, 12, [], "every item right"),
        (12, 12, 12, ["--exact"], "every item wrong"),
    ],
)
def test_each_verdict(mock, compare, items, plain, polite, flags, verdict):
    write_items(range(items))
    mock.reply = doubling(plain, polite)
    assert verdict in compare("--url", mock.url, *flags)


def test_it_resumes_after_a_failure_and_after_rows_are_added(mock, compare):
    mock.behave = lambda handler, number: number == 6 and handler.refuse(400, "too long")
    error = compare("--url", mock.url, "--concurrency", "1", status=1)
    assert "Line 4 of items.csv, in the wording polite" in error and "5 of 24 replies" in error
    assert compare("--url", mock.url, "--json")["asked"] == 19
    write_items([99, *range(12)])
    found = compare("--url", mock.url, "--json")
    assert found["asked"] == 2
    assert all(row["replies"]["plain"] == f"Double {row['fields']['x']}" for row in found["items"])


def test_a_local_model_gives_the_replies_of_generate(tiny, local, compare):
    found = compare(*local)
    for x, row in enumerate(found["items"]):
        assert (
            row["replies"]["polite"] == tiny.generate(f"Please double {x}", max_new_tokens=3).text
        )
    assert found["wordings"][0]["unjudged_and_cut_short"] > 0 and compare(*local)["asked"] == 0
    assert "raise --max-new-tokens" in " ".join(compare(*local[:-1]).split())


def test_other_weights_or_settings_are_asked_afresh(local, compare):
    write_items(range(2))
    compare(*local)
    assert compare(*local, "--weights", "int8")["asked"] == 4
    assert compare(*local, "--max-new-tokens", "2")["asked"] == 4
    assert compare(*local)["asked"] == 0
    os.utime("model/model.safetensors", (1, 1))
    assert compare(*local)["asked"] == 4


def test_replies_saved_when_only_the_weights_were_rounded_are_not_used(local, compare):
    write_items(range(2))
    flags, saved = (*local, "--weights", "int8"), Path("items.replies.jsonl")
    assert [compare(*each)["asked"] for each in (local, flags, flags)] == [4, 4, 0]
    saved.write_text(saved.read_text().replace(', "rounding": "weights and activations"', ""))
    assert [compare(*each)["asked"] for each in (local, flags)] == [0, 4]


def test_replies_saved_when_a_developer_message_was_dropped_are_not_used(local, compare):
    write_items(range(2))
    chat = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": "{x}"}]
    Path("chat.json").write_text(json.dumps(chat))
    flags, saved = (*local, "--wording", "chat.json"), Path("items.replies.jsonl")
    assert [compare(*flags)["asked"] for _ in range(2)] == [6, 0]
    saved.write_text(saved.read_text().replace(', "messages": "normalized"', ""))
    assert compare(*flags)["asked"] == 6


def test_ctrl_c_keeps_the_finished_batches(tiny, local, compare, monkeypatch):
    real = tiny.generate_batch

    def interrupted(prompts, **options):
        if len(prompts) > 2:
            raise KeyboardInterrupt
        return real(prompts, **options)

    with monkeypatch.context() as patch:
        patch.setattr(tiny, "generate_batch", interrupted)
        assert "3 of 24 replies are saved" in compare(*local, status=130)
    assert compare(*local)["asked"] == 21


def test_a_prompt_that_is_too_long_is_found_before_any_is_run(local, compare):
    write_items([*range(12), 10**300])
    assert "Line 14 of items.csv" in compare(*local, status=1)
    assert not Path("items.replies.jsonl").read_bytes()


@pytest.mark.parametrize("name", ["items.csv", "plain.txt"])
def test_the_users_files_are_never_written_to(mock, compare, name):
    before = Path(name).read_bytes()
    assert "another file with --save" in compare("--url", mock.url, "--save", name, status=1)
    assert Path(name).read_bytes() == before and not mock.headers


def test_flags_that_would_be_ignored_are_refused(mock, compare):
    assert "need a --url" in compare("--option", "seed=1", status=1)
    assert "server chooses" in compare("--url", mock.url, "--weights", "int8", status=1)
    assert "given twice" in compare("--wording", "plain.txt", status=1)
    assert "Cannot read none.txt" in compare("--wording", "none.txt", status=1)


def test_failures_and_unjudged_replies_are_counted_apart(mock, compare):
    right = doubling(12, 12)
    mock.reply = lambda prompt: "7 or 6" if prompt == "Double 3" else right(prompt)
    filtered = {"choices": [{"message": {"content": "It"}, "finish_reason": "content_filter"}]}
    mock.behave = lambda handler, _: (
        "Please double 1" in mock.prompts[-1] and handler.send(200, filtered)
    )
    flags = "--url", mock.url, "--concurrency", "1"
    text = compare(*flags)
    assert "plain   11 of 11 right  100%  Another 1 cannot be judged." in text
    assert "polite   9 of  9 right  100%  Another 3 failed." in text
    assert "unjudged  7 or 6" in text and "content_filter" in text
    found = compare(*flags, "--json")
    counts = [[each[key] for key in ("wrong", "unjudged", "failed")] for each in found["wordings"]]
    assert counts == [[0, 1, 0], [0, 0, 3]] and found["asked"] == 3 and not found["disagreements"]
    assert found["items"][1]["correct"] == {"plain": True, "polite": None}
    assert (found["differences"][0]["n"], found["differences"][0]["verdict"]) == (
        8,
        "too many missing",
    )
    mock.behave = lambda handler, number: False
    assert compare(*flags, "--json")["wordings"][1]["right"] == 12


def test_a_wording_with_no_mark_at_all_gets_no_verdict(mock, compare):
    mock.reply = lambda prompt: "<think>Hm" if "Please" in prompt else doubling(12, 12)(prompt)
    assert "no item has a mark in both" in compare("--url", mock.url)
    (difference,) = compare("--url", mock.url, "--json")["differences"]
    assert (difference["value"], difference["verdict"]) == (None, "too many missing")

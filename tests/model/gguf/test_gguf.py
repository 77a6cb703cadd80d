"""Models from GGUF files. These need no llama.cpp; test_llama_cpp.py does."""

import gguf
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from lib import CourseError, Pipeline, Tokenizer
from lib.__main__ import main
from lib.model import sizes
from lib.model.gguf import tensors as reading
from lib.model.weights import stored_bytes
from lib.support.hub import ModelFiles
from tests.model.gguf.designs import DESIGNS, save_design
from tests.model.gguf.writing import as_floats, converted, rounded, small_model, write, write_parts
from tests.model.saving import load

IDS = torch.randint(268, (1, 24), generator=torch.Generator().manual_seed(0))
LINEAR = {"rope.scaling.type": "linear", "rope.scaling.factor": 4.0}
WIDE = {"attention.key_length": 128, "attention.value_length": 128}
GRANITE = {"attention.scale": 0.3, "embedding_scale": 2.0, "residual_scale": 0.4}
GRANITE |= {"logit_scale": 1.5}
GEMMA = {"attention.sliding_window": 5, "rope.freq_base_swa": 70.0}
GRANITE4 = {"expert_count": 0, "attention.head_count_kv": [2, 2], "ssm.conv_kernel": 4}
# Each design's architecture, and the keys that it has beside the usual ones.
SPELLINGS = {
    "gpt2": ("gpt2", {"attention.layer_norm_epsilon": 1e-5}),
    "llama3": ("llama", {"rope.freq_base": 5e5}),
    "llama-linear": ("llama", LINEAR),
    "mistral": ("llama", WIDE),
    "qwen2": ("qwen2", {}),
    "qwen3": ("qwen3", WIDE),
    "smollm3": ("smollm3", {}),
    "gemma3": ("gemma3", WIDE | LINEAR | GEMMA),
    "granitemoe": ("granitemoe", GRANITE | {"expert_count": 4, "expert_used_count": 2}),
    "granite4": ("granite", GRANITE | GRANITE4),
    "lfm2": ("lfm2", {"attention.head_count_kv": [0, 2], "shortconv.l_cache": 3}),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_every_family_gives_the_logits_of_transformers(tmp_path, name):
    reference = save_design(tmp_path, name, vocab_size=270)
    values, tensors = converted(reference, *SPELLINGS[name])
    if name == "llama3":
        usual = 5e5 ** -(torch.arange(32) / 32)
        tensors["rope_freqs.weight"] = (usual / reference.model.rotary_emb.inv_freq).numpy()
    path = write(tmp_path / "model.gguf", values, tensors)
    assert_close(load(path)(IDS), reference(IDS).logits, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["Q8_0", "Q4_0", "Q5_0", "Q4_K", "Q5_K", "Q6_K", "F16", "BF16"])
def test_each_number_format_holds_the_numbers_that_the_gguf_package_reads(tmp_path, kind):
    values, tensors = small_model(width=256)
    for name in (name for name in tensors if tensors[name].ndim == 2):
        finer = "attn_v" in name and kind.startswith("Q")  # As in Q4_K_M.
        tensors[name] = rounded(tensors[name], "Q6_K" if finer else kind)
    model = load(path := write(tmp_path / "rounded.gguf", values, tensors))
    floats = {name: as_floats(tensor) for name, tensor in tensors.items()}
    expected = load(write(tmp_path / "floats.gguf", values, floats))
    size = path.stat().st_size
    with path.open("r+b") as file:  # No weight may still lie in the file.
        file.write(bytes(size))
    for ours, theirs in zip(model.parameters(), expected.parameters(), strict=True):
        assert_close(ours + 0, theirs + 0)
    assert sum(map(stored_bytes, model.parameters())) < 1.15 * size


def test_only_a_file_of_floats_can_be_rounded(tmp_path):
    values, tensors = small_model(width=256)
    path = write(tmp_path / "model.gguf", values, tensors)
    assert sum(map(stored_bytes, load(path, "int8").parameters())) < 0.3 * path.stat().st_size
    write(path, values, tensors | {"output.weight": rounded(tensors["output.weight"], "Q8_0")})
    with pytest.raises(CourseError, match='rounded already, to Q8_0.*weights="int8"'):
        load(path, "int8")


@pytest.mark.parametrize(("kind", "advice"), [("F16", 'weights="int8"'), ("Q4_0", "smaller file")])
def test_the_check_of_memory_goes_by_the_tensors(tmp_path, monkeypatch, kind, advice):
    values, tensors = small_model(width=256)
    tensors = {name: rounded(t, kind) if t.ndim == 2 else t for name, t in tensors.items()}
    size = write(path := tmp_path / "model.gguf", values, tensors).stat().st_size
    monkeypatch.setattr(sizes, "free_memory", lambda device: sizes._SPARE_BYTES + size)
    load(path)
    monkeypatch.setattr(sizes, "free_memory", lambda device: sizes._SPARE_BYTES + 0.9 * size)
    with pytest.raises(CourseError, match=advice):
        load(path)


def test_end_tokens_and_default_options_come_from_the_file(tmp_path):
    values, tensors = small_model()
    values |= {"tokenizer.ggml.eos_token_id": 268, "tokenizer.ggml.eot_token_id": 7}
    values |= {"general.sampling.top_p": 0.95, "general.sampling.penalty_repeat": 1.1}
    pipe = Pipeline.load(write(tmp_path / "model.gguf", values, tensors))
    assert pipe.model.config.end_token_ids == (268, 7, 269)
    assert pipe.generation_config == {"top_p": 0.95, "repetition_penalty": 1.1}


def test_a_path_may_be_a_part_a_folder_or_a_name_without_an_ending(tmp_path):
    parts = write_parts(tmp_path / "model", *small_model())
    expected = load(write(tmp_path / "sha256-abc", *small_model()))(IDS)
    for name in (parts[0], parts[2], tmp_path):
        assert torch.equal(load(name)(IDS), expected)
    write(tmp_path / "other.gguf", *small_model())
    with pytest.raises(CourseError, match="several.*model-00001-of-00003.gguf, other.gguf"):
        load(tmp_path)


def test_a_split_file_needs_all_its_own_parts(tmp_path):
    values, tensors = small_model()
    parts = write_parts(tmp_path / "model", values, tensors)
    renamed = parts[1].rename(tmp_path / "renamed.gguf")
    with pytest.raises(CourseError, match="3 parts.*lacks 1 of them: model-00002-of-00003.gguf"):
        load(parts[0])
    with pytest.raises(CourseError, match="one part of a model that is split into 3"):
        load(renamed)
    renamed.replace(parts[1])
    write_parts(tmp_path / "third", values, dict(reversed(tensors.items())))[2].replace(parts[2])
    with pytest.raises(CourseError, match="do not belong together"):
        load(parts[0])


def test_the_version_changes_with_the_file(tmp_path):
    before = ModelFiles(path := write(tmp_path / "model.gguf", *small_model())).version()
    assert ModelFiles(path).version() == before
    assert ModelFiles(write(path, *small_model(width=64))).version() != before


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        (["generate", "Hi", "--model"], ""),
        (["trace", "Hi", "--model"], "<|im_start|>"),
        (["inspect", "prompt.txt", "--model"], "tokens"),
        (["download"], "ready"),
    ],
)
def test_the_verbs_take_a_file(tmp_path, monkeypatch, capsys, words, shown):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prompt.txt").write_text("Hi")
    write(tmp_path / "model.gguf", *small_model())
    assert main([*words, "model.gguf"]) == 0
    assert shown in (out := capsys.readouterr().out) and out.strip()


def zeros(kind):
    size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]][1]
    return {"blk.0.ffn_up.weight": (kind, np.zeros((32, size), np.uint8))}


@pytest.mark.parametrize(
    ("keys", "tensors", "words"),
    [
        *(({}, zeros(kind), f"number format {kind}") for kind in ("Q2_K", "IQ4_XS", "MXFP4")),
        ({"general.architecture": "mamba", "tokenizer.ggml.pre": "x"}, {}, "'mamba'.*gemma3, gpt2"),
        ({"general.architecture": "clip"}, {}, "mmproj"),
        ({"general.type": "adapter"}, {}, "LoRA adapter"),
        ({"llama.expert_count": 8}, {}, "llama.expert_count to 8"),
        ({"llama.attention.causal": False}, {}, "llama.attention.causal to False"),
        ({"llama.final_logit_softcapping": 30.0}, {}, "final_logit_softcapping"),
        ({"prism.hadamard.version": 1}, {}, "prism.hadamard.version"),
        ({"llama.rope.scaling.type": "yarn"}, {}, "RoPE scaling to 'yarn'"),
        ({"llama.rope.dimension_count": 8}, {}, "rope.dimension_count to 8"),
        ({"llama.attention.head_count_kv": [1, 2]}, {}, r"kv_heads.*\[1, 2\]"),
        ({"llama.block_count": 10**9}, {}, "block_count.*limit of 1,024"),
        ({"llama.embedding_length": "wide"}, {}, "embedding_length to 'wide'"),
        ({"llama.block_count": None}, {}, "lacks the key llama.block_count"),
        ({}, {"blk.0.attn_q.bias": np.ones(32, np.float32)}, "include blk.0.attn_q.bias"),
        ({}, {"token_embd.weight": None}, "lacks token_embd.weight"),
        ({"tokenizer.ggml.pre": "falcon"}, {}, "pre-tokenizer 'falcon'"),
        ({"tokenizer.ggml.pre": None}, {}, "does not name its pre-tokenizer"),
        ({"tokenizer.ggml.model": "bert"}, {}, "the model 'bert'"),
        ({"tokenizer.ggml.add_eos_token": True}, {}, "add_eos_token"),
        ({"tokenizer.ggml.eos_token_id": 270}, {}, "eos_token_id must be"),
        ({"tokenizer.ggml.merges": None}, {}, "lacks the key 'tokenizer.ggml.merges'"),
    ],
)
def test_the_header_alone_shows_what_is_refused(tmp_path, monkeypatch, keys, tensors, words):
    monkeypatch.setattr(reading, "read_tensor", None)
    with pytest.raises(CourseError, match=words):
        Pipeline.load(changed(tmp_path, keys, tensors))


@pytest.mark.parametrize(
    ("keys", "tensors", "words"),
    [
        ({}, {"rope_freqs.weight": np.arange(1, 9, dtype=np.float32)}, "not Llama 3's scaling"),
        ({}, {"blk.1.attn_norm.weight": np.ones(32, np.float32)}, "include blk.1.attn_norm"),
        ({}, {"blk.0.ffn_up.weight": None}, "lack blk.0.ffn_up.weight"),
        ({}, {"blk.0.attn_q.weight": np.ones((7, 32), np.float32)}, "attn_q.weight.*not the size"),
        ({"llama.feed_forward_length": 64}, zeros("Q8_0"), "ffn_up.weight.*not the size"),
    ],
)
def test_tensors_that_do_not_fit_the_design_are_named(tmp_path, keys, tensors, words):
    with pytest.raises(CourseError, match=words):
        load(changed(tmp_path, keys, tensors))


@pytest.mark.parametrize("odd", [0, -1, 3, 2**30, 0.5, float("nan"), True, "x", [1, 2], ["a"]])
def test_any_value_of_any_key_loads_or_is_refused(tmp_path, odd):
    optional = "rope.freq_base rope.scaling.type rope.scaling.factor attention.key_length"
    keys = [*small_model()[0], *(f"llama.{key}" for key in optional.split())]
    outcomes = set()
    for key in [*keys[1:], "general.type", "split.count", "tokenizer.ggml.add_bos_token"]:
        try:
            Pipeline.load(changed(tmp_path, {key: odd}, {}))
            outcomes.add("loaded")
        except CourseError:
            outcomes.add("refused")
    assert outcomes == {"loaded", "refused"}


def test_a_tokenizer_loads_from_a_file_whose_weights_do_not(tmp_path):
    assert Tokenizer.load(changed(tmp_path, {}, zeros("Q2_K"))).vocab_size == 270


def test_a_chat_template_from_a_file_runs_in_the_sandbox(tmp_path):
    path = changed(tmp_path, {"tokenizer.chat_template": "{{ messages.__class__.__mro__ }}"}, {})
    with pytest.raises(CourseError, match="template failed.*unsafe"):
        Pipeline.load(path).generate("Hi")


def changed(folder, keys, tensors):
    """The small model, with these in place of its own. None takes one out."""
    both = [own | changes for own, changes in zip(small_model(), (keys, tensors), strict=True)]
    kept = [{name: value for name, value in each.items() if value is not None} for each in both]
    return write(folder / "model.gguf", *kept)

import json

import pytest

from lib import CourseError
from lib.model import sizes
from tests.model.saving import load

# SmolLM3-3B's shape. The folder has no weights, so a refusal must come before they are needed.
SETTINGS = {"model_type": "llama", "vocab_size": 128256, "hidden_size": 2048, "rms_norm_eps": 1e-6}
SETTINGS |= {"num_hidden_layers": 36, "num_attention_heads": 16, "num_key_value_heads": 4}
SETTINGS |= {"intermediate_size": 11008, "max_position_embeddings": 65536}
SETTINGS |= {"tie_word_embeddings": True, "torch_dtype": "bfloat16"}


@pytest.mark.parametrize(
    ("gigabytes", "weights", "words"),
    [
        (6, "exact", r'needs 6.4 GB.*has 6.0 GB free. With weights="int8" .* needs 3.5 GB'),
        (3, "exact", r'With weights="int4" \(--weights int4\) it needs 2.0 GB'),
        (3, "int8", 'needs 3.5 GB.*With weights="int4"'),
        (1.9, "int4", 'Even weights="int4" .* needs 2.0 GB. Choose a smaller model'),
        (6.5, "exact", "has no model.safetensors"),
    ],
)
def test_a_model_that_will_not_fit_is_refused_first(
    tmp_path, monkeypatch, gigabytes, weights, words
):
    (tmp_path / "config.json").write_text(json.dumps(SETTINGS))
    monkeypatch.setattr(sizes, "free_memory", lambda device: gigabytes * 1e9)
    with pytest.raises(CourseError, match=words):
        load(tmp_path, weights)

import pytest
import torch
from playwright.sync_api import expect

from lib import CourseError
from lib.model.rounding import quantize
from lib.show.quantization import reply_explorer, rounding_explorer


def test_the_rounding_explorer_rounds_as_lib_does(show):
    weight = torch.randn(256, 3, generator=torch.Generator().manual_seed(0)).bfloat16().float()
    weight[130, 1] = 20
    frame, run = show(rounding_explorer(weight)), weight[128:, 1].clone()

    def expect_numbers(bits, group):
        whole, scales = quantize(run.view(-1, group), bits)
        rounded = (whole * scales.float()).flatten()
        error, lost = (rounded - run).square().mean().sqrt(), ((rounded == 0) & (run != 0)).sum()
        numbers = [f"{bits + 16 / group:g}", f"{error:.4f}", str(int(lost))]
        expect(frame.locator(".summary b")).to_have_text(numbers)
        heights = frame.locator("circle").evaluate_all("dots => dots.map(d => d.cy.baseVal.value)")
        assert 0 < min(heights) < 20 and max(heights) < 300  # The outlier is at the chart's top.
        expect(frame.locator(".tick").last).to_have_text(f"{run.max():.2f}")

    expect_numbers(4, 128)
    frame.get_by_role("slider", name="Bits").fill("3")
    frame.get_by_role("slider", name="Weights in a group").fill("3")
    expect_numbers(3, 32)
    frame.get_by_role("slider", name="The outlier").fill("4")
    run[2] *= 8
    expect_numbers(3, 32)
    with pytest.raises(CourseError, match="multiple of 128"):
        rounding_explorer(weight[:100])


def test_the_reply_explorer_marks_the_changed_tokens(show, tiny):
    ids = [tiny.tokenizer.encode(letter)[0] for letter in "<b"]

    def log_probabilities(*rows):
        probabilities = torch.full((len(rows), tiny.model.config.vocab_size), 1e-12)
        probabilities[:, ids] = torch.tensor(rows)
        return probabilities.log()

    exact = log_probabilities([0.8, 0.2], [0.45, 0.55])
    versions = {"rounded": log_probabilities([0.6, 0.4], [0.55, 0.45]), "the same": exact}
    frame = show(reply_explorer(tiny.tokenizer, exact, versions))
    summary = frame.locator(".summary")
    expect(frame.get_by_role("button", name="Token 2, b, changed")).to_be_visible()
    expect(summary).to_contain_text("prefers <")
    expect(frame.locator(".bar-text").first).to_have_text("0.55 → 0.45")
    frame.get_by_role("button", name="Token 1").click()
    expect(summary).to_contain_text("also chooses <. The KL divergence here is 0.0915")
    frame.get_by_role("combobox").select_option(label="the same")
    expect(frame.locator(".changed")).to_have_count(0)
    with pytest.raises(CourseError, match="shape"):
        reply_explorer(tiny.tokenizer, exact, {"shorter": exact[:1]})

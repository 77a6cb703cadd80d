"""The project's Markdown pages, which no notebook run keeps up to date."""

import io

import numpy as np
import pytest
from PIL import Image

from tools.authoring import drawings


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), dtype=int)


@pytest.mark.parametrize("page", drawings.pages(), ids=lambda page: page.stem)
def test_its_drawing_is_the_current_one_and_has_no_fault(page):
    (line,) = drawings.IMAGE.finditer(page.read_text(encoding="utf-8"))
    image, advice = drawings.drawn(line["name"]), "run tools.authoring.drawings"
    assert image["data-drawing"] == ""
    assert line[0] == drawings.line_for(line["name"], image), advice
    saved = pixels((page.parent / "drawings" / f"{line['name']}.png").read_bytes())
    fresh = pixels(drawings.png_of(image))
    # Another computer may choose a slightly different palette.
    assert saved.shape == fresh.shape and abs(saved - fresh).max() < 64, advice

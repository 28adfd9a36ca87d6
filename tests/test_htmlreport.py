import base64
import html
import io
import re

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image

from geocal.htmlreport import Facts, Notice, Plot, Section, Table, literal, render_page


def page_saying(text):
    table = Table(pd.DataFrame({text: [text]}), text)
    return render_page(text, [Section(text, [text, Notice(text), Facts({text: text}), table])])


@given(st.lists(st.sampled_from(["</style>", "<b>", '"', "&lt;", "{{7*7}}", "臺中"]), min_size=1))
def test_text_stays_text(pieces):
    text = "x" + "".join(pieces)
    page = page_saying(text)
    assert re.findall("<[^>]*>", page) == re.findall("<[^>]*>", page_saying("x"))
    assert html.unescape(page).count(text) == 11


def test_cells_are_formatted_and_unknown_ones_are_dashes():
    rows = pd.DataFrame({"n": [3, 4], "rmse": [-0.001, np.nan], "share": [0.9, None]})
    page = render_page("", [Section("", [Table(rows, formats={"share": ".0%"})])])
    assert re.findall("<td[^>]*>(.*?)</td>", page) == ["3", "0.00", "90%", "4", "–", "–"]


def test_each_subfigure_becomes_a_picture_of_its_own():
    figure = Figure(figsize=(4, 2), dpi=50)
    for part, colour in zip(figure.subfigures(1, 2), ["red", "blue"], strict=True):
        part.add_subplot(facecolor=colour, title=colour)
    pictures = Plot(figure, "Two colours").pictures()
    images = [Image.open(io.BytesIO(base64.b64decode(p["base64"]))) for p in pictures]
    middles = [image.getpixel((image.width // 2, image.height // 2)) for image in images]
    np.testing.assert_allclose(middles, [(255, 0, 0), (0, 0, 255)], atol=5)
    assert [picture["alt"] for picture in pictures] == ["red", "blue"]
    assert figure.dpi == 50


def test_a_label_that_looks_like_a_broken_formula_is_drawn():
    figure = Figure(figsize=(2, 1))
    figure.add_subplot(xlabel=literal(r"$\nonsense{$"))
    assert len(Plot(figure, "").pictures()) == 1

import base64
import html
import io
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jinja2 import ChoiceLoader, DictLoader
from matplotlib.figure import Figure
from PIL import Image

from geocal.report import fonts, templating
from geocal.report.drawing import NotAvailable, date_axis, literal, panels
from geocal.report.templating import Plot
from tests.printing import assert_prints_whole, opened


def page_of(body, title="", **values):
    source = (
        '{% extends "base.html" %}{% block title %}{{ title }}{% endblock %}'
        "{% block body %}{% call section(title) %}" + body + "{% endcall %}{% endblock %}"
    )
    loader = ChoiceLoader([DictLoader({body: source}), templating._ENVIRONMENT.loader])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(templating._ENVIRONMENT, "loader", loader)
        return templating.render_page(body, title=title, **values)


def page_saying(text):
    body = "{{ fact(title, title) }}{{ table(rows, title) }}{{ data_credits([title]) }}"
    return page_of(body, text, rows=pd.DataFrame({text: [text]}))


@given(st.lists(st.sampled_from(["</style>", "<b>", '"', "&lt;", "{{7*7}}", "臺中"]), min_size=1))
def test_text_stays_text(pieces):
    text = "x" + "".join(pieces)
    page = page_saying(text)
    # The time of writing may differ.
    tags = re.compile("<(?!time |td )[^>]*>")
    assert tags.findall(page) == tags.findall(page_saying("x"))
    assert html.unescape(page).count(text) == 10


def test_cells_are_formatted_and_unknown_ones_are_dashes():
    rows = pd.DataFrame({"n": [3, 4], "rmse": [-0.001, np.nan], "share": [0.9, None]})
    for wording, cells in [
        ({}, ["3", "0.00", "0.90", "4", "–", "–"]),
        ({"A": "{share:.0%}", "B": "{n} to 4", "C": "{absent}"}, ["90%", "3 to 4", "–", "4"]),
    ]:
        page = page_of("{{ table(rows, '', wording) }}", rows=rows, wording=wording)
        assert re.findall("<td[^>]*>(.*?)</td>", page) == cells


def test_a_reason_is_given_once_and_an_empty_section_is_left_out():
    def draw():
        raise NotAvailable("No <stations>.")

    figure = "{% call figure(draw) %}Caption{% endcall %}"
    body = figure + "{% endcall %}{% call section('Second') %}" + figure
    page = page_of(body, "First", draw=draw)
    assert page.count("No &lt;stations&gt;.") == 1
    assert "First" in page and "Second" not in page and "Caption" not in page


def test_each_subfigure_becomes_a_picture_of_its_own():
    figure, made = panels(["red", "blue"], {})
    for axes in made:
        axes.set_facecolor(axes.get_title("left"))
        axes.grid(False)
    pictures = dict(Plot(figure).pictures())
    images = [Image.open(io.BytesIO(base64.b64decode(each))) for each in pictures.values()]
    middles = [image.getpixel((image.width // 2, image.height // 2)) for image in images]
    np.testing.assert_allclose(middles, [(255, 0, 0), (0, 0, 255)], atol=5)
    assert list(pictures) == ["red", "blue"]


def test_a_label_that_looks_like_a_broken_formula_is_drawn():
    figure, _ = panels([literal(r"$\nonsense{$")], {})
    assert len(list(Plot(figure).pictures())) == 1


def test_a_wide_and_long_table_is_whole_on_paper_and_folded_on_screen(tmp_path):
    numbers = np.arange(90 * 12).reshape(90, 12) + 1000.25
    rows = pd.DataFrame(numbers).add_prefix("Held-out error ")
    rows.insert(0, "Name", [f"{'W' * 60}{row}" for row in range(90)])
    path = tmp_path / "page.html"
    path.write_text(page_of("{{ table(rows, 'All', folded=true) }}", rows=rows), "utf-8")
    assert_prints_whole(path)
    with opened(path) as page:
        assert not page.is_visible("table")
        page.click("summary")
        assert page.is_visible("table")


def test_the_days_of_august_are_labelled_august():
    axes = Figure().add_subplot(xlim=pd.to_datetime(["2020-08-01", "2020-09-01"]))
    date_axis(axes)
    axes.figure.draw_without_rendering()
    labels = [label.get_text() for label in axes.get_xticklabels()]
    assert [label[-3:] for label in labels] == ["Aug"] * (len(labels) - 1) + ["Sep"]
    assert not axes.xaxis.get_offset_text().get_text()


def page_with_labels(name):
    figure, [axes] = panels([f"In {name}"], {})
    axes.bar([name], [1])
    return axes, page_of("{% call figure(draw) %}Bars.{% endcall %}", draw=lambda: figure)


@pytest.mark.filterwarnings("error:Glyph")
def test_chinese_is_drawn_in_an_installed_font():
    if not fonts.is_drawable("臺中"):
        pytest.skip("needs a Chinese font, such as Debian's fonts-wqy-microhei")
    axes, page = page_with_labels("臺中")
    assert axes.get_title("left") == "In 臺中" and "[1]" not in page


@pytest.mark.filterwarnings("error:Glyph")
def test_a_word_that_no_font_has_moves_to_the_caption(monkeypatch):
    monkeypatch.setattr(fonts, "_family_with", lambda character: None)
    axes, page = page_with_labels("臺中")
    assert axes.get_title("left") == "In [1]" and "Bars. [1] is 臺中." in " ".join(page.split())

"""The report in a browser, on runs that miss many questions."""

import json
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from mrc_dist.reports.page import write_report
from mrc_dist.store import layout
from mrc_dist.store.folders import OutputFolder
from mrc_dist.tasks.explaining import shades
from tests.support import REAL, SAMPLES, read_lines, real_data, train, write_lines

FILLER = " ".join(f"w{n}" for n in range(150))
# For each element that a selector finds: whether every box around it has room for it.
IS_IN_VIEW = """nodes => nodes.map(node => {
    const own = node.getBoundingClientRect();
    for (let outer = node.parentElement; outer.tagName != "HTML"; outer = outer.parentElement) {
        const box = outer.getBoundingClientRect();
        if (getComputedStyle(outer).display != "inline"
            && (own.right > box.right + 2 || own.bottom > box.bottom + 2)) return false;
    }
    return own.width > 0;
})"""


def question(number):
    """In turn, the answer is left out, cut off, and read. An emoji shifts JavaScript's offsets."""
    answer = f"key{number}"
    paragraphs = [
        [f"red fox {FILLER}", f"far 😀 {answer} away"],
        [f"red fox 😀 {FILLER} {FILLER} {answer} end"],
        [f"red fox 😀 {FILLER} {answer} end"],
    ][number % 3]
    return {
        "id": number,
        "question": "Red fox" + (" w7" if number % 10 == 0 else ""),
        "question_type": "ENTITY" if number % 2 else "DESCRIPTION",
        "source": "search" if number % 5 else "zhidao",
        "documents": [{"paragraphs": paragraphs}, {"paragraphs": ["red fox elsewhere"]}],
        "answer": answer,
    }


@pytest.fixture(scope="module")
def output(tmp_path_factory, tiny):
    """Two cells of untrained readers, and 210 dev questions."""
    folder = tmp_path_factory.mktemp("missed")
    dev = write_lines(folder / "dev.jsonl", map(question, range(210)))
    changes = {"data.dev": dev, "data.test": None, "train.max_steps": 0, "data.clean": False}
    changes |= {"data.dev_passages": "best", "data.passage_words": 200, "model.answer_words": 9}
    train(folder / "out", tiny, changes, {"sweep": {"model.dropout": [0.0, 0.5]}})
    return folder / "out"


def in_view(page, selector):
    found = page.eval_on_selector_all(selector, IS_IN_VIEW)
    return bool(found) and all(found)


def test_each_card_shows_the_reference_and_the_answer(opened, output):
    page = opened(output)
    cards = page.eval_on_selector_all(
        "article",
        """cards => cards.map(card => {
            const text = selector => [...card.querySelectorAll(selector)].map(one => one.innerText);
            const shades = [...card.querySelectorAll(".shade")];
            return {
                all: card.innerText, reference: text(".reference").join(""),
                answer: text(".answer").join(""), leftOut: text(".left-out"), cut: text(".cut"),
                colours: shades.map(one => getComputedStyle(one).backgroundColor),
            };
        })""",
    )
    assert len(cards) == 200
    assert "a random sample of the 210" in page.inner_text("#answers")
    for card in cards:
        number = int(re.search(r"id (\d+)", card["all"])[1])
        assert card["reference"] == f"key{number}"
        assert f"answer {card['answer']}\n" in card["all"]
        assert card["leftOut"] == ([f"far 😀 key{number} away"] if number % 3 == 0 else [])
        assert any(f"key{number}" in text for text in card["cut"]) == (number % 3 == 1)
        assert len(card["all"]) < 1300
    assert in_view(page, "article .reference, article .answer")
    assert all("rgba(255, 178, 0, 0.8)" in card["colours"] for card in cards)
    before = page.inner_text("article >> nth=0")
    page.click("article .fold >> nth=0")
    assert len(page.inner_text("article >> nth=0")) > len(before)


def test_shading_is_relative_to_the_questions_peak():
    offsets = np.array([[0, 2], [3, 5], [6, 8], [9, 11], [20, 22]])
    found = shades(offsets, np.array([0.00001, 0.001, 0.00098, 0.0005, 0.0005]), peak=0.001)
    assert found == [(3, 8, 0.001), (9, 11, 0.0005), (20, 22, 0.0005)]
    assert shades(offsets, np.zeros(5), peak=0.0) == []


def test_the_address_keeps_the_cell_the_search_and_the_filter(opened, output, tmp_path):
    def state():
        values = [page.input_value(f"[aria-label={name}]") for name in ("Cell", "Search", "Show")]
        return *values, page.inner_text("main")

    page = opened(output)
    page.click("a:text('passage not read')")
    expect(page.get_by_label("Show")).to_have_value("passage not read")
    page.fill("input", "entity")
    first = state()
    page.select_option("[aria-label=Cell]", "model.dropout=0.5")
    second = state()
    assert second[:3] == ("model.dropout=0.5", "entity", "passage not read")
    assert 60 < page.locator("article").count() <= 70
    (tmp_path / "other.html").write_text("another page")
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    assert state() == second
    page.reload()
    assert state() == second
    page.go_back()
    page.wait_for_function("() => document.querySelector('select').selectedIndex == 0")
    assert state() == first
    assert opened(output, "#cell=gone&show=gone").locator("article").count() == 200


def test_a_cause_leads_to_its_questions_in_its_cell(opened, output):
    page = opened(output, "#cell=model.dropout%3D0.5&search=zhidao")
    link = page.locator("a:text('passage not read')")
    in_new_tab = opened(output, link.get_attribute("href"))
    link.click()
    for one in (page, in_new_tab):
        expect(one.get_by_label("Search")).to_have_value("")
        assert one.get_by_label("Cell").input_value() == "model.dropout=0.5"
        assert one.get_by_label("Show").input_value() == "passage not read"
        expect(one.locator("article").first).to_be_in_viewport()
    link.click()  # again, though the address stays
    expect(page.locator("article").first).to_be_in_viewport()


@pytest.mark.parametrize("width", [390, 1280])
def test_a_cards_link_leads_to_it(opened, output, width):
    page = opened(output, "#cell=model.dropout%3D0.5", width=width)
    assert page.evaluate("scrollY") == 0
    link = page.locator("article a").nth(150)
    shared = opened(output, link.get_attribute("href"), width=width)
    assert shared.locator("article a").all_inner_texts() == [link.inner_text()]
    assert shared.get_by_label("Cell").input_value() == "model.dropout=0.5"
    expect(shared.locator("article a")).to_be_in_viewport()


def test_search(opened, output):
    page = opened(output)

    def found(words):
        page.fill("input", words)
        return [int(n) for n in re.findall(r"· id (\d+)", page.inner_text("#answers"))]

    both = found("  zhidao \u3000 ENTITY ")
    assert len(both) > 15
    assert all(number % 10 == 5 for number in both)
    assert page.locator("article >> nth=0").locator(".match").all_inner_texts() == [
        "ENTITY",
        "zhidao",
    ]
    in_question = [number % 10 == 0 for number in found("W7")]  # every passage has it too
    assert in_question == sorted(in_question, reverse=True)
    assert 15 < sum(in_question) < len(in_question) == 200
    assert found("fox (.*") == found("id zhidao entity w7 missed 9999") == []


@pytest.mark.parametrize("width", [390, 1920])
def test_the_figures_are_in_view(opened, output, width):
    page = opened(output, width=width)
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert in_view(page, ".panels td")
    causes = page.inner_text("section:has(h2:text('Why answers'))")
    lines = read_lines(output / "model.dropout=0.0/analysis/dev.jsonl")
    unread = [line["id"] for line in lines if line.get("missed") == "passage not read"]
    # All of one digit are among them. The filler holds much of a longer number.
    assert unread[:7] == [0, 1, 3, 4, 6, 7, 9]
    assert all(number % 3 < 2 for number in unread)
    assert re.search(rf"passage not read\s+The documents hold .*\s+{len(unread)}", causes)
    points = page.locator("section:has(h2:text('Where the score')) td:nth-child(2)")
    score = float(page.inner_text("section:has(h2:text('The score on')) td:nth-child(2)"))
    assert sum(map(float, points.all_inner_texts())) == pytest.approx(100 - score, abs=0.03)
    for kind in ("type", "source"):
        counts = page.locator(f"section:has(h2:text('By {kind}')) td:nth-child(2)")
        assert sum(map(int, counts.all_inner_texts())) == 210


def test_a_tiny_difference_is_drawn_flat(opened, output):
    heights = opened(output).evaluate(
        """() => [1e-8, 5].map(gain => {
            const [drawn] = chart("gain", [{ points: [[1, 100 - gain], [2, 100]] }], "members");
            const [a, b] = drawn.querySelectorAll("circle");
            return a.getAttribute("cy") - b.getAttribute("cy");
        })"""
    )
    assert heights == pytest.approx([0, 150], abs=0.01)


def test_the_dark_theme(opened, output):
    def brightness(scheme):
        page = opened(output, "#search=id+7", color_scheme=scheme)
        style = page.evaluate("({...getComputedStyle(document.body)})")
        return [int(re.findall(r"\d+", style[key])[1]) for key in ("color", "backgroundColor")]

    (light_text, light_page), (dark_text, dark_page) = map(brightness, ("light", "dark"))
    assert max(light_text, dark_page) < 60
    assert min(light_page, dark_text) > 200


def test_an_analysis_of_the_first_releases_still_shows(opened, trained, tmp_path):
    results = json.loads((trained / "results.json").read_text())
    record = json.loads((trained / "main" / layout.ANALYSIS).read_bytes())
    for sample in record["samples"]:
        del sample["right"]
        sample["passages"] = [
            {key: p[key] for key in ("text", "shades")} for p in sample["passages"]
        ]
    del record["checksum"]
    shutil.copytree(trained / "main/analysis", tmp_path / "main/analysis")
    (tmp_path / "main" / layout.ANALYSIS).write_text(json.dumps(record | {"format": 1}))
    write_report(OutputFolder(tmp_path), results)
    page = opened(tmp_path)
    missed = sum(sample["score"] < 50 for sample in record["samples"])
    assert (page.locator("article").count(), page.locator("article.missed").count()) == (9, missed)
    assert in_view(page, ".shade")
    assert page.locator(".passage .fold").count() == 0  # nothing says where the answer is


def test_selection_shows_the_rank_of_the_right_candidate(opened, tmp_path, small):
    recipe, settings = small("selection")
    texts = [f"candidate {'word ' * n}{n}" for n in range(9)]
    rows = [  # the candidates are the same, so each rank is once the right one
        {"id": n, "question": "which", "candidates": texts, "labels": [k == n for k in range(9)]}
        for n in range(9)
    ]
    dev = write_lines(tmp_path / "dev.jsonl", rows)
    cell = train(tmp_path, settings, {"data.dev": dev}, recipe=recipe)
    assert cell["ensemble"]["dev"]["p_at_1"] == pytest.approx(100 / 9)
    page = opened(tmp_path, "#show=missed", width=390)
    ranks = page.locator("article tr:has(.reference) td:first-child").all_inner_texts()
    assert sorted(map(int, ranks)) == [*range(2, 10)]
    assert re.search(r"candidate, of 9\s+1\s+[\d.]+%", page.inner_text("article >> nth=0"))
    assert in_view(page, "article td")


def test_opinion_shows_the_options_and_names_the_matrix(opened, tmp_path, small):
    recipe, settings = small("opinion")
    train(tmp_path, settings, {"data.dev": SAMPLES / "opinion.dev.jsonl"}, recipe=recipe)
    page = opened(tmp_path, width=390)
    headers = page.locator("section:has(h2:text('Confusion')) th").all_inner_texts()
    assert headers[1:] == ["True", "False", "Unidentified"]
    assert in_view(page, ".panels td")
    card = page.locator("article.missed >> nth=0")
    identifier = re.search(r"id (\S+)", card.inner_text())[1]
    lines = read_lines(tmp_path / "main/predictions.dev.jsonl")
    (options,) = (line["options"] for line in lines if str(line["id"]) == identifier)
    shown = [float(text[:-1]) for text in card.locator("td:nth-child(2)").all_inner_texts()]
    expected = sorted((100 * share for share in options.values()), reverse=True)
    assert shown == pytest.approx(expected, abs=0.06)
    assert card.locator("tr:has(.reference) td").first.inner_text() in ("2", "3")

    rows = page.locator("section:has(h2:text('Confusion')) tr:has(td)").all()
    for right, row in zip(headers[1:], rows, strict=True):
        for answered, entry in zip(headers[1:], row.locator("td").all()[1:], strict=True):
            if count := int(entry.inner_text()):
                page.fill("input", "nothing-holds-this")
                entry.locator("a").click()
                expect(page.locator("article")).to_have_count(count)
                labels = page.locator("article .label").all_inner_texts()
                assert labels == [right, answered] * count


def test_extractive_marks_the_reference_in_a_long_context(opened, tmp_path, small):
    recipe, settings = small("extractive")
    row = {"question": "Who?", "context": f"😀 {FILLER} Ann Lee Jr {FILLER}", "answer": "Ann Lee"}
    rows = [row, row | {"question": "Whom?", "answer": "Ann Lea Jr"}]
    changes = {"data.dev": write_lines(tmp_path / "dev.jsonl", rows), "data.test": None}
    train(tmp_path, settings, changes, recipe=recipe)
    line, _ = read_lines(tmp_path / "main/predictions.dev.jsonl")
    page = opened(tmp_path, "#show=reference+not+in+the+passage")
    assert "".join(page.locator("article .reference").all_inner_texts()).strip() == "Ann Lee Jr"
    assert page.locator("article:has(.reference)").count() == 1
    page = opened(tmp_path, "#search=Who?")
    assert "".join(page.locator("article .reference").all_inner_texts()) == "Ann Lee"
    assert page.inner_text("article .answer") == line["answer"]


@real_data
@pytest.mark.slow
def test_every_missed_dureader_question_has_its_marks(opened, tmp_path, tiny):
    dev = {"data.dev": REAL / "dureader/search.dev.json", "data.test": None}
    train(tmp_path, tiny, dev, {"train.max_steps": 0, "data.passage_words": 100})
    page = opened(tmp_path, "#show=missed", width=390)
    missed = page.locator("article").count()
    assert missed > 80
    # Only a reference in the labeller's own words may have no span that is like it.
    quoted = page.locator("article", has_not_text="no matching span")
    assert quoted.filter(has=page.locator(".reference")).count() >= quoted.count() - 1
    assert page.locator("article:has(.answer)").count() >= missed - 1
    assert page.locator("article:has(.left-out)").count() > 5
    assert in_view(page, "article .reference, article .answer")
    assert page.evaluate("document.documentElement.scrollWidth") == 390

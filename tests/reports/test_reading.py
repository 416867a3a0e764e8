"""The report as people read it: in Chinese, on a phone, in the dark, or with a screen reader."""

import re

import pytest

from tests.support import read_lines, train, write_lines

QUESTIONS = {
    7: "怎么注销qq？",
    17: "ＱＱ密码忘了?",
    70: "Which ﬁle names Straße 7?",
    "a 7": "ｶﾞｽ ㎏ 😀 cafe\u0301",
}
# The least contrast of any text against what is painted behind it.
LEAST_CONTRAST = """() => {
    const channels = colour => colour.match(/[\\d.]+/g).map(Number);
    const behind = node => {
        const [r, g, b, a = 1] = channels(getComputedStyle(node).backgroundColor);
        if (a == 1) return [r, g, b];
        return behind(node.parentElement).map((under, n) => a * [r, g, b][n] + (1 - a) * under);
    };
    const linear = v => v < 10.31 ? v / 3294.6 : ((v / 255 + .055) / 1.055) ** 2.4;
    const light = ([r, g, b]) => .2126 * linear(r) + .7152 * linear(g) + .0722 * linear(b) + .05;
    const contrast = (node, part) => {
        const ratio = light(channels(getComputedStyle(node, part).color)) / light(behind(node));
        return Math.max(ratio, 1 / ratio);
    };
    const nodes = [...document.querySelectorAll("main :not(option)")];
    const placeholder = contrast(document.querySelector("input"), "::placeholder");
    return Math.min(placeholder, ...nodes.map(node => contrast(node)));
}"""


@pytest.fixture(scope="module")
def output(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("reading")
    spaced = "。".join("甲" * n + "\u3000\u3000 " for n in range(1, 30))
    rows = [
        {"id": key, "question": question, "documents": [spaced], "answers": [spaced]}
        for key, question in QUESTIONS.items()
    ]
    yes_or_no = {"question": "能游泳吗", "question_type": "YES_NO", "documents": ["湖里不能游泳。"]}
    rows.append(
        yes_or_no | {"id": 9, "answers": ["不能", "看天气"], "yesno_answers": ["No", "Depends"]}
    )
    changes = {"data.dev": write_lines(folder / "dev.jsonl", rows), "data.test": None}
    train(folder, tiny, changes, {"seeds": [1, 2]})
    return folder


@pytest.mark.parametrize(
    ("words", "ids", "matches"),
    [
        ("id 7", ["7"], ["id", "7"]),
        ("ＩＤ\u3000１７", ["17"], ["id", "17"]),
        ("id a 7", ["a 7"], None),
        ("id 70 which", ["70"], None),
        ("id 7 which", [], []),
        ("ｑｑ", ["17", "7"], ["qq", "ＱＱ"]),
        ("注销QQ?", ["7"], ["注销qq？"]),
        ("忘了？", ["17"], ["忘了?"]),
        ("FILE strasse", ["70"], ["Straße", "ﬁle"]),
        ("ガス kg café", ["a 7"], ["cafe\u0301", "㎏", "ｶﾞｽ"]),
        ("depends", ["9"], ["Depends"]),
    ],
)
def test_search_folds_width_and_case_and_knows_ids(opened, output, words, ids, matches):
    page = opened(output)
    page.fill("input", words)
    assert sorted(page.locator("article a").all_inner_texts()) == [f"id {one}" for one in ids]
    if matches is not None:
        assert set(page.locator(".match").all_inner_texts()) == set(matches)


def test_a_yes_or_no_card_shows_every_label(opened, output):
    page = opened(output)
    given = read_lines(output / "main/predictions.dev.jsonl")[-1]["yesno"]
    assert page.locator(".label").all_inner_texts() == [given, "No", "Depends"]
    assert page.locator(".label.wrong").count() == (given == "Yes")
    assert "reference Depends 看天气" in page.inner_text("article:has(.label)")


def test_spaces_at_a_lines_end_stay_in_the_card(opened, output):
    page = opened(output)
    for width in range(320, 420, 10):
        page.set_viewport_size({"width": width, "height": 800})
        beyond = page.eval_on_selector_all(
            ".passage .reference",
            """nodes => nodes.map(node => node.getBoundingClientRect().right
                - node.closest("p").getBoundingClientRect().right)""",
        )
        assert max(beyond) <= 0


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_stands_out_and_the_legend_holds_in_either_theme(opened, output, scheme):
    page = opened(output, "#search=甲", color_scheme=scheme)
    assert page.evaluate(LEAST_CONTRAST) >= 4.5
    assert not re.search("dark|light", page.inner_text("#answers"))


def test_charts_have_names(opened, output):
    page = opened(output)
    for title in ("Training loss", "The ensemble as members are added"):
        assert page.get_by_role("img", name=title).count() == 1
    assert page.locator("svg:not([aria-label])").count() == 0


@pytest.mark.parametrize(
    ("points", "xs", "ys"),
    [
        ([[2.2, 97.3], [15.2, 100], [100, 61.7]], "0 20 40 60 80 100", "60 70 80 90 100"),
        ([[1, 0.31], [2, 0.58]], "1 2", "0.3 0.4 0.5 0.6"),
        ([[13, 250.5], [1311, 3.3]], "0 500 1000 1500", "0 50 100 150 200 250 300"),
        ([[3, 100]], "3", "99.9 99.92 99.94 99.96 99.98 100"),
    ],
)
def test_ticks_are_round(opened, output, points, xs, ys):
    ticks = opened(output).evaluate(
        """points => {
            const [drawn] = chart("", [{ points }], "x", { leastRange: .1 });
            return [...drawn.querySelectorAll("text")].map(one => one.textContent).join(" ");
        }""",
        points,
    )
    assert ticks == f"{ys} {xs} x"

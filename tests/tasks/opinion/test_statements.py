from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrc_dist.formats.records import Record, json_records
from mrc_dist.tasks.opinion.formats import read_question
from mrc_dist.tasks.opinion.statements import NO_RULE, interpret
from tests.support import REAL, real_data


@pytest.mark.parametrize(
    ("question", "statement", "options"),
    [
        ("明天会下雪吗？", "明天会下雪", ["会", "不会", "无法确定"]),
        ("这里可不可以停车", "这里可以停车", ["可以", "不可以", "不确定"]),
        ("镇上有没有银行呢", "镇上有银行", ["有", "没有", "无法确认"]),
        ("周末能否退票", "周末能退票", ["是", "否", "无法确定"]),
        ("火车和汽车哪个更快", "火车比汽车快", ["火车", "汽车", "无法确定"]),
        ("坐船好还是坐车好", "坐船好", ["坐船", "坐车", "无法确定"]),
        ("不锈钢好还是陶瓷好", "不锈钢好", ["不锈钢", "陶瓷", "无法确定"]),
        ("雨天不能爬山吗", "雨天不能爬山", ["不能", "能", "无法确定"]),
        ("雨天不可以爬山吗", "雨天不可以爬山", ["不能", "能", "无法确定"]),
        ("不带伞能爬山吗", "不带伞能爬山", ["能", "不能", "无法确定"]),
        ("这消息是真的吗", "这消息是真的", ["真的", "假的", "无法确定"]),
        ("贵的一定好吗", "贵的一定好", ["一定", "不一定", "无法确定"]),
        ("冬天还是会开门吗", "冬天还是会开门", ["会", "不会", "无法确定"]),
        ("老人和孩子能走那个桥吗", "老人和孩子能走那个桥", ["能", "不能", "无法确定"]),
        ("客栈有无线网吗", "客栈有无线网", ["有", "没有", "无法确定"]),
        ("Is it open?", "Is it open", ["Yes", "No", "Depends"]),
        ("会下雪吗", "会下雪", ["会", "不会", None]),
        ("会下雪吗", "会下雪", [None, "不会", "无法确定"]),
    ],
)
def test_rules_in_every_order_of_the_options(question, statement, options):
    for order in permutations(filter(None, options)):
        assert interpret(question, order)[:2] == (statement, options)


@given(
    st.text("不是还和哪个吗甲乙"), st.lists(st.text("不是甲乙", min_size=1), min_size=1, max_size=5)
)
def test_any_question_gets_its_own_options(question, options):
    found = interpret(question, options)
    mapped = [option for option in found.options if option is not None]
    assert len(set(mapped) & set(options)) == len(mapped) == min(len(set(options)), 3)
    assert interpret(question, options[::-1]) == found


@pytest.mark.parametrize(
    "fields",
    [
        {"id": 1, "question": "行吗", "answer": "不行。", "yesno_answer": "No", "documents": []},
        {"ID": 1, "Question": "行吗", "passage": "不行。", "answer": " no "},
        {
            "query_id": 1,
            "query": "行吗",
            "passage": "不行。",
            "answer": "否",
            "alternatives": "否 |是",
        },
    ],
)
def test_the_three_forms(fields):
    question = read_question(Record("a", "line 1", fields))
    assert (question.id, question.passage) == (1, "不行。")
    assert question.statement.options.index(question.answer) == 1


@real_data
@pytest.mark.parametrize("split", ["train", "dev", "test"])
def test_rules_cover_the_real_questions(split):
    records = json_records(str(REAL / f"opinion/oqmrc.{split}.json"), "utf-8")
    rules = [read_question(record).statement.rule for record in records]
    assert rules.count(NO_RULE) <= 0.05 * len(rules)

"""Writes the synthetic samples in configs/samples. Every town and fact in them is made up.

python scripts/make_samples.py
"""

import json
from collections.abc import Callable
from pathlib import Path
from random import Random

FOLDER = Path(__file__).parents[1] / "configs" / "samples"

FIRSTS = "青白云松石金柳枫桃梅竹荷鹤龙凤月星雪清碧"
SECONDS = "溪岭湾桥塘浦峰谷川泉林河湖岩港"

Row = dict[str, object]
# A kind of fact: its question type, ways to ask, ways to state it, and its values.
Fact = tuple[str, list[str], list[str], list[str]]

FACTS: list[Fact] = [
    (
        "ENTITY",
        ["{town}有什么特产", "{town}的特产是什么", "去{town}买什么带回家"],
        ["{town}最有名的特产是{value}。", "到{town}的游客大多会带一些{value}回家。"],
        [
            "桂花糕",
            "竹编",
            "绿茶",
            "蜂蜜",
            "米酒",
            "腊肉",
            "丝绸",
            "陶器",
            "核桃",
            "杨梅",
            "豆腐干",
        ],
    ),
    (
        "ENTITY",
        ["{town}门票多少钱", "{town}景区的票价是多少"],
        ["{town}景区的门票是{value}。", "进入{town}景区，每位游客要付{value}。"],
        [f"{price}元" for price in range(20, 130, 5)],
    ),
    (
        "ENTITY",
        ["{town}什么时候去最好", "几月适合去{town}"],
        ["{town}最适合在{value}游览。", "每年{value}是{town}风景最美的时候。"],
        [f"{month}月" for month in "三四五六七八九十"],
    ),
    (
        "DESCRIPTION",
        ["怎么去{town}", "去{town}的交通路线"],
        ["去{town}可以{value}。", "前往{town}最方便的办法是{value}。"],
        [
            f"先坐{first}到县城，再换乘{second}"
            for first in ("火车", "高铁", "长途汽车")
            for second in ("公交车", "渡船", "出租车", "旅游专线")
        ],
    ),
    (
        "DESCRIPTION",
        ["{town}为什么出名", "{town}出名的原因"],
        ["{town}之所以出名，是因为{value}。", "由于{value}，{town}远近闻名。"],
        [
            f"{place}{feature}"
            for place in ("镇上", "河边", "山脚下")
            for feature in ("保存着大片古建筑", "有一处天然温泉", "每年举办灯会", "种满了樱花")
        ],
    ),
    (
        "YES_NO",
        ["{town}可以露营吗", "{town}能不能露营"],
        ["据介绍，{town}{value}。", "管理处表示，{town}{value}。"],
        ["允许游客露营", "全年都可以露营", "禁止露营", "不可以露营", "能否露营要看天气"],
    ),
]
OPINIONS = dict(zip(FACTS[-1][3], ["Yes", "Yes", "No", "No", "Depends"], strict=True))
ASIDES = [
    "周末的游客比平时多。",
    "出发前记得查看天气预报。",
    "<p>欢迎收藏本页！！！</p>",
    "镇上的客栈需要提前预订。",
    "以上内容仅供参考。",
]
ACTIVITIES = ["露营", "钓鱼", "烧烤", "骑车", "游泳", "放风筝"]
ASKINGS = [
    ("{town}可以{activity}吗", "可以", "不可以"),
    ("在{town}能不能{activity}", "能", "不能"),
    ("{town}是否允许{activity}？", "是", "否"),
]
ALLOWED = ["{town}允许游客{activity}。", "在{town}全年都可以{activity}。"]
FORBIDDEN = ["{town}禁止{activity}。", "管理处表示，{town}不可以{activity}。"]
ENGLISH_FACTS = [
    ("When was {town} founded?", "{town} was founded in {value}.", [*map(str, range(1700, 1900))]),
    (
        "What is {town} known for?",
        "The town is known for its {value}.",
        ["blue cheese", "wool", "glass", "apple cider", "clocks", "stone bridges", "honey"],
    ),
    (
        "When is the market in {town}?",
        "A market is held every {value}.",
        ["Monday", "Tuesday", "Friday", "Saturday", "Sunday"],
    ),
    (
        "How do visitors get to {town}?",
        "Most visitors arrive by {value}.",
        ["ferry", "train", "bus", "mountain railway", "bicycle"],
    ),
]


def town(rng: Random) -> str:
    return rng.choice(FIRSTS) + rng.choice(SECONDS) + "镇"


def sentence(rng: Random, name: str, fact: Fact, value: str | None = None) -> str:
    return rng.choice(fact[2]).format(town=name, value=value or rng.choice(fact[3]))


def document(rng: Random, name: str, stated: list[str], unstated: Fact) -> Row:
    """A page about a town that holds the `stated` sentences, and no `unstated` fact."""
    others = rng.sample([fact for fact in FACTS if fact is not unstated], 3 - len(stated))
    sentences = [*stated, *(sentence(rng, name, fact) for fact in others), rng.choice(ASIDES)]
    rng.shuffle(sentences)
    return {
        "title": f"{name}旅游攻略",
        "paragraphs": ["".join(sentences[:2]), "".join(sentences[2:])],
    }


def multidoc_question(rng: Random, number: int, labelled: bool) -> Row:
    """One page answers. Another gives the same kind of fact for a different town."""
    name, fact = town(rng), rng.choice(FACTS)
    other = next(other for other in iter(lambda: town(rng), None) if other != name)
    value = rng.choice(fact[3])
    documents = [
        document(rng, name, [sentence(rng, name, fact, value)], fact),
        document(rng, other, [sentence(rng, other, fact)], fact),
        document(rng, name, [], fact),
    ]
    question = {
        "question_id": number,
        "question_type": fact[0],
        "question": rng.choice(fact[1]).format(town=name),
        "documents": documents,
    }
    if labelled:
        for position, page in enumerate(documents):
            page["is_selected"] = position == 0
        question["answers"] = [value]
        if fact[0] == "YES_NO":
            question["yesno_answers"] = [OPINIONS[value]]
        if fact[0] == "ENTITY":
            question["entity_answers"] = [[value]]
    rng.shuffle(documents)
    return question


def opinion_question(rng: Random, number: int, labelled: bool) -> Row:
    """The passage affirms what is asked, denies it, or speaks of something else."""
    name, (activity, other) = town(rng), rng.sample(ACTIVITIES, 2)
    question, yes, no = rng.choice(ASKINGS)
    answer = rng.choice([yes, yes, no, no, "无法确定"])
    said = rng.choice(ALLOWED if answer == yes else FORBIDDEN).format(town=name, activity=activity)
    if answer == "无法确定":
        said = sentence(rng, name, rng.choice(FACTS[:-1]))
    sentences = [said, rng.choice(ASIDES), f"不少游客喜欢{other}。"]
    options = [yes, no, "无法确定"]
    rng.shuffle(sentences)
    rng.shuffle(options)
    row = {"id": number, "question": question.format(town=name, activity=activity)}
    row |= {"passage": "".join(sentences), "options": options}
    return row | label(labelled, answer=answer)


def extractive_question(rng: Random, number: int, labelled: bool) -> Row:
    """In English, for the small encoders. A paragraph gives four facts, and one is asked for."""
    name = rng.choice(["Ash", "Elm", "Fern", "Stone", "Wil", "Oak"])
    name += rng.choice(["ford", "ton", "by"])
    facts = [(asked, said, rng.choice(values)) for asked, said, values in ENGLISH_FACTS]
    rng.shuffle(facts)
    context = " ".join(said.format(town=name, value=value) for _, said, value in facts)
    asked, _, value = rng.choice(facts)
    row = {"id": number, "question": asked.format(town=name), "context": context}
    return row | label(labelled, answer=value)


def selection_question(rng: Random, number: int, labelled: bool) -> Row:
    """One sentence of each kind about a town. The kind that was asked for is right."""
    name, asked = town(rng), rng.choice(FACTS)
    facts = rng.sample(FACTS, len(FACTS))
    row = {"id": number, "question": rng.choice(asked[1]).format(town=name)}
    row["candidates"] = [sentence(rng, name, fact) for fact in facts]
    return row | label(labelled, labels=[int(fact is asked) for fact in facts])


def label(labelled: bool, **fields: object) -> Row:
    return fields if labelled else {}


def write_guide(folder: Path) -> None:
    """A spreadsheet, and the documents that answer it: a paragraph for each town."""
    rng, rows = Random("guide"), []
    (folder / "documents").mkdir(parents=True, exist_ok=True)
    names = rng.sample([first + second + "镇" for first in FIRSTS for second in SECONDS], 40)
    for part in range(4):
        paragraphs = []
        for name in names[part::4]:
            values = [rng.choice(fact[3]) for fact in FACTS[:5]]
            pairs = list(zip(FACTS, values, strict=False))
            rows += [(rng.choice(fact[1]).format(town=name), value) for fact, value in pairs]
            said = [sentence(rng, name, fact, value) for fact, value in pairs]
            paragraphs.append(f"## {name}\n\n" + "".join(rng.sample(said, len(said))))
        text = "\n\n".join(paragraphs) + "\n"
        (folder / "documents" / f"towns-{part + 1}.md").write_text(text, "utf-8")
    lines = [("问题", "答案"), *rng.sample(rows, len(rows))]
    (folder / "questions.csv").write_text("".join(",".join(row) + "\n" for row in lines), "utf-8")


def write(name: str, make: Callable[[Random, int, bool], Row], train: int) -> None:
    rng, number = Random(name), 0
    for split, size in {"train": train, "dev": 100, "test": 20}.items():
        rows = [make(rng, number + n, split != "test") for n in range(1, size + 1)]
        lines = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        (FOLDER / f"{name}.{split}.jsonl").write_text(lines, "utf-8")
        number += size


if __name__ == "__main__":
    write("multidoc", multidoc_question, train=400)
    write("extractive", extractive_question, train=200)
    write("selection", selection_question, train=200)
    write_guide(FOLDER / "guide")
    write("opinion", opinion_question, train=400)

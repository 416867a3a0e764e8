"""Folders, the documents themselves, and feedback."""

import csv
import time

import pytest
from reportlab.pdfbase import pdfdoc
from reportlab.pdfgen.canvas import Canvas

import mrc_dist
from mrc_dist.errors import UserError
from mrc_dist.formats.rows import read_rows
from mrc_dist.serving import guard
from mrc_dist.serving.feedback import FeedbackSheet
from scripts.pages import write_article
from tests.support import parts
from tests.support.servers import served

pytestmark = pytest.mark.usefixtures("reads_here")

TOKEN = {"Authorization": "Bearer sesame"}
RULE = "Room 40 is the hall. The fee is 40 euros."


@pytest.fixture
def documents(tmp_path):
    for year in ("2023", "2024", "2024-drafts"):
        (folder := tmp_path / "documents" / year / "policies").mkdir(parents=True)
        (folder / "training.md").write_text(f"# Market\n\nThe market of {year} is in the town.\n")
    (tmp_path / "documents/2023/old.doc").touch()
    (tmp_path / "documents/fees.md").write_text(f"# Fees\n\n{RULE}\n")
    return tmp_path / "documents"


def test_a_request_can_be_limited_to_folders(tiny_auto, documents):
    model = mrc_dist.load(tiny_auto)
    with served(mrc_dist.asgi_app(model, documents)) as client:
        for folder in ("2024", "2024/", str(documents / "2024"), "2024/policies/training.md"):
            found = client.post("/ask", json={"question": "market", "folders": [folder]}).json()
            assert found == model.ask("market", documents / "2024") and found["answers"]
        body = {"questions": ["market"], "folders": ["2023", "fees.md"], "top": 9}
        alone = model.predict(["market"], corpus=[documents / "2023", documents / "fees.md"], top=9)
        assert client.post("/predict", json=body).json() == alone
        for folders in (["202"], [""], ["2023/.."], ["2023", "/etc"], []):
            assert (
                client.post("/ask", json={"question": "a", "folders": folders}).status_code == 422
            )


def test_only_indexed_documents_are_served_and_only_with_the_token(trained, documents, monkeypatch):
    with served(mrc_dist.asgi_app(mrc_dist.load(trained), documents, token="sesame")) as client:
        found = client.post("/search", json={"question": "market fee"}, headers=TOKEN).json()
        links = {one["name"]: one["link"] for one in found}
        link, other = links["fees.md"], links["2023/policies/training.md"]
        assert client.get(link).content == (documents / "fees.md").read_bytes()
        bare, _, signed = link.partition("&")
        assert client.get(bare, headers=TOKEN).status_code == 200
        for forged in (
            bare,
            f"{other.partition('&')[0]}&{signed}",
            link.replace("document", "metrics"),
        ):
            assert client.get(forged).status_code == 401
        assert (
            client.get("/document", params={"id": documents / "fees.md"}, headers=TOKEN).status_code
            == 404
        )
        around = {"file": str(documents / "2023/old.doc"), "start": 0}
        assert client.post("/around", json=around, headers=TOKEN).status_code == 404
        assert client.post("/feedback", json={}, headers=TOKEN).status_code == 404
        (documents / "fees.md").unlink()
        (documents / "fees.md").symlink_to(__file__)
        assert client.get(link).status_code == 404
        monkeypatch.setattr(guard.time, "time", lambda now=time.time: now() + 3601)
        assert client.get(other).status_code == 401


def test_a_pdf_with_a_script_is_saved_and_not_shown(trained, tmp_path):
    write_article(tmp_path / "plain.pdf", "Owls", ["An owl hunts at night."])
    pdf = Canvas(str(tmp_path / "scripted.pdf"))
    pdf.drawString(99, 700, "An owl sleeps by day.")
    action = {"S": pdfdoc.PDFName("JavaScript"), "JS": pdfdoc.PDFString("app.alert(1)")}
    pdf.setCatalogEntry("OpenAction", pdfdoc.PDFDictionary(action))
    pdf.save()
    with served(mrc_dist.asgi_app(mrc_dist.load(trained), tmp_path)) as client:
        found = client.post("/search", json={"question": "owl"}).json()
        kinds = {one["name"]: client.get(one["link"]).headers["content-type"] for one in found}
    assert kinds == {"plain.pdf": "application/pdf", "scripted.pdf": "application/octet-stream"}


def test_feedback_is_a_sheet_that_trains_where_the_search_misses(
    trained, documents, tmp_path, encoder
):
    sheet, fees = documents / "feedback.csv", str(documents / "fees.md")
    marked = {"answer": "40", "file": fees, "start": len("# Fees\n\n") + RULE.rindex("40")}
    with served(mrc_dist.asgi_app(mrc_dist.load(trained), documents, feedback=sheet)) as client:
        assert client.post("/feedback", json={"question": "The fee?", "answer": None}).is_success
        for question in ("=What of the market?", "The fee?"):
            assert client.post("/feedback", json={"question": question, **marked}).is_success
        assert client.post("/feedback", json={"question": "Who\nwon?", "answer": None}).is_success
        for wrong in ({"answer": "41"}, {"answer": " "}, {"file": __file__}, {"start": None}):
            assert client.post(
                "/feedback", json={"question": "A", **marked, **wrong}
            ).is_client_error
    rows = [row[:4] for row in csv.reader(sheet.read_text("utf-8-sig").splitlines())][2:]
    assert rows[0] == ["'=What of the market?", '["40"]', '["The fee is 40 euros."]', '["fees.md"]']
    assert rows[2:] == [["Who won?", "[]", "[]", "[]"]]

    read = [
        (one.body["question"], one.body["answers"]) for one in read_rows(str(sheet), "utf-8", {})
    ]
    assert read == [("The fee?", '["40"]'), ("=What of the market?", '["40"]'), ("Who won?", "[]")]
    assert "feedback" in mrc_dist.load(trained).ask("fee", documents)["unread"][str(sheet)]

    data = {"data.train": str(sheet), "data.dev": str(sheet), "data.corpus": str(documents)}
    data |= {"model.encoder": encoder, "data.holdout": 0.2}
    reader, _, examples, _ = parts(tmp_path / "answers", "answers", data, {"model.own_head": False})
    ids = reader.collator.inputs.tokenizer.encode(f"Fees\n\n{RULE}")[0].tolist()
    before = len(reader.collator.inputs.tokenizer.encode(f"Fees\n\n{RULE[: RULE.rindex('40')]}")[0])
    assert [(one["ids"].tolist(), one["span"][0]) for one in examples if one["span"]] == [
        (ids, before)
    ] * 2
    for recipe in ("search", "rerank"):
        *_, examples, _ = parts(tmp_path / recipe, recipe, data)
        assert examples and all(RULE in one["right"] for one in examples)


def test_feedback_is_added_to_no_other_file(tmp_path):
    (mine := tmp_path / "mine.csv").write_text("name,price\n")
    with pytest.raises(UserError, match="Name a new file"):
        FeedbackSheet(mine, [tmp_path])
    assert mine.read_text() == "name,price\n"
    mine.write_text("question,answers,evidence,files,time\n门票,[],[],[],", "gbk")
    with pytest.raises(UserError, match="not in UTF-8"):
        FeedbackSheet(mine, [tmp_path])
    mine.write_text("question,answers,evidence,files,time\nWhy?,[],[],[],")  # as Excel saved it
    FeedbackSheet(mine, [tmp_path]).add("门票")
    assert [row[0] for row in csv.reader(mine.read_text("utf-8").splitlines())][1:] == [
        "Why?",
        "门票",
    ]

import pytest

from mrc_dist.documents import html
from tests.support.documents import document


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        (
            "<p>A <b>bo</b>ld\n  R&amp;D<!-- no --> team<p>Next<br>line",
            "A bold R&D team\n\nNext\nline",
        ),
        ("<title>no</title><style>no</style><script>'<p>no'</script>yes<p hidden>no", "yes"),
        ("<nav>no</nav><div class='top navbar'>no</div>yes<footer>© no</footer>", "yes"),
        ("<header><h1>Yes<a href='#y'>¶</a></h1></header><article><footer>too", "Yes\n\ntoo"),
        ("<table><tr><th>a<th><p>b<p>c<tr><td><td>4</table>end", "a | b c\nb c: 4\n\nend"),
        ("<table><tr><td><h2>a</h2>b<td>c</table>", "a\n\nb\n\nc"),
        ("<ol start=3><li><p>a<ul><li>b</ul><li>c</ol>d", "3. a\n- b\n4. c\n\nd"),
        ("<p>图书\n  馆有10<sup>6</sup>本", "图书馆有10^6本"),
        ("<pre>a\n  b</pre></body></html><p>after", "a\n  b\n\nafter"),
        ("<?xml version='1.0'?><html><script src='a'/><p>yes</p></html>", "yes"),
        (
            "<div><header><h2>Gold</h2></header>Roofs<footer>9 euros</footer></div>",
            "Gold\n\nRoofs\n\n9 euros",
        ),
        ("<button aria-controls=a>Dogs</button><p id=a hidden>On a lead", "Dogs\n\nOn a lead"),
        ("<h3>Dogs?</h3><div style='display: none'>Yes</div>", "Dogs?\n\nYes"),
        ("<details><summary>Dogs</summary>Yes</details>", "Dogs\nYes"),
        ("<style>.old{display:none}</style>Pay <b class=old>1</b><s>2</s><del>3</del>4", "Pay 4"),
        (
            "<header>Invoice 7</header><p class=banner>Closed</p><footer><a>no</a>",
            "Invoice 7\n\nClosed",
        ),
        (
            "<h3>Dogs? <i>+</i></h3><p hidden class=a>Yes.<p hidden class=a>All.",
            "Dogs? +\n\nYes.\n\nAll.",
        ),
        (
            "<style>.a,.b{display:none}.a.on{display:block}</style><p class=a>yes<p class='a b'>no",
            "yes",
        ),
        ("<style>.was i{text-decoration:line-through}</style><p class=was><i>9</i>8", "8"),
        ("<span>12</span><span>30</span> <b>1</b>00", "12 30 100"),
        ("<svg aria-label=a><g><g/></g></svg>yes<del>no</del>", "yes"),
        (
            "<table><tr><th>Boat<th>Was<th>Now<th>Roof<tr><td><h3>Gull</h3>"
            "<td style='text-decoration:line-through'>9<td>8<td><img alt=Yes>",
            "Boat | Was | Now | Roof\nBoat: Gull | Now: 8 | Roof: Yes",
        ),
        ("<pre>port 22<br>4 users</pre>", "port 22\n4 users"),
        ("2<sup>3</sup>/<sub>4</sub> cups of 10<sup>-3</sup>", "2 3/4 cups of 10^-3"),
        ("<ol type=I><li>a<li value=9>b<li>c</ol>", "I. a\nIX. b\nX. c"),
        ("<input type=checkbox checked>Tea <input type=checkbox>Milk", "☒ Tea ☐ Milk"),
        (
            "<table><tr><th>Boat<th>Fare<th>Seats<tr><td>Gull<td rowspan=2>5<td>9<tr><td>Tern<td>6",
            "Boat | Fare | Seats\nBoat: Gull | Fare: 5 | Seats: 9\nBoat: Tern | Fare: 5 | Seats: 6",
        ),
    ],
)
def test_what_a_page_shows_is_read(markup, text):
    assert document("a.html", markup).text == text


@pytest.mark.parametrize(
    ("head", "text", "written", "given"),
    [
        ("<meta charset=gb2312>", "喆的书", "gbk", "utf-8"),
        ("<META content='text/html; charset=ISO-8859-1'>", "“café”", "cp1252", "utf-8"),
        ("<meta charset=gbk>", "图书馆", "utf-8", "utf-8"),
        ("<meta charset=hex>", "圖書館", "big5", "big5"),
        ("", "图书馆", "utf-16", "utf-8"),
    ],
)
def test_a_pages_encoding(head, text, written, given):
    assert html.read(f"{head}<p>{text}".encode(written), given).text == text

import json

import pytest

from askonce import InvalidInputError
from askonce.evaluation.pairs import read_pairs
from askonce.files.records import Unread
from askonce.files.rows import read_rows

COLUMNS = {"prompt": ["user question"], "response": [], "tag": []}


def rows(project, content, name="rows.csv"):
    (project / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(row.line, row.values) for row in read_rows(name, COLUMNS, optional=["tag"])]


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("a.csv", 'prompt,response\n"é, b",c', 2),
        ("a.csv", "\ufeffsep=;\r\n[Draft] log, May\r\n;;\r\n Response ;id;User_Question\r\n;;\r\nc;1;é, b\r\n\r\n", 6),
        ("a.tsv", "PROMPT\tresponse\ré, b\tc\t\r", 2),
        ("a.csv", 'prompt, response\n"é, b", "c"\nprompt, response\n', 2),
        ("a.jsonl", '\ufeff\r\n{"Prompt": "é, b", "response": "c", "id": 1}\r\n', 2),
        ("a.txt", '[\n\n {"prompt": "é, b",\n "response": "c"}\n]\n', 3),
    ],
)
def test_files_as_people_save_them_read_alike(project, name, content, line):
    assert rows(project, content, name) == [(line, {"prompt": "é, b", "response": "c"})]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Où est né Guignol?"),
        ("cp1252", "It’s £5 – or “free”"),
        ("cp1252", "Wie ändere ich die Größe?"),
        ("cp1251", "Как сменить пароль?"),
        ("cp932", "パスワードを変更するには?"),
        *((name, "é 😀") for name in ("utf-8", "utf-16", "utf-16-be", "utf-32")),
    ],
)
@pytest.mark.parametrize("name", ["a.txt", "a.jsonl"])
def test_text_is_read_in_the_encoding_that_it_was_saved_in(project, name, encoding, text):
    row = {"prompt": text, "response": "r"}
    content = f"prompt\tresponse\r\n{text}\tr\r\n" if name == "a.txt" else json.dumps(row, ensure_ascii=False)
    assert [values for _, values in rows(project, content.encode(encoding), name)] == [row]


def test_an_accent_far_into_a_file(project, monkeypatch):
    content = "prompt,response\n" + f"{'Is it open? ' * 100},Yes\n" * 300 + "Is there a café?,Yes\n"
    assert rows(project, content.encode("cp1252"))[-1][1]["prompt"] == "Is there a café?"
    monkeypatch.setattr("askonce.files.text.SAMPLE_BYTES", 1000)
    assert rows(project, content)[-1][1]["prompt"] == "Is there a café?"
    for unreadable in (content.encode("cp1252"), b"%PDF-1.4\n"):
        with pytest.raises(InvalidInputError, match=r"rows\.csv: .*save it as UTF-8"):
            rows(project, unreadable)


def test_quotes_on_two_whole_tsv_rows_do_not_join_them(project):
    found = rows(project, 'prompt\tresponse\nSize?\t"12 inch\n\nNext?\tA nail of 5"\n', "a.tsv")
    assert [values["response"] for _, values in found] == ['"12 inch', 'A nail of 5"']


def test_a_quote_in_a_tsv_cell_is_text_unless_it_encloses_the_cell(project):
    typed = [('"Best" plan?', '"Pro", we say'), ('"Open', "a"), ("Size?", 'It is 5"'), ("b", '"Last')]
    content = 'prompt\tresponse\n"x\ty"\t"say ""q""\nnow"\n' + "".join(f"{a}\t{b}\n" for a, b in typed)
    expected = zip((2, 4, 5, 6, 7), [("x\ty", 'say "q"\nnow'), *typed], strict=True)
    assert [(line, tuple(values.values())) for line, values in rows(project, content, "a.tsv")] == list(expected)


def test_headings_and_notes_among_the_rows_are_named_and_left_out(project):
    (project / "p.csv").write_text(",a,b,same\n,Billing\n,x,y,1\nChecked in May,,,\n")
    assert read_pairs("p.csv", unread := Unread()) == [("x", "y", True)]
    assert list(unread.rows) == ["p.csv, line 2", "p.csv, line 4"]


def test_long_and_multi_line_cells_are_kept_and_lines_still_counted(project):
    long = " x" * 200_000 + "\r\ny"
    assert rows(project, f'prompt,response,tag\n"{long}",r,t\n p ,"say ""q"""\n') == [
        (2, {"prompt": long, "response": "r", "tag": "t"}),
        (4, {"prompt": " p ", "response": 'say "q"'}),
    ]


def test_an_array_longer_than_the_buffer(project):
    records = [{"prompt": "p" * (n * 997 % 90_000 + 1), "response": {"n": [n, {}]}} for n in range(100)]
    content = "[" + ",\n".join(map(json.dumps, records)) + "]"
    assert rows(project, content, "a.json") == list(enumerate(records, 1))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", b"PK\x03\x04", "line 1: this is a workbook"),
        ("a.csv", "Title\nprompt,reply\n", "line 2: .* none names response"),
        ("a.csv", "prompt,Prompt,response\n", "line 1: 'prompt' is there twice"),
        ("a.csv", "prompt,response\na,b,c\n", "line 2: there are 3 cells under 2"),
        ("a.csv", 'prompt,response\na,"b\nc,d\n', "line 2: a quote is not closed"),
        ("a.jsonl", '\n{"prompt": \n', "line 2: this is not valid JSON"),
        ("a.jsonl", '{"prompt": "a"}', "line 1: the object has no response"),
        ("a.json", '[{"prompt": "a", "response": "b"}\n', "line 2: .*not closed"),
        ("a.json", "[]\n[]", "line 2: there is more after the array"),
        ("a.json", "[1]", "line 1: each record must be a JSON object"),
        pytest.param("a.json", "[" * 200_000, "line 1: the JSON is nested too deep", id="deep"),
    ],
)
def test_a_fault_names_file_line_and_cause(project, name, content, message):
    with pytest.raises(InvalidInputError, match=f"{name}, {message}"):
        rows(project, content, name)


def test_labels_as_people_write_them(project):
    labels = ["TRUE", " yes", "1", "Same", "Similar", "False", "not-similar", "0", "different", "not same"]
    (project / "p.csv").write_text("a,b,same\n" + "".join(f"x,y,{label}\n" for label in labels))
    assert [pair.same for pair in read_pairs("p.csv")] == [True] * 5 + [False] * 5


@pytest.mark.parametrize("label", ["maybe", "", None, 2, 0.5, -1, "somewhat similar", [True]])
def test_an_unclear_label_is_refused(project, label):
    (project / "p.jsonl").write_text("\n" + json.dumps({"a": "x", "b": "y", "same": label}))
    with pytest.raises(InvalidInputError, match="line 2: same is"):
        read_pairs("p.jsonl")

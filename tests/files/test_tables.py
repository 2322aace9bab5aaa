"""Tables as loggers, databases and servers write them."""

import pytest
from readers import ANYTHING, KEYED, NUMBERS, SERIES, BadLine, make_schema, numbered, read, refusal, said

T1, T2 = "2024-03-04T10:00:00Z", "2024-03-04T11:00:00Z"
GAUGE = make_schema(time_field="at", types={"n": "number"})
BODY = f"{T1},1\n{T2},2\n"


@pytest.mark.parametrize(
    ("data", "note"),
    [
        ("#group,false\n#datatype,dateTime,long\nat,n\n" + BODY, "above line 3"),
        ('"Logger","Hill 3","v2.1","9","a "wide" title"\n"AT","N"\n' + BODY, "above line 2"),
        ("Serial,77\nAt,2024-03-04\nEvery,60\n\nat,n\n" + BODY, "above line 5"),
        ("# a remark, one of many\n" * 700 + "at,n\n" + BODY, "above line 701"),
        ("# at,n\n" + BODY, ""),
        ("#Version: 1\n#Fields: at n\n" + BODY.replace(",", " "), "above line 2"),
        ("#Fields: at n\n" + BODY.replace(",", "\t"), ""),
        ("#fields\tat\tn\n#types\ttime\tcount\n" + BODY.replace(",", "\t") + "#close\n", "2: a comment"),
        ("at,n\nISO 8601,m3/s\n,Avg\n" + BODY, "3: a row of units"),
        ("at,n\nUTC+1,°C\n" + BODY, "2: a row of units"),
        (f'at,n\n{T1},1\n\ufeff"At",n\n{T2},2\n', "3: a repeated header"),
        (f"at,n\n{T1},1\nn,at\n2,{T2}\n", "3: a further header"),
        ("\x1b[1mat\x1b[0m,n\n" + f"\x1b[32m{T1}\x1b[0m,\x1b[31m1\x1b[0m\n{T2},2\n", ""),
    ],
    ids=range(13),
)
def test_the_header_is_found_and_what_is_skipped_is_said(data, note):
    assert [(row["at"][:19], row["n"]) for row in read(data, GAUGE)] == [(T1[:19], 1), (T2[:19], 2)]
    assert note in said(data, GAUGE) if note else not said(data, GAUGE)


def test_rows_take_the_names_of_the_header_above_them():
    data = f"at,user\n{T1},1\n\nat,15,30\n{T2},2,3\n"
    assert read(data, SERIES) == [{"at": T1, "user": "1"}, {"at": T2, "15": "2", "30": "3"}]
    assert read("x,y\n1,2\nx,y\n3,4\n", ANYTHING) == [{"x": "1", "y": "2"}, {"x": "3", "y": "4"}]


def test_a_line_that_may_be_a_header_or_a_row_is_not_guessed_at():
    data = "id,colour\na,red\nid,size\nb,large\n"
    assert "line 3, may be a second header" in refusal(data, KEYED)
    assert read(data.partition("\n")[2], KEYED, columns="id,word")[1] == {"id": "id", "word": "size"}


@pytest.mark.parametrize("key", ["/", "#1", "-", "(a)"])
def test_a_row_with_an_odd_key_is_a_row(key):
    assert read(f"id,kind\n{key},disk\n", KEYED) == [{"id": key, "kind": "disk"}]


@pytest.mark.parametrize(
    "data",
    [
        " id  | n  \n-----+----\n a b |  1\n c   | 22\n(2 rows)\n",
        "+-----+----+\n| id  | n  |\n+-----+----+\n| a b |  1 |\n| c   | 22 |\n+-----+----+\n2 rows in set (0 sec)\n",
        "| id | n |\n|:---|--:|\n| a b | 1 |\n| c | 22 |\n",
        "┌─────┬────┐\n│ id  │ n  │\n├─────┼────┤\n│ a b │ 1  │\n│ c   │ 22 │\n└─────┴────┘\n",
        "id   n \n---  --\na b  1 \nc    22\n",
        "ID    N\na b   1\nc     22\n",
        "id ,n \n---,--\na b, 1\nc  ,22\n\n(2 rows affected)\n",
    ],
    ids=range(7),
)
def test_an_aligned_table_loses_its_padding_and_its_rules(data):
    assert read(data, NUMBERS) == [{"id": "a b", "n": 1}, {"id": "c", "n": 22}]


@pytest.mark.parametrize("before", [0, 24_999, 60_000])
def test_between_tabs_a_stray_quote_is_text(before):
    cells = ['"not closed', "plain", 'it is 12"', '"so" she said']
    rows = read("id\tm\n" + "a\tb\n" * before + "".join(f"k\t{cell}\n" for cell in cells), KEYED)
    assert [row["m"] for row in rows[before:]] == cells


@pytest.mark.parametrize("mark", ",\t")
def test_a_quoted_cell_may_span_lines_and_blocks(mark):
    cells = [f"{n}\n" + "x" * (n % 50) + f'{mark}"{mark}\nend' for n in range(9000)]
    data = f"id{mark}m\n" + "".join(f'k{mark}"' + cell.replace('"', '""') + '"\n' for cell in cells)
    assert numbered(data, KEYED) == [(2 + 3 * n, {"id": "k", "m": cell}) for n, cell in enumerate(cells)]


@pytest.mark.parametrize("schema", [ANYTHING, KEYED, SERIES])
@pytest.mark.parametrize(
    "data",
    [
        '# HELP jobs Jobs, by id.\n# TYPE jobs counter\njobs{queue="a",ok="1"} 17\njobs{queue="b",ok="1"} 3\n',
        "# HELP age at boot\n# TYPE age gauge\nage 17\nup 1\n",
        "up 1\nload 0.5\n",
        "at=1709546400 id=7 msg=ok\nat=1709546401 id=8 msg=ok\n",
        "Mar  4 10:00:00 box cron[7]: done, at last\nMar  4 10:00:01 box cron[7]: idle, id 3\n",
        "2024-03-04 10:00,web,up\n2024-03-04 10:01,web,up\n",
    ],
    ids=range(6),
)
def test_text_with_no_header_is_told_so(data, schema):
    assert all(words in refusal(data, schema) for words in ("no header", "--columns"))


@pytest.mark.parametrize("mark", ",\t ")
def test_columns_names_the_cells_of_a_table_with_no_header(mark):
    assert read(BODY.replace(",", mark), GAUGE, columns="at,N") == [{"at": T1, "n": 1}, {"at": T2, "n": 2}]
    assert "as many cells as --columns" in refusal(BODY.replace(",", mark), GAUGE, columns="at,n,more")


@pytest.mark.parametrize("mark", ["NaN", "-nan", "NULL", "\\N", "n/a", "#N/A", "-", "unavailable", "<nil>", "?"])
def test_a_mark_for_a_missing_value_is_null_in_a_typed_field_alone(mark):
    data = f"id,n,word\na,{mark},{mark}\n"
    assert read(data, NUMBERS) == [{"id": "a", "n": None, "word": mark}]
    assert "was read as null" in said(data, NUMBERS)


@pytest.mark.parametrize("layout", ["{}\n{}\n", "[{},\n{}]"])
def test_json_may_have_nan_and_numbers_in_quotes(layout):
    data = layout.format('{"id": "a", "n": NaN}', '{"id": "7", "n": "2.5"}')
    assert read(data, NUMBERS) == [{"id": "a", "n": None}, {"id": "7", "n": 2.5}]
    assert "1: NaN was read as null" in said(data, NUMBERS)


def test_a_field_may_be_a_nested_one():
    data = '{"tags": {"host": "a"}, "fields": {"load": "1.5"}}'
    flat, types = {"tags.host": "a", "fields.load": 1.5}, {"fields.load": "number"}
    assert read(data, make_schema("tags.host", types=types, closed=True)) == [flat]
    assert read(data, make_schema("tags.host", types=types))[0].items() > flat.items()


@pytest.mark.parametrize("zeros", [4, 700, 2_000_000])
@pytest.mark.parametrize(("top", "line"), [("id\n", "{}\n"), ("\n", '{{"id": "{}"}}\n')])
def test_a_power_cut_costs_one_line(top, line, zeros):
    whole = line.format("Zürich é").encode()
    cut = whole[: whole.index("é".encode()) + 1]
    first, bad, last = read(top.encode() + whole + cut + b"\0" * zeros + whole + whole, KEYED)
    assert (first, bad.line, last) == ({"id": "Zürich é"}, 3, first)
    assert "NUL" in bad.message


def test_colour_codes_in_a_message_are_kept():
    red = "\x1b[31mfailed\x1b[0m"
    assert read(f"id\n{red}\n", KEYED) == read(f'{{"id": "{red}"}}\n', KEYED) == [{"id": red}]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "°C"),
        ("cp1252", "µg/m³ £5"),
        ("cp1252", "São Paulo, Besançon"),
        ("cp1250", "Čerpadlo běží příliš dlouho"),
        ("cp1251", "Ошибка соединения"),
        ("cp932", "温度センサー"),
        ("cp949", "서버 연결 오류"),
    ],
)
def test_a_code_page_is_told_from_a_few_words_among_many_figures(encoding, text):
    data = "id;n\n" + "".join(f"{text};{n * 37}\n" for n in range(300))
    assert read(data.encode(encoding), KEYED)[0]["id"] == text


def test_one_stray_byte_spoils_one_line():
    *good, bad = read("id\ncafé\nZürich\n".encode() + b"caf\xe9\n", KEYED)
    assert good == [{"id": "café"}, {"id": "Zürich"}]
    assert isinstance(bad, BadLine)


BOX = "┌─────────┬─────────┐\n│ {:7} │ {:7} │\n│ varchar │ varchar │\n├─────────┼─────────┤\n{}└─────────┴─────────┘\n"
BOXED = BOX.format("id", "note", "│ a       │ x       │\n")


def test_the_types_in_the_heading_of_a_box_are_no_row():
    assert read(BOXED * 2, KEYED) == [{"id": "a", "note": "x"}] * 2
    assert "3: a row of units" in said(BOXED, KEYED)


@pytest.mark.parametrize(
    "data",
    [
        "id,size\na,1\n\nsensor,level\ns,4\n",
        f"id,at\na,{T1}\n\nSensors\nname,seen\ns,{T2}\n",
        " id | note\n----+-----\n a  | x\n(1 row)\n\n k | l\n---+---\n b | y\n(1 row)\n",
        BOXED + BOX.format("sensor", "place", "│ s       │ roof    │\n"),
    ],
    ids=range(4),
)
def test_a_second_table_that_lacks_the_key_is_not_stored_under_the_first_header(data):
    assert "may be a second header" in refusal(data, KEYED)


def test_a_blank_line_before_a_row_with_no_values_starts_no_table():
    data = "id,n\na,1\n\nb,NULL\nc,2\n\nd,\ne,3\n\nf,4\n"
    assert [row["n"] for row in read(data, NUMBERS)] == [1, None, 2, None, 3, 4]


@pytest.mark.parametrize(
    "data",
    [
        " id | note\n----+------\n a  | one +\n    | two\n(1 row)\n",
        " note | id\n------+----\n one +| a\n two  |\n(1 row)\n",
        " id  │ note\n─────┼─────\n one↵│ x\n two │\n(1 row)\n",
        "+----+------+\n| id | note |\n+----+------+\n| a  | one  |\n|    | two  |\n+----+------+\n",
        BOX.format("id", "note", "│ a       │ x       │\n│    ·    │    ·    │\n│ z       │ y       │\n"),
    ],
    ids=range(5),
)
def test_a_drawn_table_whose_lines_are_not_whole_rows_is_refused(data):
    assert all(words in refusal(data, KEYED) for words in ("no whole row", "CSV"))


def test_of_several_ruled_tables_none_is_taken_for_a_title():
    data = "".join(f"name: cpu\nid  n\n--  -\n{key}   1\n\n" for key in "ab")
    assert [row["id"] for row in read(data, NUMBERS) if not isinstance(row, BadLine)] == ["a", "b"]


def test_nan_inside_json_text_is_text():
    assert read('{"id": "a \\" NaN", "n": NaN}\n', NUMBERS) == [{"id": 'a " NaN', "n": None}]

import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modeling_rscap.data import limits
from modeling_rscap.errors import InputError
from tests.data.helpers import contents, load, write, write_images

A1, A2, B1 = "a river, wide", "une forêt près d'un lac", "two planes"
EXPECTED = {"train": {"a.png": [A1, A2]}, "validation": {"b.png": [B1]}}
CLEAN = f'file_name,caption,split\na.png,"{A1}",train\na.png,{A2},train\nb.png,{B1},val\n'
RECORDS = [
    {"file_name": "a.png", "captions": [A1, A2], "split": "train"},
    {"file_name": "b.png", "captions": B1, "split": "validation"},
]
KARPATHY = [
    {"filename": "a.png", "split": "restval", "sentences": [{"raw": A1, "tokens": ["x"]}, {"raw": A2}]},
    {"filename": "b.png", "split": "val", "sentences": [{"tokens": B1.split()}]},
]
COCO = {
    "images": [{"id": 7, "file_name": "a.png", "split": "train"}, {"id": 3, "file_name": "b.png", "split": "val"}],
    "annotations": [{"image_id": 3, "caption": B1}, {"image_id": 7, "caption": A1}, {"image_id": "7", "caption": A2}],
}
SAME = {
    "clean.csv": CLEAN,
    "bom_and_crlf.CSV": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old_mac.csv": CLEAN.replace("\n", "\r"),
    "semicolons.csv": f"sep=;\nImage;Text;Set\na.png;{A1};Train\na.png;{A2};\n;;\nb.png;{B1};VALID\n",
    "tabs.tsv": f"File Name\tCaption\tSplit\na.png\t{A1}\ttrain\na.png\t{A2}\ttrain\nb.png\t{B1}\tval",
    "title.csv": "Survey captions,,\nName,Autumn,\n\n" + CLEAN,
    "spaces.csv": f'split , file_name , caption\ntrain, a.png, "{A1}"  \ntrain,a.png , {A2}\n  \nval,b.png,{B1}\n',
    "trailing_separator.csv": CLEAN.replace("train\n", "train,\n").replace("val\n", "val,\n"),
    "joined_files.csv": CLEAN.replace("b.png", "file_name,caption,split\nb.png"),
    "index.csv": f',image,caption,split\n0,a.png,"{A1}",train\n1,a.png,{A2},train\n2,b.png,{B1},val\n',
    "wide.csv": f'id,image,split,caption_1,caption_2\n1,a.png,train,"{A1}",{A2}\n2,b.png,val,{B1}\n',
    "wide_same_name.csv": f'image,split,caption,caption\na.png,train,"{A1}",{A2}\nb.png,val,{B1},\n',
    "wide_from_r.csv": f'"","image","split","text1","text2"\n1,a.png,train,"{A1}",{A2}\n2,b.png,val,{B1},NA\n',
    "python_list.csv": f"image;captions;split\na.png;{[A1, A2]};train\nb.png;{[B1]};val\n",
    "numpy_list.csv": f"image;captions;split\na.png;[{A1!r} {A2!r}];train\nb.png;{json.dumps([B1])};val\n",
    "letter_case.csv": CLEAN.replace("a.png", "A.PNG", 1),
    "no_extension.csv": CLEAN.replace(".png", ""),
    "windows.csv": CLEAN.replace("a.png", r"C:\Users\me\tiles\a.png").replace("b.png", r".\b.png"),
    "decomposed.csv": CLEAN.replace("ê", "e\u0302"),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "array.jsonl": RECORDS,
    "wrapped.json": {"version": 1, "data": RECORDS},
    "by_split.json": {"train": [{"image": "a.png", "raw": A1, "raw_1": A2}], "val": [{"image": "b.png", "raw": B1}]},
    "karpathy.json": {"images": KARPATHY},
    "coco.json": COCO,
}
REFUSED = {
    "empty.csv": ("", "is empty"),
    "header_only.csv": ("image,caption\n", "no images"),
    "no_header.csv": ("a.png,a river\n", "no image column.*'a.png'.*header"),
    "no_captions.csv": ("image,notes\na.png,x\n", "no caption column.*--caption_column"),
    "latin.csv": (CLEAN.encode("cp1252"), "line 3.*not UTF-8"),
    "utf16.csv": (CLEAN.encode("utf-16"), "not UTF-8"),
    "utf16_unmarked.csv": ("image,caption".encode("utf-16-le"), "NUL"),
    "bare_comma.csv": ("image,caption\na.png,a river, wide\n", "line 2 has more cells.*double quotes"),
    "bare_comma_shifts.csv": ("image,caption,notes\nb.png,a road,\na.png,a river, wide,\n", "line 3 has more cells"),
    "bare_comma_unnamed.csv": ("image,caption,,split\na.png,a river, wide,train\n", "line 2 has more cells"),
    "open_quote.csv": ('image,caption\na.png,"a river\nb.png,a road\n', "line 2.*quote"),
    "merged_cells.csv": ("image,caption\na.png,a river\n,a road\n", "line 3 has a caption but no 'image'"),
    "broken_list.csv": ("image;captions\na.png;['a river', 'a ro\n", "line 2: cannot read the list"),
    "formula.csv": ("image,caption\na.png,#NAME?\n", "line 2.*spreadsheet's error"),
    "control.csv": ("image,caption\na.png,a \x1b[1mriver\n", "line 2.*control code"),
    "unknown_split.csv": (CLEAN.replace("val", "fold2"), "'fold2'.*--split_names"),
    "half_split.csv": (CLEAN.replace(",val", ","), "'b.png' has no split"),
    "broken.jsonl": ('{"image": "a.png", "text": "x"}\n{"image": "b.png",}\n', "line 2: not valid JSON"),
    "number.jsonl": ('{"image": "a.png", "text": 3}', "must be text"),
    "word_lists.jsonl": ('{"image": "a.png", "text": [["a", "river"]]}', "must be text"),
    "surrogate.jsonl": ('{"image": "a.png", "text": "\\ud800"}', "control code"),
    "repeated_key.json": ('{"a.png": "a river", "a.png": "a road"}', "'a.png' is there twice"),
    "strings.json": (["a.png"], "entry 1: expected"),
    "nothing.json": ({}, "no images"),
    "deep.json": ("[" * 100_000, "nested too deeply"),
    "boxes.json": ({**COCO, "annotations": [{"image_id": 3, "bbox": []}]}, "boxes"),
    "orphan.json": ({**COCO, "annotations": [{"image_id": 9, "caption": "x"}]}, "no image has the id '9'"),
    "book.xlsx": (b"PK", "CSV UTF-8"),
    "cut.parquet": (b"PAR1", "as Parquet"),
    "long_caption.csv": (f"image,caption\na.png,{'a' * 5001}\n", "line 2: a caption is over the limit of 5,000"),
    "long_name.csv": (f"image,caption\n{'a' * 1001},x\n", "a name is over the limit of 1,000"),
    "many_columns.csv": ("image,caption" + ",x" * 999, "limit of 1,000 columns"),
    "many_rows.csv": ("image,caption\n" + "a,b\n" * 1_000_001, "limit of 1,000,000 rows"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("tables"), "a.png", "b.png")


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_gives_the_clean_result(folder, name):
    corpus = load(write(folder / name, SAME[name]))
    assert contents(corpus) == EXPECTED
    assert corpus.annotation_hash == load(write(folder / "reference.csv", CLEAN)).annotation_hash
    assert corpus.split("val")[0].source() == folder / "b.png"


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_cause(folder, name):
    content, message = REFUSED[name]
    with pytest.raises(InputError, match=message):
        load(write(folder / name, content))


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(limits.MAX_ANNOTATION_BYTES + 1)
    with pytest.raises(InputError, match="limit of 200,000,000 bytes"):
        load(tmp_path / "huge.json")


def test_a_map_from_file_name_to_captions(folder):
    corpus = load(write(folder / "map.json", {"a.png": [A1, A2], "b.png": B1}))
    assert contents(corpus) == {"train": {"a.png": [A1, A2], "b.png": [B1]}}


def test_flags_name_other_columns_and_splits(folder):
    path = write(folder / "other.csv", f"Bild;Teil;Satz;Zusatz;text\na.png;A;{A1};{A2};no\nb.png;B;{B1};;no\n")
    flags = {"image_column": "bild", "caption_column": "Satz,Zusatz", "split_column": "Teil"}
    assert contents(load(path, **flags, split_names="A=train, B=val")) == EXPECTED
    with pytest.raises(InputError, match=r"no column 'Szene' \(--group_column\)"):
        load(path, **flags, group_column="Szene")


@settings(max_examples=60)
@given(
    st.lists(st.text("aé=,;|\t\"' \n", max_size=12).map(lambda text: f"x{text}x"), min_size=1, max_size=4),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_whatever_a_csv_writer_saves_reads_back(folder, captions, separator, quoting):
    text = io.StringIO()
    rows = [("image", "caption"), *(("a.png", caption) for caption in captions)]
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(rows)
    (sample,) = load(write(folder / "written.csv", text.getvalue())).split("train")
    assert [caption.split() for caption in sample.captions] == [caption.split() for caption in captions]


@settings(max_examples=150)
@given(
    st.recursive(
        st.sampled_from([None, 1, 1.5, True, "", "a.png", "train", "['x"]),
        lambda inner: (
            st.lists(inner, max_size=2)
            | st.dictionaries(
                st.sampled_from(["images", "annotations", "id", "image", "caption", "raw", "split", "a.png"]), inner
            )
        ),
        max_leaves=8,
    )
)
def test_any_json_loads_or_is_refused_with_a_message(folder, document):
    try:
        assert load(write(folder / "any.json", json.dumps(document))).splits
    except InputError as error:
        assert str(error)

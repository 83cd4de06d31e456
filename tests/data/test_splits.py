import hashlib
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeling_rscap.data import Sample
from modeling_rscap.data.folder import NoImage
from modeling_rscap.data.splits import annotation_hash, random_split
from modeling_rscap.errors import InputError
from tests.data.helpers import counts, load, write, write_authors_layout


def sample(name, **fields):
    return Sample(name, ("a river", "a road"), NoImage(""), **fields)


@given(st.integers(1, 60), st.integers(0, 1000))
def test_the_random_split_follows_its_definition(count, seed):
    names = [f"{number}.tif" for number in range(count)]
    order = sorted(names, key=lambda name: hashlib.sha256(f"{seed}:{name}".encode()).hexdigest())
    tenth = count // 10
    splits = random_split([sample(name) for name in names], seed)
    assert {split: [member.id for member in members] for split, members in splits.items()} == {
        "test": order[:tenth],
        "validation": order[tenth : 2 * tenth],
        "train": order[2 * tenth :],
    }


@given(st.lists(st.integers(1, 40), min_size=1, max_size=12), st.integers(0, 1000))
def test_groups_stay_whole_and_leave_something_to_train_on(sizes, seed):
    samples = [sample(f"{group}-{n}", group=f"scene {group}") for group, size in enumerate(sizes) for n in range(size)]
    splits = random_split(samples, seed)
    assert sorted(member.id for members in splits.values() for member in members) == sorted(s.id for s in samples)
    assert sum(len({member.group for member in members}) for members in splits.values()) == len(sizes)
    assert splits["train"]
    if len(sizes) >= 3 and sum(sizes) >= 10:
        assert splits["test"] and splits["validation"]


def test_the_hash_is_fixed_for_all_releases():
    text = '["a.png", "train", null, ["a river", "a road"]]\n["b.png", null, "s", ["a river", "a road"]]'
    samples = [sample("b.png", group="s"), sample("a.png", given_split="train")]
    assert annotation_hash(samples) == hashlib.sha256(text.encode()).hexdigest()


def test_the_hash_sees_edits_but_not_order_or_spacing():
    first = sample("a.png", given_split="train")
    assert annotation_hash([first]) == annotation_hash([replace(first, captions=("a  road ", "a river"))])
    edits = [{}, {"id": "b.png"}, {"captions": ("a river",)}, {"given_split": "test"}, {"group": "s"}]
    assert len({annotation_hash([replace(first, **edit)]) for edit in edits}) == len(edits)


def test_protocols(tmp_path):
    official, random = load(write_authors_layout(tmp_path)), load(tmp_path, protocol="random", split_seed=3)
    assert (official.protocol, counts(official)) == ("official", {"train": 8, "validation": 2, "test": 2})
    assert (random.protocol, counts(random)) == ("random", {"train": 10, "validation": 1, "test": 1})
    assert official.annotation_hash == random.annotation_hash


@pytest.mark.parametrize("split", ["", "train"])
def test_a_set_with_no_split_gets_the_random_one(tmp_path, split):
    write(tmp_path / "metadata.csv", "file_name,text,split\n" + "".join(f"{n}.png,x,{split}\n" for n in range(20)))
    assert counts(load(tmp_path)) == {"train": 16, "validation": 2, "test": 2}


def test_asking_for_a_split_that_is_not_there(tmp_path):
    write(tmp_path / "metadata.csv", "file_name,text\na.png,x\n")
    with pytest.raises(InputError, match="no split of its own"):
        load(tmp_path, protocol="official")
    with pytest.raises(InputError, match=r"no test images.*splits are: train"):
        load(tmp_path).split("test")


def test_a_group_column(tmp_path):
    write(tmp_path / "metadata.csv", "image,text,Scene\n" + "".join(f"{n}.png,x,s{n % 5}\n" for n in range(50)))
    corpus = load(tmp_path, group_column="scene")
    assert counts(corpus) == {"train": 30, "validation": 10, "test": 10}
    assert len({member.group for member in corpus.split("test")}) == 1
    write(tmp_path / "metadata.csv", "image,text,group\na.png,x,s1\na.png,y,s2\n")
    with pytest.raises(InputError, match="two groups"):
        load(tmp_path)

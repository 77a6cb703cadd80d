import os
import struct

import gguf
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lib import CourseError
from lib.support.gguf import header
from lib.support.gguf.header import read_header
from tests.model.gguf.writing import rounded, write

TEXT = st.text(min_size=1, max_size=8)
SCALARS = [st.booleans(), st.integers(-(2**31), 2**31 - 1), st.floats(-9, 9, width=32), TEXT]
VALUES = st.one_of(*SCALARS, *(st.lists(each, min_size=1, max_size=4) for each in SCALARS))
KEYS = {"general.architecture": "llama", "a.list": ["é", "two"], "a.number": 3}
FLOATS = np.ones((2, 256), np.float32)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("header") / "model.gguf"


@pytest.fixture(scope="module")
def whole(path):
    return write(path, KEYS, {"a": FLOATS[:, :8], "b": rounded(FLOATS, "Q8_0")}).read_bytes()


@settings(max_examples=30)
@given(
    st.dictionaries(st.text("abc.", min_size=1), VALUES, max_size=5),
    st.lists(st.sampled_from(sorted(header.BLOCKS)), max_size=4),
)
def test_it_reads_what_the_gguf_package_wrote(path, values, kinds):
    values = values | {"general.architecture": "llama"}
    write(path, values, {str(at): rounded(FLOATS, kind) for at, kind in enumerate(kinds)})
    ours = read_header(path)
    assert ours.values == values
    assert [(t.start, t.size, t.kind, t.shape) for t in ours.tensors.values()] == [
        (t.data_offset, t.n_bytes, t.tensor_type.name, (2, 256))
        for t in gguf.GGUFReader(path).tensors
    ]


def test_number_formats_have_the_names_that_the_gguf_package_gives_them():
    assert {each.value: each.name for each in gguf.GGMLQuantizationType}.items() <= (
        header._FORMATS.items()
    )


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 250), st.binary(min_size=1, max_size=8)), max_size=3))
def test_changed_bytes_give_a_refusal_or_tensors_that_lie_in_the_file(path, whole, changes):
    data = bytearray(whole)
    for at, new in changes:
        data[at : at + len(new)] = new
    path.write_bytes(data)
    try:
        tensors = read_header(path).tensors.values()
    except CourseError as error:
        assert path.name in str(error) and len(str(error)) < 1000
    else:
        assert all(0 < each.start < each.start + each.size <= len(data) for each in tensors)


def test_a_file_that_is_cut_anywhere_says_so(path, whole):
    path.write_bytes(whole)
    for length in reversed(range(len(whole))):
        os.truncate(path, length)
        with pytest.raises(CourseError, match="cut off"):
            read_header(path)


def start(tensors, keys, *rest):
    """A header, in which a string is given its length and a number takes four bytes."""
    data = b"GGUF" + struct.pack("<IQQ", 3, tensors, keys)
    for each in rest:
        if isinstance(each, str):
            each = long(len(each)) + each.encode("latin-1")
        data += struct.pack("<I", each) if isinstance(each, int) else each
    return data + bytes(256)


def long(number):
    return struct.pack("<Q", number)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"\xef\xbb\xbf\r\n<!DOCTYPE html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"tjgg\3\0\0\0", "GGML format"),
        (b"PK\3\4", "not a GGUF file"),
        (b"GGUF\1\0\0\0", "version 1 of GGUF"),
        (b"GGUF\4\0\0\0", "version 4 of GGUF"),
        (b"GGUF\0\0\0\3", "big-endian"),
        (start(2**40, 0), "tensors, and the limit is 32,768"),
        (start(0, 2**40), "keys, and the limit is 4,096"),
        (start(0, 1, "k" * 257), "bytes in a name"),
        (start(0, 1, "k", 8, long(2**63)), "bytes, and the limit is 67,108,864"),
        (start(0, 1, "k", 9, 8, long(2**23)), "items in arrays"),
        (start(0, 1, "k", 9, 9, long(1)), "nests arrays"),
        (start(0, 1, "k", 13), "unknown type 13"),
        (start(0, 1, "k", 8, "\xff"), "not UTF-8"),
        (start(0, 2, "k", 4, 1, "k", 4, 2), "'k' is repeated"),
        (start(0, 1, "general.alignment", 4, 0), "power of two"),
        (start(1, 0, "t", 5), "axes"),
        (start(1, 0, "t", 1, long(33), 8, long(0)), r"\[33\], which Q8_0 cannot hold"),
        (start(1, 0, "t", 2, long(2**62), long(2**62), 0, long(0)), "cut off"),
        (start(2, 0, "t", 1, long(9), 0, long(0), "u", 1, long(9), 0, long(32)), "overlaps"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(path, data, words):
    path.write_bytes(data)
    with pytest.raises(CourseError, match=words):
        read_header(path)

import shutil

import numpy as np
import pytest
from PIL import Image

from models.datasets import load_image, read_examples
from models.errors import ModelError

HEAD = "image,labels,group,split\n"
KNOWN = ["mass", "pleural_thickening", "no_finding"]


@pytest.fixture
def table(tmp_path):
    (folder := tmp_path / "set").mkdir()
    for name in "ab":
        Image.fromarray(np.array([[0, 65535]], np.uint16)).save(folder / f"{name}.png")

    def write(text):
        (folder / "labels.csv").write_text(text, encoding="utf-8")
        return folder

    return write


@pytest.mark.parametrize(("separator", "title"), [(",", ""), (";", "Our films\r\n\r\n"), ("\t", "")])
def test_a_spreadsheets_table_in_a_folder_or_a_zip_file(table, tmp_path, separator, title):
    text = f'\ufeff{title}Image, Labels ,Group,Split\r\na.png,"Mass | Pleural Thickening",1,Train\r\n,,,\r\n'
    folder = table(text.replace(",", separator))
    for source in (folder, tmp_path / shutil.make_archive(tmp_path / "set", "zip", folder)):
        (example,) = read_examples([source], KNOWN)
        assert (example.source, example.labels, example.split) == ("set", {"mass", "pleural_thickening"}, "train")
        assert load_image(example.file).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "a.png,Mass,1,train\nb.png,Mass,1,test", "group 1 is in both the train and the test split"),
        (HEAD + "a.png,Mass,1,train\na.png,Mass,2,test", "line 3: 'a.png' is listed twice"),
        (HEAD + "a.png,Mas,1,train", "line 2: unknown label 'mas'"),
        (HEAD + "a.png,,1,train", "line 2: labels is empty"),
        (HEAD + "a.png,Mass,1,dev", "line 2: the split is 'dev'"),
        (HEAD + "c.png,Mass,1,val", "line 2: there is no file 'c.png'"),
        ("image,labels,split", "no header with the columns"),
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(table, text, message):
    with pytest.raises(ModelError, match=message):
        read_examples([table(text)], KNOWN)

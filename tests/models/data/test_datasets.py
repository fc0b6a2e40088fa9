import shutil
import zipfile
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from models.data.images import load_image
from models.data.sources import read_examples
from models.errors import ModelError
from models.tasks.capsule.labels import VOCABULARY as CAPSULE
from models.tasks.chest.labels import VOCABULARY as CHEST
from models.tasks.colon.labels import VOCABULARY as COLON
from models.tasks.skin.labels import VOCABULARY as SKIN
from tests.support.films import PATIENT_ID, film, saved
from tests.support.needs import shared_data
from worker.admin.bundles.pictures import patient_of

HEAD = "image,labels,group,split\n"


@pytest.fixture
def table(tmp_path):
    (folder := tmp_path / "set").mkdir()
    for name in "ab":
        Image.fromarray(np.array([[0, 65535]], np.uint16)).save(folder / f"{name}.png")

    def write(text):
        (folder / "labels.csv").write_text(text, encoding="utf-8")
        return folder

    return write


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


@pytest.mark.parametrize(("separator", "title"), [(",", ""), (";", "Our films\r\n\r\n"), ("\t", "")])
def test_a_spreadsheets_table_in_a_folder_or_a_zip_file(table, tmp_path, separator, title):
    text = f'\ufeff{title}Image, Labels ,Group,Split\r\na.png,"Mass | Pleural Thickening",1,Train\r\n,,,\r\n'
    folder = table(text.replace(",", separator))
    flat = shutil.make_archive(tmp_path / "flat" / "set", "zip", folder)
    wrapped = shutil.make_archive(tmp_path / "set", "zip", tmp_path, "set")
    for source in (folder, tmp_path / flat, tmp_path / wrapped):
        (example,) = read_examples([source], CHEST)
        assert (example.source, example.labels, example.split) == ("set", {"mass", "pleural_thickening"}, "train")
        assert load_image(example.file).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "a.png,Mass,1,train\nb.png,Mass,1,test", "in both the train and the test split: a.png and b.png"),
        (HEAD + "a.png,Mass,1,train\n./a.png,Mass,2,test", "line 3: 'a.png' is listed twice"),
        (HEAD + "a.png,Mas,1,train", "line 2: unknown label 'mas'"),
        (HEAD + "a.png,,1,train", "line 2: labels is empty"),
        (HEAD + "a.png,Mass,1,dev", "line 2: the split is 'dev'"),
        (HEAD + "c.png,Mass,1,val", "line 2: there is no file 'c.png'"),
        ("image,labels\na.png,Mass", "line 2: the column group must name the patient"),
        ("image,split", "no header with the columns"),
        (HEAD, "holds no labelled image"),
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(table, text, message):
    with pytest.raises(ModelError, match=message):
        read_examples([table(text)], CHEST, patient_of)


def test_dicom_files_name_their_own_patient(table):
    first, second = (saved(film(), table("")).name for _ in range(2))
    with pytest.raises(ModelError, match="one patient is in both") as refusal:
        read_examples([table(f"image,labels,split\n{first},Mass,train\n{second},Mass,test")], CHEST, patient_of)
    assert PATIENT_ID not in str(refusal.value)


def test_patients_are_split_whole_and_stay_put_when_more_arrive(tmp_path):
    def splits(patients):
        names = [f"{kind}/p{number}/1.png" for number in range(patients) for kind in ("Normal", "High-grade IN")]
        return {(one.group, one.split) for one in read_examples([touch(tmp_path, *names)], COLON)}

    few, many = splits(50), splits(300)
    assert few < many
    assert len(many) == 300
    assert Counter(split for _, split in many) == pytest.approx({"train": 210, "val": 45, "test": 45}, abs=15)


def test_nct_crc_he_as_it_unpacks(tmp_path):
    training = [f"NCT-CRC-HE-100K/{kind}/{kind}-{number}.tif" for kind in ("TUM", "NORM") for number in range(20)]
    touch(tmp_path, *training, "CRC-VAL-HE-7K/TUM/TUM-TCGA-A.tif", "CRC-VAL-HE-7K/TUM/._TUM-TCGA-A.tif", "notes.txt")
    touch(tmp_path, "CRC-VAL-HE-7K/TUM/Thumbs.db")
    for sources in ([tmp_path], [tmp_path / "NCT-CRC-HE-100K", tmp_path / "CRC-VAL-HE-7K"]):
        examples = read_examples(sources, COLON)
        assert [one.file.name for one in examples if one.split == "test"] == ["TUM-TCGA-A.tif"]
        assert {one.split for one in examples} == {"train", "val", "test"}
        assert Counter(label for one in examples for label in one.labels) == {
            "carcinoma_or_high_grade": 21,
            "no_finding": 20,
        }


def test_a_folder_of_an_unknown_class_is_named(tmp_path):
    with pytest.raises(ModelError, match=r"Sarcoma/1.png is in no folder named"):
        read_examples([touch(tmp_path, "normal/1.png", "Sarcoma/1.png")], COLON)


def test_chestxray14_with_the_publishers_table(tmp_path):
    zipfile.ZipFile(shared_data("publisher-tables.zip")).extract("Data_Entry_2017_v2020.csv", tmp_path)
    touch(tmp_path, "images_001/images/00000001_001.png", "images_002/images/00000002_000.png")
    (tmp_path / "test_list.txt").write_text("00000002_000.png\r\n")
    first, second = read_examples([tmp_path], CHEST)
    assert (first.labels, first.group, first.split != "test") == ({"cardiomegaly", "emphysema"}, "1", True)
    assert (second.labels, second.group, second.split) == ({"no_finding"}, "2", "test")


def test_a_photograph_is_turned_as_its_camera_says(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (4, 2), (255, 0, 0)).save(tmp_path / "a.png", exif=exif)
    assert load_image(tmp_path / "a.png", colour=True).shape == (4, 2, 3)


@pytest.mark.parametrize("separator", [b",", b";"])
def test_isic_2016_with_the_publishers_tables(tmp_path, separator):
    with zipfile.ZipFile(shared_data("publisher-tables.zip")) as archive:
        for name in (name for name in archive.namelist() if "ISIC" in name):
            (tmp_path / name).write_bytes(archive.read(name).replace(b",", separator))
    touch(tmp_path, *(f"ISBI2016_ISIC_Part3_Training_Data/ISIC_000000{number}.jpg" for number in (0, 2)))
    touch(tmp_path, *(f"ISBI2016_ISIC_Part3_Test_Data/ISIC_00000{number}.jpg" for number in ("03", "13")))
    assert {one.image[-2:]: (*one.labels, one.split == "test") for one in read_examples([tmp_path], SKIN)} == {
        "00": ("no_finding", False),
        "02": ("melanoma", False),
        "03": ("no_finding", True),
        "13": ("melanoma", True),
    }


@pytest.mark.parametrize(("bleeds", "splits"), [(2, {"train", "val"}), (3, {"train", "val", "test"})])
def test_kvasir_capsule_is_split_by_video_with_bleeding_in_every_split(tmp_path, bleeds, splits):
    classes = {"Blood - fresh": bleeds, "ulcer/Ulcer": 9, "Normal clean mucosa": 40}
    names = [f"{kind}/{video:016x}_{len(kind)}.jpg" for kind, videos in classes.items() for video in range(videos)]
    examples = read_examples([touch(tmp_path / "labelled_images", *names).parent], CAPSULE)
    assert len({(one.group, one.split) for one in examples}) == 40
    assert {one.split for one in examples} == {one.split for one in examples if "bleeding" in one.labels} == splits

import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.imaging.codecs import video as video_module
from dicom_node.imaging.recordings import Recording, is_recording
from tests.support.films import film, header_of, saved
from tests.support.recordings import filmed, frame, jpeg, jpeg_recording, recording, video

COLOURS = [(200, 30, 40), (20, 160, 60), (40, 50, 190), (220, 200, 60)] * 5
NOISE = np.random.default_rng(0).integers(0, 30, (len(COLOURS), 224, 224, 1), np.uint8)
PICTURES = list(NOISE + np.uint8(COLOURS)[:, None, None])
H264 = ("-c:v", "libx264", "-crf", "12")
HEVC = ("-c:v", "libx265", "-x265-params", "log-level=none")


def assert_in_order(dataset, folder):
    assert is_recording(header_of(dataset))
    means = [picture.mean((0, 1)) for picture in Recording(saved(dataset, folder))]
    np.testing.assert_allclose(means, np.mean(PICTURES, (1, 2)), atol=5)


def test_native_and_jpeg_frames_come_in_order(tmp_path):
    assert_in_order(recording(PICTURES), tmp_path)
    assert_in_order(jpeg_recording(list(map(jpeg, PICTURES))), tmp_path)
    assert not is_recording(header_of(frame(PICTURES[0], NumberOfFrames=1)))


@pytest.mark.parametrize(
    ("syntax", "name", "options"),
    [
        (uid.MPEG2MPML, "a.m2v", ("-q:v", "2")),
        (uid.MPEG2MPML, "a.vob", ("-q:v", "2")),
        (uid.MPEG4HP41, "a.mp4", H264),
        (uid.MPEG4HP41F, "a.ts", H264),
        (uid.HEVCMP51, "a.mp4", HEVC),
    ],
)
def test_video_frames_come_in_order(tmp_path, syntax, name, options):
    assert_in_order(video(filmed(PICTURES, tmp_path / name, *options), syntax, len(PICTURES)), tmp_path)


def test_a_video_of_ten_bits_a_sample_is_read(tmp_path):
    stream = filmed(PICTURES, tmp_path / "a.mp4", *HEVC, "-pix_fmt", "yuv420p10le")
    bits = {"BitsAllocated": 16, "BitsStored": 10, "HighBit": 9}
    assert_in_order(video(stream, uid.HEVCM10P51, len(PICTURES), **bits), tmp_path)


def test_frames_in_several_fragments_need_no_offset_table(tmp_path):
    dataset = jpeg_recording(streams := list(map(jpeg, PICTURES)))
    dataset.PixelData = encapsulate(streams, fragments_per_frame=3, has_bot=False)
    assert_in_order(dataset, tmp_path)
    dataset.PixelData = encapsulate(streams[1:], fragments_per_frame=3, has_bot=False)
    with pytest.raises(UnreadableError, match="states 20 frames, and holds 19"):
        Recording(saved(dataset, tmp_path))


def test_a_video_that_is_not_what_its_header_says_fails(tmp_path, capfd):
    stream = filmed(PICTURES, tmp_path / "a.ts", *H264)
    faults = {
        r"states 20 frames, and \d+ decode": video(stream[: len(stream) // 2], uid.MPEG4HP41, 20),
        "states 10 frames, and more decode": video(stream, uid.MPEG4HP41, 10),
        "not of the size": video(stream, uid.MPEG4HP41, 20, Rows=200),
        "cannot be decoded": video(bytes(5000), uid.MPEG4HP41, 20),
    }
    for message, dataset in faults.items():
        with pytest.raises(UnreadableError, match=message):
            list(Recording(saved(dataset, tmp_path)))
    assert capfd.readouterr() == ("", "")


def test_a_playlist_sent_as_a_video_opens_no_other_file(tmp_path, monkeypatch):
    filmed(PICTURES, tmp_path / "other.ts", *H264)
    monkeypatch.chdir(tmp_path)
    playlist = video(b"ffconcat version 1.0\nfile other.ts\n\n", uid.MPEG4HP41, 20)
    with pytest.raises(UnreadableError, match="cannot be decoded"):
        list(Recording(saved(playlist, tmp_path)))


def test_video_without_its_extra_is_declined(tmp_path, monkeypatch):
    monkeypatch.setattr(video_module, "find_spec", lambda _: None)
    with pytest.raises(UnsupportedError, match="without its 'video' extra"):
        list(Recording(saved(video(bytes(100), uid.MPEG4HP41, 20), tmp_path)))


def test_a_damaged_frame_leaves_the_others_their_places(tmp_path):
    streams = list(map(jpeg, PICTURES[:4]))
    streams[1] = streams[1][:900]
    decoded = Recording(saved(jpeg_recording(streams), tmp_path))
    assert [picture is None for picture in decoded] == [False, True, False, False]


@pytest.mark.parametrize(
    ("dataset", "error", "message"),
    [
        (recording(PICTURES[:2], NumberOfFrames=3), UnreadableError, "states 3 frames, and holds 2"),
        (recording(PICTURES[:2], NumberOfFrames=10**9), UnreadableError, "limit of 200,000 frames"),
        (recording(PICTURES[:2], Rows=60_000, Columns=60_000), UnreadableError, "limit of 16,777,216 pixels"),
        (film(np.zeros((2, 9, 9), np.uint8), 8), UnsupportedError, "not in colour"),
    ],
)
def test_refusals(tmp_path, dataset, error, message):
    with pytest.raises(error, match=message):
        Recording(saved(dataset, tmp_path))


@pytest.mark.parametrize(
    ("tags", "seconds"),
    [
        ({"FrameTime": 500}, [0, 0.5, 1]),
        ({"FrameTime": 500, "FrameTimeVector": [0, 250, 2000]}, [0, 0.25, 2.25]),
        ({"FrameTimeVector": [0, 250]}, None),
        ({"FrameTime": 0}, None),
        ({"FrameTime": ""}, None),
        ({"RecommendedDisplayFrameRate": 25}, None),
    ],
)
def test_times_are_given_only_where_the_header_has_them(tmp_path, tags, seconds):
    times = Recording(saved(recording(PICTURES[:3], **tags), tmp_path)).seconds
    assert (None if times is None else times.tolist()) == seconds


@pytest.mark.filterwarnings("ignore:The value for the data element")
def test_a_time_vector_too_long_for_its_value_representation(tmp_path):
    dataset = recording(np.zeros((20_000, 1, 2, 3), np.uint8), FrameTimeVector=[0] + [166.5] * 19_999)
    assert Recording(saved(dataset, tmp_path)).seconds[-1] == pytest.approx(19_999 * 0.1665)

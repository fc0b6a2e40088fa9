"""The peak memory of `wetread read` on a capsule recording of 60,000 JPEG frames of 224 pixels.

python -m benchmarks.long_recording

A fifth of it is WCEBleedGen's validation frames, over and over, and the rest is too dark to read.
"""

from benchmarks.peak_memory import read_written

FRAMES = 60_000


def write_recording(path):
    from tests.support.data import examples, pixels
    from tests.support.recordings import jpeg, jpeg_recording

    frames = [jpeg(pixels(example)) for example in examples("capsule", "capsule.zip", "val")]
    dark = jpeg(pixels(examples("capsule", "capsule.zip", "val")[0]) // 32)
    streams = [dark if number // 1000 % 5 else frames[number % len(frames)] for number in range(FRAMES)]
    recording = jpeg_recording(streams, FrameTime=500)
    recording.save_as(path, enforce_file_format=True)


if __name__ == "__main__":
    image = read_written(write_recording)
    print(image["reason"] or {key: image["recording"][key] for key in ("frames", "read_frames", "skipped")})

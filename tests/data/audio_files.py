"""Writers of audio files with the defects that real recorders and tools produce."""

import struct

import av
import numpy as np

from tests.tiny import SAMPLE_RATE, synthesize_noise, write_audio

MP3_KILOBITS = [0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320]


def build_chunk(chunk_id, content):
    return chunk_id + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


def append_bytes(path, content):
    path.write_bytes(path.read_bytes() + content)
    return path


def set_wav_data_size(path, size):
    content = bytearray(path.read_bytes())
    size_offset = content.index(b"data") + 4
    struct.pack_into("<I", content, 4, (size + size_offset - 4) % 2**32)
    struct.pack_into("<I", content, size_offset, size % 2**32)
    path.write_bytes(content)
    return path


def set_container_data_size(path, size):
    """Declare `size` bytes of samples in an AIFF, Wave64 or CAF file."""
    chunk_id, field_offset, field_format, overhead = {
        ".aiff": (b"SSND", 4, ">I", 8),
        ".w64": (b"data", 16, "<Q", 24),
        ".caf": (b"data", 4, ">Q", 4),
    }[path.suffix]
    content = bytearray(path.read_bytes())
    struct.pack_into(field_format, content, content.index(chunk_id) + field_offset, size + overhead)
    path.write_bytes(content)
    return path


def set_flac_frame_count(path, frame_count):
    content = bytearray(path.read_bytes())
    struct.pack_into(">I", content, 22, frame_count)
    path.write_bytes(content)
    return path


def remove_xing_frame(content):
    """Drop the first frame, which declares the length, from an MP3 at 44.1 kHz."""
    frame_size = 144000 * MP3_KILOBITS[content[2] >> 4] // 44100 + (content[2] >> 1 & 1)
    return content[frame_size:]


def build_id3_tag(picture_size):
    picture = b"\0image/png\0\3\0".ljust(picture_size, b"a")
    frame = b"APIC" + struct.pack(">I", picture_size) + b"\0\0" + picture
    return b"ID3\3\0\0" + bytes(len(frame) >> shift & 127 for shift in (21, 14, 7, 0)) + frame


def write_time_expanded(path, samples, factor, real_rate=SAMPLE_RATE):
    write_audio(path, samples, real_rate // factor)
    guano = f"GUANO|Version: 1.0\nSamplerate: {real_rate}\nTE: {factor}\n".encode()
    return append_bytes(path, build_chunk(b"guan", guano))


def write_triggered(path, samples, skips):
    """Write an AudioMoth file. `skips` maps the index of a file block to its skipped blocks."""
    stored = (samples * 32767).astype(np.int16)
    for block_index, block_count in sorted(skips.items()):
        marker = np.zeros(256, np.int16)
        marker[:32] = [1 if block_count >> bit & 1 else -1 for bit in range(32)]
        stored = np.insert(stored, block_index * 256 - 22, marker)  # the header has 44 bytes
    return write_audio(path, stored)


def write_with_ffmpeg(path, samples, codec, sample_rate=16000, with_video=False):
    """Write `samples` [frames] with `codec`, or no audio stream if `codec` is None."""
    with av.open(str(path), "w") as container:
        video = container.add_stream("mpeg4", 1, width=16, height=16) if with_video else None
        audio = container.add_stream(codec, sample_rate, layout="mono") if codec else None
        if video:
            picture = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), "rgb24")
            container.mux([*video.encode(picture), *video.encode(None)])
        if audio:
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate, frame.pts = sample_rate, 0
            container.mux([*audio.encode(frame), *audio.encode(None)])
    return path


def build_fuzzing_samples(directory):
    """Return the content of small audio files that together reach every branch of the parser."""
    samples = synthesize_noise(0.1)
    paths = [
        write_time_expanded(directory / "guano.wav", samples[:40], 10),
        set_wav_data_size(write_time_expanded(directory / "stale.wav", samples[:40], 10), 2**20),
        write_audio(directory / "extensible.wav", np.c_[samples, samples][:9], format="WAVEX"),
        write_audio(directory / "rf64.wav", samples[:20], format="RF64"),
        write_audio(directory / "adpcm.wav", samples[:20], subtype="IMA_ADPCM"),
        *(
            set_container_data_size(
                write_audio(directory / f"stale.{suffix}", np.tile(samples, 3)), 8
            )
            for suffix in ("aiff", "w64", "caf")
        ),
        append_bytes(
            write_triggered(directory / "triggered.wav", samples[:300], {1: 3}),
            build_chunk(b"LIST", b"INFOICMT\x13\0\0\0AudioMoth threshold"),
        ),
    ]
    return [path.read_bytes() for path in paths]

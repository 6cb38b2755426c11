"""Writes to stdout the files of the family that the argument names, each with Pillow's verdict.

A case is four parts, each after its length: its name, the file, Pillow's RGB bytes, and Pillow's error.
"""

import io
import itertools
import random
import struct
import sys
import zlib

import numpy as np
from PIL import Image, ImageOps

WIDTH, HEIGHT = 37, 29
draws = random.Random(0)


def noise(mode):
    size = (WIDTH, HEIGHT)
    return Image.frombytes(mode, size, draws.randbytes(len(Image.new(mode, size).tobytes())))


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def directory(tags, order="<", data=b""):
    """A TIFF whose `data` is at offset 8. A tag is its number, its type and its values."""
    codes = {1: "B", 3: "H", 4: "I", 5: "I", 8: "h", 9: "i", 11: "f", 12: "d"}
    entries = b""
    for tag, kind, values in tags:
        packed = struct.pack(f"{order}{len(values)}{codes[kind]}", *values)
        if len(packed) > 4:
            packed, data = struct.pack(order + "I", 8 + len(data)), data + packed
        entries += struct.pack(order + "HHI4s", tag, kind, len(values) // (2 if kind == 5 else 1), packed)
    start = (b"II" if order == "<" else b"MM") + struct.pack(order + "HI", 42, 8 + len(data))
    return start + data + struct.pack(order + "H", len(tags)) + entries + bytes(4)


def with_segments(jpeg, *bodies, marker=0xE1):
    segments = (struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body for body in bodies)
    return jpeg[:2] + b"".join(segments) + jpeg[2:]


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def with_chunks(png, before=b"", after=b""):
    return png[:33] + before + png[33:-12] + after + png[-12:]


def orientations():
    picture = noise("RGB")
    jpeg, png = saved(picture, "JPEG"), saved(picture, "PNG")
    xmp = b'<rdf:Description tiff:Orientation="8"/>'
    xmp_prefix = b"http://ns.adobe.com/xap/1.0/\0"
    turned = directory([(274, 3, [6])])
    values = {1: [6], 3: [6, 1, 1], 4: [6], 5: [12, 2], 8: [6], 9: [6], 11: [6], 12: [6]}
    exifs = {
        f"type {kind} {order}": directory([(274, kind, values[kind])], order)
        for kind, order in itertools.product(values, "<>")
    }
    exifs |= {f"code {code}": directory([(274, 4, [code])]) for code in [*range(10), 262, 65542]}
    exifs["no tag"] = directory([(296, 3, [2])])
    exifs["twice"] = directory([(274, 3, [3]), (274, 3, [6])])
    exifs["cut"] = directory([(274, 3, [6]), (296, 3, [2])])[:-10]
    exifs["no next directory"] = turned[:-4]
    for name, exif in exifs.items():
        yield f"JPEG {name}", with_segments(jpeg, xmp_prefix + xmp, b"Exif\0\0" + exif)
        yield f"PNG {name}", with_chunks(png, after=chunk(b"eXIf", exif))
        yield f"WebP {name}", saved(picture, "WEBP", exif=exif, xmp=xmp)
    yield "JPEG in two segments", with_segments(jpeg, b"Exif\0\0" + turned[:12], b"Exif\0\0" + turned[12:])
    yield "JPEG with two prefixes", with_segments(jpeg, b"Exif\0\0Exif\0\0" + turned)
    yield "JPEG, too late", jpeg[:-2] + with_segments(b"\xff\xd8", b"Exif\0\0" + turned)[2:] + jpeg[-2:]
    yield "progressive JPEG", saved(picture, "JPEG", progressive=True, xmp=xmp)
    for text in [xmp, b"<tiff:Orientation>5</tiff:Orientation>", b"tiff:Orientation='6' " + xmp]:
        yield f"JPEG {text}", with_segments(jpeg, xmp_prefix + b'tiff:Orientation="3"', xmp_prefix + text)
        yield f"WebP {text}", saved(picture, "WEBP", xmp=text)
        yield f"TIFF {text}", tiff(2, 8, 3, more=[(700, 1, text)])
    for kind in [3, 4]:
        yield f"TIFF type {kind}", tiff(2, 8, 3, order=">", more=[(274, kind, [7]), (700, 1, xmp)])

    profile = f"\nexif\n{len(turned):8}\n{turned[:9].hex()}\n{turned[9:].hex()}\n".encode()
    for key, text in [(b"XML:com.adobe.xmp", xmp), (b"Raw profile type exif", profile)]:
        for kind, body in [
            (b"tEXt", text),
            (b"zTXt", b"\0" + zlib.compress(text)),
            (b"iTXt", b"\0\0en\0\0" + text),
            (b"iTXt", b"\1\0\0\0" + zlib.compress(text)),
        ]:
            for place in ["before", "after"]:
                yield (
                    f"PNG {key} {kind} {place}",
                    with_chunks(png, **{place: chunk(kind, key + b"\0" + body)}),
                )
    yield "PNG text exif", with_chunks(png, chunk(b"tEXt", b"exif\0" + turned))
    yield "PNG with a prefix", with_chunks(png, chunk(b"eXIf", b"Exif\0\0" + turned))
    yield "PNG twice", with_chunks(png, chunk(b"eXIf", turned), chunk(b"eXIf", exifs["code 3"]))
    yield "PNG after its end", png + chunk(b"eXIf", turned)
    animation = saved(picture, "PNG", save_all=True, append_images=[noise("RGB")])
    yield "PNG after another frame", with_chunks(animation, after=chunk(b"eXIf", turned))


def tiff(colours, bits, samples, order="<", tile=None, planar=False, coding=1, predictor=1, fill=1, more=()):
    shape = (HEIGHT + 16, WIDTH + 16, samples)
    levels = np.frombuffer(draws.randbytes(np.prod(shape)), np.uint8).reshape(shape) >> max(8 - bits, 0)
    # Pillow keeps the high byte of 16 bits, which for these is the same as scaling them.
    levels = levels.astype(np.uint16) * 257 if bits == 16 else levels
    across, down = tile or (WIDTH, 8)
    planes = np.split(levels, samples if planar else 1, axis=2)
    chunks = []
    for plane, top, left in itertools.product(planes, range(0, HEIGHT, down), range(0, WIDTH, across)):
        part = plane[top : top + down if tile else min(top + down, HEIGHT), left : left + across]
        if predictor == 2:
            part = np.diff(part, axis=1, prepend=part.dtype.type(0))
        if bits < 8:
            part = np.packbits(np.unpackbits(part, axis=2)[..., 8 - bits :].reshape(len(part), -1), axis=1)
        stored = part.astype(part.dtype.newbyteorder(order)).tobytes()
        stored = zlib.compress(stored) if coding == 8 else stored
        chunks.append(bytes(int(f"{byte:08b}"[::-1], 2) for byte in stored) if fill == 2 else stored)
    lengths = [len(stored) for stored in chunks]
    offsets = list(itertools.accumulate(lengths[:-1], initial=8))
    shorts = {256: WIDTH, 257: HEIGHT, 259: coding, 262: colours, 266: fill, 277: samples, 284: 1 + planar}
    shorts |= {317: predictor} | ({322: across, 323: down} if tile else {278: down})
    tags = [(tag, 3, [value]) for tag, value in shorts.items()] + [(258, 3, [bits] * samples), *more]
    tags += [(324 if tile else 273, 4, offsets), (325 if tile else 279, 4, lengths)]
    if colours == 3:
        tags.append((320, 3, [draws.getrandbits(16) for _ in range(3 << bits)]))
    return directory(sorted(tags), order, b"".join(chunks))


def tiffs():
    kinds = [(colours, bits, 1, []) for colours in [0, 1, 3] for bits in [1, 2, 4, 8]]
    kinds += [(1, 16, 1, []), (1, 8, 2, [2]), (3, 8, 2, [2]), (2, 8, 3, []), (2, 16, 3, []), (5, 8, 4, [])]
    kinds += [(2, 8, 3 + len(extra), extra) for extra in [[0], [1], [2], [0, 0], [2, 0]]]
    kinds += [(2, 16, 4, [2]), (5, 8, 5, [0]), (5, 16, 4, [])]
    for (colours, bits, samples, extra), tile in itertools.product(kinds, [None, (16, 16)]):
        layouts = [{}, {"order": ">"}, {"coding": 8}]
        if bits >= 8:
            layouts += [{"coding": 8, "predictor": 2, "order": ">"}]
        if bits == 8:
            layouts += [{"predictor": 2}]
        if colours in (2, 5) and len(extra) < 2:
            layouts.append({"planar": True, "coding": 8, "predictor": 2})
        if (colours, bits, samples) == (2, 8, 3):
            layouts.append({"planar": True})
        if (colours, bits) in [(0, 1), (1, 1), (0, 4), (1, 2), (1, 8), (2, 8), (3, 8)] and not extra:
            layouts += [{"fill": 2}, {"fill": 2, "coding": 8}]
        for layout in layouts:
            more = [(338, 3, extra)] if extra else []
            file = tiff(colours, bits, samples, tile=tile, more=more, **layout)
            yield f"TIFF {colours=} {bits=} {extra=} {tile=} {layout}", file
    for mode in ["L", "RGB", "YCbCr", "RGBA", "CMYK"]:
        yield f"TIFF of JPEGs in {mode}", saved(noise(mode), "TIFF", compression="jpeg", strip_size=600)
    for coding, fill, colours in itertools.product(["group4", "packbits", "tiff_lzw"], [1, 2], [0, 1]):
        tags = {262: colours, 266: fill}
        yield f"TIFF {coding} {tags}", saved(noise("1"), "TIFF", compression=coding, tiffinfo=tags)
    yield "BigTIFF", saved(noise("RGB"), "TIFF", big_tiff=True, tiffinfo={274: 6})


def bmp(bits, data, palette=b"", colours=0, coding=0, offset=None, info_bytes=40, height=HEIGHT):
    info = struct.pack("<IiiHHI12xI4x", info_bytes, WIDTH, height, 1, bits, coding, colours)
    info = (
        struct.pack("<IHHHH", 12, WIDTH, height, 1, bits)
        if info_bytes == 12
        else info.ljust(info_bytes, b"\0")
    )
    offset = 14 + info_bytes + len(palette) if offset is None else offset
    return struct.pack("<2s8xI", b"BM", offset) + info + palette + data


def others():
    for bits, info_bytes in itertools.product([1, 4, 8, 24], [12, 40, 108]):
        data = draws.randbytes((WIDTH * bits + 31) // 32 * 4 * HEIGHT)
        palette = draws.randbytes((3 if info_bytes == 12 else 4) << bits if bits <= 8 else 0)
        for offset in [None, 0, 14 + info_bytes]:
            file = bmp(bits, data, palette, offset=offset, info_bytes=info_bytes)
            yield f"BMP {bits=} {info_bytes=} {offset=}", file
        yield f"BMP {bits=} {info_bytes=} without its last padding", file[:-1]
    indices, greys = draws.randbytes(40 * HEIGHT), b"".join(bytes([n, n, n, 0]) for n in range(16))
    yield "BMP with a short palette", bmp(8, indices, draws.randbytes(64), 16, offset=54, height=-HEIGHT)
    yield "BMP with a short grey palette", bmp(8, indices, greys, 16)
    yield "BMP with a long palette", bmp(4, indices, draws.randbytes(1024), 256)
    runs = b"\x05\x03\0\x03\1\2\xf0\0\0\x02\x04\0\x09\x07\0\0" * HEIGHT + b"\0\1"
    for offset in [None, 54]:
        yield f"BMP of runs {offset=}", bmp(8, runs, draws.randbytes(64), 16, coding=1, offset=offset)
    masks = struct.pack("<III", 0xF800, 0x7E0, 0x1F)
    yield "BMP with masks", bmp(16, draws.randbytes(76 * HEIGHT), masks, coding=3, offset=0)

    for white, (magic, samples) in itertools.product([1, 6, 100, 255, 510, 1023], [(2, 1), (3, 3)]):
        levels = [draws.randint(0, white) for _ in range(WIDTH * HEIGHT * samples)]
        header = f"\n# made here\n{WIDTH} {HEIGHT}\n{white}\n"
        binary = struct.pack(f">{len(levels)}{'H' if white > 255 else 'B'}", *levels)
        if samples == 3 or white <= 255:
            yield f"P{magic} up to {white}", f"P{magic}{header}{' '.join(map(str, levels))}".encode()
            yield f"P{magic + 3} up to {white}", f"P{magic + 3}{header}".encode() + binary

    png = saved(noise("RGB"), "PNG")
    data = png[41:-16]
    yield "PNG with a wrong checksum", png[:-16] + bytes(4) + png[-12:]
    yield "PNG with another ending", png[:-12] + b"\x01 not a chunk"
    yield "PNG with unknown chunks", with_chunks(png, chunk(b"ABCD", b"1"), chunk(b"EFGH", b"2"))
    yield "PNG with a late palette", with_chunks(png, after=chunk(b"PLTE", bytes(6)))
    yield "PNG with two headers", with_chunks(png, png[8:33])
    yield "PNG with rows to spare", png[:8] + chunk(b"IHDR", png[16:23] + b"\x10" + png[24:29]) + png[33:]
    parts = [data[:9], b"", data[9:], b"more"]
    yield "PNG in parts", png[:33] + b"".join(chunk(b"IDAT", part) for part in parts) + png[-12:]
    for missing in [5, 12, 14, 16, 18, 20]:
        yield f"PNG without its last {missing} bytes", png[:-missing]
    grey = saved(noise("L"), "PNG")
    for length in [6, 7, 768]:
        header = chunk(b"IHDR", grey[16:25] + b"\3" + grey[26:29])
        palette = chunk(b"PLTE", draws.randbytes(length))
        yield f"PNG with {length} bytes of palette", grey[:8] + header + palette + grey[33:]

    gif = saved(noise("P").convert("L").point(lambda level: level | 1).convert("P"), "GIF", optimize=False)
    start = 13 + (3 << (gif[10] & 7) + 1)
    for palette in [bytes([0, 0, 0, 1, 1, 1]), draws.randbytes(6)]:
        yield f"GIF with the palette {palette}", gif[:10] + b"\x80\0\0" + palette + gif[start:]
    yield "GIF without its trailer", gif[:-1]


def jpegs():
    picture = noise("RGB").resize((296, 232))
    for options in [{}, {"restart_marker_blocks": 1}, {"progressive": True}]:
        file = saved(picture, "JPEG", **options)
        scan = file.rindex(b"\xff\xda") + 14
        for lost in [1, 2, 9, 100]:
            yield f"JPEG {options} without {lost} bytes", file[: -2 - lost] + file[-2:]
            yield f"JPEG {options} with a hole of {lost} bytes", file[: scan + 9] + file[scan + 9 + lost :]
        yield f"JPEG {options} with bytes before its end", file[:-2] + bytes(20) + file[-2:]
        yield f"JPEG {options} with a wrong restart", file.replace(b"\xff\xd2", b"\xff\xd3", 1)
        for tail in [bytes(64), b"\r\n--boundary--\r\n", b"\xff\xe1\x10\0 cut short"]:
            if "progressive" not in options:
                yield f"JPEG {options} that ends in {tail}", file[:-2] + tail
                yield f"JPEG {options}, stray bytes and {tail}", file[:20] + b"12" + file[20:-2] + tail


def damaged():
    """Each whole file comes before those that are made from it."""
    picture = noise("RGB").resize((9, 7)).resize((WIDTH, HEIGHT))
    originals = [saved(picture, kind) for kind in ["PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF"]]
    originals += [saved(picture.quantize(16), kind) for kind in ["PNG", "BMP"]]
    originals += [tiff(2, 8, 3, tile=(16, 16), planar=True), tiff(3, 4, 1, coding=8)]
    originals += [saved(picture, "TIFF", compression=coding) for coding in ["tiff_lzw", "packbits", "jpeg"]]
    for options in [{}, {"restart_marker_blocks": 1}, {"progressive": True}]:
        originals.append(saved(picture, "JPEG", **options))
    originals.append(originals[-2][:20] + b"stray" + originals[-2][20:])
    for index, file in enumerate(originals):
        yield "whole", file
        for end in [*range(len(file) - 24, len(file)), *draws.sample(range(1, len(file)), 24)]:
            yield f"file {index} cut at {end}", file[:end]
        for bit in draws.sample(range(8 * len(file)), 24):
            flipped = bytearray(file)
            flipped[bit // 8] ^= 1 << bit % 8
            yield f"file {index} with bit {bit} flipped", bytes(flipped)


def verdict(file):
    try:
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
        if image.mode.startswith("I"):
            # Pillow would clip 16-bit grey, where Feedmill scales it.
            image = Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
        return image.convert("RGB").tobytes(), b""
    except Exception as error:  # noqa: BLE001 Each of Pillow's decoders has errors of its own.
        return b"", repr(error).encode()


if __name__ == "__main__":
    for name, file in globals()[sys.argv[1]]():
        for part in [name.encode(), file, *verdict(file)]:
            sys.stdout.buffer.write(struct.pack("<I", len(part)) + part)

//! Decoding gives libjpeg-turbo's and Pillow's bytes.

use bytes::Bytes;
use feedmill_engine::JpegDecoder;
use feedmill_pipeline::Size;
use serde_json::json;
use turbojpeg::Subsamp;

use crate::{
    pillow::{Pillow, parts_of_output, python},
    support::*,
};

const SUBSAMPLINGS: [Subsamp; 7] = [
    Subsamp::None,
    Subsamp::Sub2x1,
    Subsamp::Sub2x2,
    Subsamp::Sub1x2,
    Subsamp::Sub4x1,
    Subsamp::Sub1x4,
    Subsamp::Gray,
];

/// Whether the file is a sequential Huffman JPEG whose first scan holds all of its one or three components.
fn is_for_the_shaders(file: &[u8]) -> bool {
    let (mut at, mut components) = (2, None);
    while file.starts_with(&[0xFF, 0xD8]) {
        match file[at + 1] {
            0xC0 | 0xC1 => components = Some(file[at + 9]),
            0xDA => return components == Some(file[at + 4]) && matches!(components, Some(1 | 3)),
            _ => {}
        }
        at += 2 + usize::from(u16::from_be_bytes([file[at + 2], file[at + 3]]));
    }
    false
}

#[test]
fn shaders_decode_every_shared_baseline_jpeg_as_libjpeg_turbo_does() {
    let shaders = engine(JpegDecoder::Shader);
    let mut pillow = Pillow::start();
    let mut count = 0;
    for path in ["photos", "odd", "formats"].into_iter().flat_map(shared_images) {
        let file = read(&path);
        if is_for_the_shaders(&file) {
            let (size, reference) = pillow.render(&file, false, &[]);
            let ours = decode(&shaders, &file, size, false).unwrap();
            assert_eq!(difference(&ours, &decode(&LIBRARIES, &file, size, false).unwrap()), 0, "{path:?}");
            assert_eq!(difference(&ours, &reference), 0, "{path:?} against Pillow");
            count += 1;
            let stats = shaders.stats();
            assert_eq!((stats.shader_decodes, stats.host_decodes), (count, 0), "{path:?} fell back");
        }
    }
    println!("{count} files on {}", shaders.adapter());
}

#[test]
fn other_shared_files_decode_as_pillow_gives_them() {
    let mut pillow = Pillow::start();
    let mut wrong = Vec::new();
    for path in ["odd", "formats"].into_iter().flat_map(shared_images) {
        let (file, name) = (read(&path), path.file_name().unwrap().to_str().unwrap());
        let (size, reference) = pillow.render(&file, true, &[]);
        // Pillow keeps the high byte of a 16-bit colour sample, where we scale it.
        let is_16_bit = (file.starts_with(b"\x89PNG") && file[24] == 16) || name == "rgb-3c-16b.tiff";
        let tolerance = u8::from(is_16_bit);
        match decode(&SHADERS, &file, size, true).map(|ours| difference(&ours, &reference)) {
            Ok(levels) if levels <= tolerance => {}
            outcome => wrong.push(format!("{name}: {outcome:?}")),
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn irregular_shared_files_give_pillows_pixels_from_both_decoders() {
    let mut pillow = Pillow::start();
    for path in shared_images("../inputs/images").iter().filter(|path| !path.ends_with("avif_content.jpg")) {
        let file = read(path);
        let (size, reference) = pillow.render(&file, true, &[]);
        for engine in [&SHADERS, &LIBRARIES] {
            let ours = decode(engine, &file, size, true);
            assert_eq!(ours.map(|ours| difference(&ours, &reference)), Ok(0), "{path:?}");
        }
    }
}

/// GIFs with transparency or another canvas, animated and turned WebPs, and TIFFs in each mode.
pub fn awkward_kinds() -> Vec<Bytes> {
    parts_of_output(&mut python(include_str!("write_kinds.py")))
}

#[test]
fn awkward_kinds_that_pillow_saves_decode_as_it_gives_them() {
    let (mut pillow, files) = (Pillow::start(), awkward_kinds());
    assert_eq!(files.len(), 36);
    for (index, file) in files.iter().enumerate() {
        let (size, reference) = pillow.render(file, true, &[]);
        assert_eq!(
            decode(&LIBRARIES, file, size, true).map(|ours| difference(&ours, &reference)),
            Ok(0),
            "file {index}"
        );
    }
}

#[test]
fn arbitrary_and_spliced_jpeg_headers_get_one_verdict_from_both_decoders() {
    let whole = jpeg(Size { width: 24, height: 16 }, 80, Subsamp::Sub2x2);
    let boundaries: Vec<_> =
        (2..whole.len() - 1).filter(|&at| whole[at] == 0xFF && whole[at + 1] != 0).collect();
    let mut dice = Dice::new(5);
    let spliced = |_| {
        let mut file = whole[..dice.pick(&boundaries)].to_vec();
        for _ in 0..dice.roll(1..=3) {
            let marker = dice.pick(&[0xC0, 0xC1, 0xC2, 0xC4, 0xDA, 0xDB, 0xDD, 0xE0, 0xE1, 0xEE, 0xD0, 0xFF]);
            let mut content =
                dice.pick(&[&b""[..], b"", b"Exif\0\0II*\0", b"Exif\0\0MM\0*", b"Adobe", b"JFIF\0"]).to_vec();
            // Small numbers get furthest, as counts and indices.
            content.extend(
                (0..dice.roll(0..=70)).map(|_| dice.pick(&[0, 0, 0, 1, 1, 2, 3, 8, 0x11, 0x22, 0x44, 0xFF])),
            );
            let honest = content.len() as u16 + 2;
            let length = dice.pick(&[honest, honest, honest, honest, 0, 1, 2, honest + 1, u16::MAX]);
            file.extend([&[0xFF, marker], &length.to_be_bytes(), &content[..]].concat());
        }
        file.extend(&whole[dice.pick(&boundaries)..]);
        Bytes::from(file)
    };
    let files: Vec<_> = (0..3000).map(spliced).collect();
    let corner = plan(json!([{"op": "decode"}, {"op": "crop", "size": 8, "top": 0, "left": 0}]));
    let reference = run(&LIBRARIES, &corner, &files);
    assert!(reference.iter().filter(|result| result.is_ok()).count() > 100);
    for ((ours, theirs), file) in run(&SHADERS, &corner, &files).iter().zip(&reference).zip(&files) {
        assert!(ours == theirs, "{:?}: {file:02x}", ours.as_ref().err());
    }
}

#[test]
fn a_photo_of_100_megapixels_is_decoded() {
    let (width, height) = (11_664, 8_750);
    // Every row is a window on one long line of noise, which takes no time to draw.
    let mut dice = Dice::new(9);
    let line: Vec<u8> = (0..(width + height) / 16 + 1)
        .flat_map(|_| [0; 3].map(|_| dice.roll(0..=255) as u8).repeat(16))
        .collect();
    let pixels = Vec::from_iter((0..height).map(|row| &line[3 * row..][..3 * width])).concat();
    let image = turbojpeg::Image {
        pixels: &*pixels,
        width,
        pitch: 3 * width,
        height,
        format: turbojpeg::PixelFormat::RGB,
    };
    let file = Bytes::copy_from_slice(&turbojpeg::compress(image, 80, Subsamp::Sub2x2).unwrap());
    drop(pixels);

    let far_corner = json!({"op": "crop", "size": 2000, "top": height - 2000, "left": width - 2000});
    let plan = plan(json!([{"op": "decode"}, far_corner, {"op": "resize", "size": [224, 224]}]));
    let actions = actions(&plan, 0, Size { width: width as u32, height: height as u32 });
    let (_, reference) = Pillow::start().render(&file, true, &actions);
    assert!(run(&LIBRARIES, &plan, &[file]) == [Ok(reference)]);
}

#[test]
fn shaders_decode_any_window_at_any_size_and_subsampling() {
    let shaders = engine(JpegDecoder::Shader);
    let mut dice = Dice::new(1);
    let random_jpeg = |index: usize| {
        let most = [5, 20, 150][index % 3];
        let size = Size { width: dice.roll(1..=most) as u32, height: dice.roll(1..=most) as u32 };
        jpeg(size, dice.pick(&[1, 30, 75, 95, 100]), SUBSAMPLINGS[index % SUBSAMPLINGS.len()])
    };
    let files: Vec<_> = (0..210).map(random_jpeg).collect();
    for (side, farthest) in [(19, 0), (33, 70)] {
        let place = json!({"integer": [-2, farthest]});
        let window =
            plan(json!([{"op": "decode"}, {"op": "crop", "size": side, "top": place, "left": place}]));
        assert!(run(&shaders, &window, &files) == run(&LIBRARIES, &window, &files));
    }
    assert_eq!(shaders.stats().host_decodes, 0);
}

#[test]
fn a_batch_may_mix_formats() {
    let size = Size { width: 40, height: 30 };
    let baseline = jpeg(size, 80, Subsamp::Sub2x2);
    let pixels = decode(&LIBRARIES, &baseline, size, true).unwrap();
    let mut png = std::io::Cursor::new(Vec::new());
    image::write_buffer_with_format(
        &mut png,
        &pixels,
        40,
        30,
        image::ColorType::Rgb8,
        image::ImageFormat::Png,
    )
    .unwrap();

    let files: Vec<Bytes> = vec![baseline.clone(), png.into_inner().into(), progressive(&baseline), baseline];
    let results = run(&SHADERS, &plan(json!([{"op": "decode"}, {"op": "crop", "size": [30, 40]}])), &files);
    assert!(results == vec![Ok(pixels); 4]);
}

/// The same coefficients in several scans.
pub fn progressive(baseline: &[u8]) -> Bytes {
    let mut transform = turbojpeg::Transform::default();
    transform.progressive = true;
    Bytes::copy_from_slice(&turbojpeg::transform(&transform, baseline).unwrap())
}

#[test]
fn the_known_answer_test_passes_with_either_decoder() {
    engine(JpegDecoder::Shader).known_answer_test().unwrap();
    LIBRARIES.known_answer_test().unwrap();
}

#[test]
fn the_luma_of_a_jpeg_is_libjpeg_turbos_grey_output() {
    let luma = plan(json!([{"op": "decode", "luma": true}]));
    for subsampling in [Subsamp::None, Subsamp::Sub2x2] {
        let file = jpeg(Size { width: 75, height: 50 }, 90, subsampling);
        let grey = turbojpeg::decompress(&file, turbojpeg::PixelFormat::GRAY).unwrap().pixels;
        let expected: Vec<_> = grey.iter().flat_map(|&level| [level; 3]).collect();
        for engine in [&SHADERS, &LIBRARIES] {
            assert!(run(engine, &luma, std::slice::from_ref(&file)) == [Ok(expected.clone())]);
        }
    }
}

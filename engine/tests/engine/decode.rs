//! Decoding gives libjpeg-turbo's and Pillow's bytes.

use bytes::Bytes;
use feedmill_engine::{DecodeError, JpegDecoder};
use feedmill_pipeline::Size;
use serde_json::json;
use turbojpeg::Subsamp;

use crate::{pillow::Pillow, support::*};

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

const ROUNDED: [&str; 6] = [
    "V4_R5_G6_B5.bmp",
    "V5_A1_R5_G5_B5.bmp",
    "rgb16-565.bmp",
    "rgb16.bmp",
    "cmyk_u8_edge_case.tif",
    "rgb-3c-16b.tiff",
];
/// Files with pixels that no frame or run paints, or with premultiplied alpha.
const UNLIKE_PILLOW: [&str; 6] = [
    "pal4rletrns.bmp",
    "border_touching_layers.gif",
    "large-gif-anim-combine.gif",
    "anim.webp",
    "hpredict.tiff",
    "hpredict_packbits.tiff",
];

#[test]
fn other_shared_files_decode_as_pillow_gives_them() {
    let mut pillow = Pillow::start();
    let mut wrong = Vec::new();
    for path in ["odd", "formats"].into_iter().flat_map(shared_images) {
        let (file, name) = (read(&path), path.file_name().unwrap().to_str().unwrap());
        let (size, reference) = pillow.render(&file, true, &[]);
        // Pillow truncates where it changes a sample's depth, and we round.
        let is_16_bit_png = file.starts_with(b"\x89PNG") && file[24] == 16;
        let tolerance = u8::from(is_16_bit_png || ROUNDED.contains(&name));
        match decode(&SHADERS, &file, size, true).map(|ours| difference(&ours, &reference)) {
            Ok(_) if UNLIKE_PILLOW.contains(&name) => {}
            Err(DecodeError::Invalid { format: "TIFF", .. }) if name == "ycbcr_jpeg_8bit.tif" => {}
            Ok(levels) if levels <= tolerance => {}
            outcome => wrong.push(format!("{name}: {outcome:?}")),
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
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

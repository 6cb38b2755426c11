//! A bad file fails its own sample, with the same verdict from either decoder.

use std::sync::Arc;

use bytes::Bytes;
use feedmill_engine::{DecodeError, Delivery, JpegDecoder, ReadError, SampleError, Samples, Stats};
use feedmill_pipeline::{Plan, SampleKey, Size};
use serde_json::json;
use turbojpeg::Subsamp;

use crate::{
    decode::{awkward_kinds, progressive},
    support::*,
};

const SIZE: Size = Size { width: 72, height: 56 };

fn corner() -> Plan {
    plan(json!([{"op": "decode"}, {"op": "crop", "size": 8, "top": 0, "left": 0}]))
}

#[test]
fn each_broken_file_fails_its_own_sample_and_spares_the_batch() {
    let good = jpeg(SIZE, 80, Subsamp::Sub2x2);
    for path in shared_images("broken") {
        let results = run(&SHADERS, &corner(), &[good.clone(), read(&path), good.clone()]);
        assert!(results[0].is_ok() && results[0] == results[2]);
        let expected = match path.file_stem().unwrap().to_str().unwrap() {
            "claims_60000x60000" => "60000×60000 pixels",
            "html_page" => "is not a JPEG",
            "truncated_half" => "truncated",
            "zero_bytes" => "empty",
            other => panic!("{other} is new"),
        };
        let error = results[1].as_ref().unwrap_err().to_string();
        assert!(error.contains(expected), "{path:?}: {error}");
    }
}

#[test]
fn a_jpeg_may_lack_its_end_marker_but_no_pixels() {
    let baseline = jpeg(Size { width: 40, height: 24 }, 60, Subsamp::Sub2x2);
    for file in [progressive(&baseline), baseline] {
        let cuts: Vec<_> = (1..=file.len()).map(|len| file.slice(..len)).collect();
        for engine in [&SHADERS, &LIBRARIES] {
            let results = run(engine, &corner(), &cuts);
            let (lacking_pixels, complete) = results.split_at(file.len() - 3);
            assert!(complete.iter().all(|result| result.is_ok() && *result == complete[2]));
            assert_eq!(lacking_pixels.iter().position(Result::is_ok), None);
        }
    }
}

#[test]
fn bytes_in_place_of_a_jpegs_end_marker_change_nothing() {
    let whole = plan(json!([{"op": "decode"}]));
    for file in originals().into_iter().flat_map(|file| [progressive(&file), file]) {
        let tails = [&[0; 64][..], b"\n", b"\r\n--boundary--\r\n", &[0xFF; 9], b"\xFF\xE1\x10\0 cut short"];
        let files = tails.map(|tail| Bytes::from([&file[..file.len() - 2], tail].concat()));
        let expected = run(&LIBRARIES, &whole, &[file]).remove(0).unwrap();
        for engine in [&SHADERS, &LIBRARIES] {
            let results = run(engine, &whole, &files);
            assert_eq!(results.iter().position(|result| result.as_ref() != Ok(&expected)), None);
        }
    }
}

#[test]
fn a_jpeg_that_lost_much_is_truncated_whatever_follows_the_cut() {
    for file in originals().into_iter().flat_map(|file| [progressive(&file), file]) {
        let cut = &file[..file.len() * 3 / 5];
        // Stray bytes in the header make libjpeg's first warning another one.
        let cuts = [cut, &[&cut[..20], b"stray", &cut[20..]].concat()].map(<[u8]>::to_vec);
        let tails = [&[0xFF, 0xD9][..], &[0; 1 << 16], b"\r\n"];
        let files = cuts.iter().flat_map(|cut| tails.map(|tail| Bytes::from([cut, tail].concat())));
        let files = Vec::from_iter(files);
        for engine in [&SHADERS, &LIBRARIES] {
            let errors = Vec::from_iter(run(engine, &corner(), &files).into_iter().map(Result::err));
            assert_eq!(errors, vec![Some(DecodeError::Truncated); files.len()]);
        }
    }
}

#[test]
fn a_cut_webp_is_truncated_and_a_mutated_one_spares_the_batch() {
    let mut dice = Dice::new(3);
    let webps: Vec<_> = awkward_kinds().into_iter().filter(|file| file.starts_with(b"RIFF")).collect();
    assert_eq!(webps.len(), 10);
    for file in webps {
        let ends = (12..80).chain(file.len() - 40..file.len()).chain((80..file.len()).step_by(97));
        for result in run(&LIBRARIES, &corner(), &ends.map(|end| file.slice(..end)).collect::<Vec<_>>()) {
            assert!(
                result.as_ref().is_err_and(|error| error.to_string().contains("truncated")),
                "{result:?}"
            );
        }

        let mutate = |index: i64| {
            let (mut file, last) = (file.to_vec(), if index % 2 == 0 { 80 } else { file.len() - 1 });
            file[dice.roll(4..=last as i64) as usize] ^= 1 << dice.roll(0..=7);
            Bytes::from(file)
        };
        let files: Vec<_> = (0..60).map(mutate).chain([file.clone()]).collect();
        let results = run(&LIBRARIES, &corner(), &files);
        assert!(results.iter().any(Result::is_err));
        assert_eq!(results.last(), run(&LIBRARIES, &corner(), &[file]).last());
    }
}

/// Asserts that each file gets the same pixels or the same error from both decoders, and tells how they fared.
fn compare_decoders(files: &[Bytes]) -> Stats {
    let shaders = engine(JpegDecoder::Shader);
    let whole = plan(json!([{"op": "decode"}, {"op": "crop", "size": [SIZE.height, SIZE.width]}]));
    let reference = run(&LIBRARIES, &whole, files);
    for (index, ours) in run(&shaders, &whole, files).iter().enumerate() {
        assert!(
            *ours == reference[index],
            "file {index}: {:?}, not {:?}",
            ours.as_ref().err(),
            reference[index].as_ref().err()
        );
    }
    shaders.stats()
}

fn originals() -> Vec<Bytes> {
    let kinds = [(95, Subsamp::Sub2x2), (50, Subsamp::None), (100, Subsamp::Gray)];
    kinds
        .map(|(quality, subsampling)| jpeg(SIZE, quality, subsampling))
        .into_iter()
        .chain([with_restarts()])
        .collect()
}

#[test]
fn shaders_and_libjpeg_turbo_agree_on_mutated_files() {
    let originals = originals();
    let mut dice = Dice::new(3);
    let mutate = |index: usize| {
        let mut file = originals[index % originals.len()].to_vec();
        for _ in 0..dice.roll(1..=3) {
            // The header is a small part of the file, so half of the cases aim at it.
            let at = dice.roll(2..=if index % 8 < 4 { 630 } else { file.len() as i64 - 1 }) as usize;
            match dice.roll(0..=5) {
                0 => drop(file.remove(at)),
                1 => file.insert(at, dice.pick(&[0, 0xFF, 0xD0, 0xD9])),
                2 => file[at] = dice.roll(0..=255) as u8,
                _ => file[at] ^= 1 << dice.roll(0..=7),
            }
        }
        Bytes::from(file)
    };
    let stats = compare_decoders(&Vec::from_iter((0..1600).map(mutate)));
    assert!(stats.shader_decodes > 200 && stats.fallbacks > 100, "both ways should be tried: {stats:?}");
}

#[test]
fn shaders_and_libjpeg_turbo_agree_however_a_scan_or_a_restart_interval_ends() {
    let originals = originals();
    let mut dice = Dice::new(4);
    let mutate = |index: usize| {
        let original = &originals[index % originals.len()];
        let is_end = |&at: &usize| matches!(original[at..], [0xFF, 0xD0 | 0xD1 | 0xD9, ..]);
        let end = dice.pick(&Vec::from_iter((0..original.len()).filter(is_end)));
        let lost = dice.pick(&[0, 0, 0, 0, 1, 2, 3, 40, 200]);
        let mut file = original[..end - lost].to_vec();
        for _ in 0..dice.roll(0..=2) {
            let (length, marker) =
                (dice.pick(&[1, 2, 9, 300]), dice.pick(&[0, 1, 0xC4, 0xD0, 0xD1, 0xD8, 0xE1, 0xFE]));
            match dice.roll(0..=5) {
                0 | 1 => file.resize(file.len() + length, dice.pick(&[0, 0, b' ', 0xFF])),
                2 | 3 => file.extend((0..length).map(|_| dice.roll(0..=255) as u8)),
                4 => file.extend([0xFF, marker]),
                _ => file.extend([0xFF, marker, 0, dice.pick(&[0, 2, 3, 200]), 0]),
            }
        }
        // The marker and all after it, all but the marker, or nothing.
        file.extend(&original[dice.pick(&[end, end, end + 2, original.len()])..]);
        Bytes::from(file)
    };
    let stats = compare_decoders(&Vec::from_iter((0..1200).map(mutate)));
    assert!(stats.shader_decodes > 100 && stats.fallbacks > 50, "both ways should be tried: {stats:?}");
}

#[test]
fn a_truncated_jpeg_is_called_so_even_if_its_size_does_not_suit_the_pipeline() {
    let file = jpeg(Size { width: 16, height: 400 }, 80, Subsamp::Sub2x2);
    let enlarge = plan(json!([{"op": "decode"}, {"op": "resize", "shorter": 16000}]));
    for engine in [&SHADERS, &LIBRARIES] {
        let results = run(engine, &enlarge, &[file.slice(..file.len() / 2), file.clone()]);
        assert!(matches!(
            results[..],
            [Err(DecodeError::Truncated), Err(DecodeError::EnlargedTooFar { .. })]
        ));
    }
}

#[test]
fn a_file_that_is_no_image_is_described_and_never_quoted() {
    for (file, description) in [
        (&b"secret = 1\n"[..], "text"),
        (b"\n<!DOCTYPE html><p>secret", "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\noid secret", "Git LFS"),
        (b"\0\0\0\x1cftypavif secret", "AVIF"),
        (b"secret\0\xFE", "unknown"),
    ] {
        let error = run(&LIBRARIES, &corner(), &[Bytes::from(file)]).remove(0).unwrap_err().to_string();
        assert!(error.contains(description) && !error.contains("secret"), "{error}");
    }
}

/// Three copies of a picture one MCU high, joined by restart markers.
fn with_restarts() -> Bytes {
    let row = jpeg(Size { width: SIZE.width, height: 16 }, 85, Subsamp::Sub2x2);
    let find = |marker: u8| row.windows(2).position(|pair| pair == [0xFF, marker]).unwrap();
    let (scan_header, data) = (&row[find(0xDA)..][..14], &row[find(0xDA) + 14..row.len() - 2]);
    let interval = [0xFF, 0xDD, 0, 4, 0, SIZE.width.div_ceil(16) as u8];
    let parts = [
        &row[..find(0xDA)],
        &interval,
        scan_header,
        data,
        &[0xFF, 0xD0],
        data,
        &[0xFF, 0xD1],
        data,
        &[0xFF, 0xD9],
    ];
    let mut file = parts.concat();
    file[find(0xC0) + 6] = 48;
    file.into()
}

#[test]
fn storage_failures_and_huge_files_are_told_apart() {
    struct Store;
    impl Samples for Store {
        fn count(&self) -> usize {
            2
        }
        fn key(&self, index: usize) -> SampleKey {
            key(index)
        }
        fn label(&self, _: usize) -> Option<i64> {
            None
        }
        fn size(&self, index: usize) -> u64 {
            [100, 1 << 40][index]
        }
        fn read(&self, _: usize, _: &mut Vec<u8>) -> Result<(), ReadError> {
            Err("the disk is gone".into())
        }
    }
    let program = LIBRARIES.program(corner(), Delivery::Compact);
    let results = pollster::block_on(LIBRARIES.run(program, Arc::new(Store))).unwrap();
    assert!(
        matches!(&results[0], Err(SampleError::Unreadable(error)) if error.to_string() == "the disk is gone")
    );
    assert!(matches!(results[1], Err(SampleError::Undecodable(DecodeError::TooManyBytes(_)))));
}

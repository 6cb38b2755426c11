//! Unusual and damaged files give Pillow's pixels, or are bad samples.

use bytes::Bytes;
use feedmill_engine::{DecodeError, Engine};
use serde_json::json;

use crate::{
    pillow::{parts_of_output, python},
    support::*,
};

struct Case {
    name: String,
    pillow: Result<Bytes, String>,
    ours: Result<Vec<u8>, DecodeError>,
}

fn cases(family: &str, engine: &Engine) -> Vec<Case> {
    let parts = parts_of_output(python(include_str!("write_variants.py")).arg(family));
    let written = parts.as_chunks().0;
    assert!(written.len() > 30);
    let files: Vec<_> = written.iter().map(|[_, file, _, _]| file.clone()).collect();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let results = run(engine, &plan(json!([{"op": "decode"}])), &files);
    let cases = written.iter().zip(results).map(|([name, _, pixels, error], ours)| Case {
        name: text(name),
        pillow: if error.is_empty() { Ok(pixels.clone()) } else { Err(text(error)) },
        ours,
    });
    cases.collect()
}

impl Case {
    fn gives_pillows_pixels(&self) -> bool {
        matches!((&self.ours, &self.pillow), (Ok(ours), Ok(theirs)) if ours == theirs)
    }
}

/// No decoder may crash, whatever else `is_right` allows.
fn assert_all(cases: &[Case], mut is_right: impl FnMut(&Case) -> bool) {
    let crashed = |case: &Case| case.ours.as_ref().is_err_and(|error| error.to_string().contains("crashed"));
    let describe = |Case { name, pillow, ours }: &Case| {
        format!("{name}: {:?}, and Pillow {:?}", ours.as_ref().map(Vec::len), pillow.as_ref().map(Bytes::len))
    };
    let wrong: Vec<_> = cases.iter().filter(|case| !is_right(case) || crashed(case)).map(describe).collect();
    assert!(wrong.is_empty(), "{} of {} are wrong: {wrong:#?}", wrong.len(), cases.len());
}

#[test]
fn an_orientation_is_found_wherever_pillow_finds_it() {
    for engine in [&SHADERS, &LIBRARIES] {
        assert_all(&cases("orientations", engine), Case::gives_pillows_pixels);
    }
}

#[test]
fn damaged_jpegs_that_pillow_decodes_give_its_pixels() {
    for engine in [&SHADERS, &LIBRARIES] {
        assert_all(&cases("jpegs", engine), Case::gives_pillows_pixels);
    }
}

#[test]
fn tiffs_of_any_layout_give_pillows_pixels() {
    assert_all(&cases("tiffs", &LIBRARIES), Case::gives_pillows_pixels);
}

#[test]
fn irregular_pngs_bmps_pnms_and_gifs_give_pillows_pixels() {
    assert_all(&cases("others", &LIBRARIES), Case::gives_pillows_pixels);
}

#[test]
fn a_png_whose_pixels_fail_both_their_checksums_is_a_bad_sample() {
    let mut file = std::io::Cursor::new(Vec::new());
    let picture =
        image::RgbImage::from_fn(40, 30, |x, y| [x * 91 + y * 7, x * y, y * 53].map(|v| v as u8).into());
    picture.write_to(&mut file, image::ImageFormat::Png).unwrap();
    let flipped = |at: usize| {
        let mut file = file.get_ref().clone();
        file[at] ^= 4;
        Bytes::from(file)
    };
    // The last 12 bytes are the end chunk, and the 4 before them are the outer checksum.
    let checksum = file.get_ref().len() - 16;
    let files = Vec::from_iter((100..checksum - 5).step_by(7).chain([checksum - 1, checksum]).map(flipped));
    let mut results = run(&LIBRARIES, &plan(json!([{"op": "decode"}])), &files);
    assert!(results.pop() == Some(Ok(picture.into_raw())));
    assert_eq!(results.iter().position(Result::is_ok), None);
}

#[test]
fn a_cut_or_flipped_file_gives_no_pixels_but_pillows_or_those_of_the_whole_file() {
    let mut whole = Vec::new();
    assert_all(&cases("damaged", &LIBRARIES), |case| match (&case.ours, &case.pillow) {
        (Ok(ours), _) if case.name == "whole" => {
            whole.clone_from(ours);
            case.gives_pillows_pixels()
        }
        (Ok(ours), Err(_)) => *ours == whole,
        (Ok(_), Ok(_)) => case.gives_pillows_pixels(),
        (Err(_), _) => case.name != "whole",
    });
}

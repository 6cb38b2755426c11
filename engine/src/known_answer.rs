//! A quick test that an adapter computes what it should.

use std::sync::Arc;

use bytes::Bytes;
use feedmill_pipeline::{Plan, SampleKey, parse};
use turbojpeg::{Image, PixelFormat, Subsamp};

use crate::{Delivery, Engine, EngineError, InMemory};

const WIDTH: usize = 203;
const HEIGHT: usize = 157;
const PIPELINE: &str = r#"{"version": 1, "outputs": [{}], "steps": [
    {"op": "decode"}, {"op": "resize", "shorter": 64}, {"op": "crop", "size": 56}
]}"#;
/// The sum of byte × (index + 1) over what Pillow and torchvision make of [`picture`].
const CHECKSUM: u64 = 5_457_630_246;

impl Engine {
    /// Decodes, resizes and crops a built-in JPEG, and compares the result with Pillow's.
    pub fn known_answer_test(&self) -> Result<(), EngineError> {
        let plan = parse(PIPELINE.as_bytes()).and_then(|pipeline| Plan::new(&pipeline));
        let program = self.program(plan.expect("the built-in pipeline is valid"), Delivery::Compact);
        let fallbacks = self.stats().fallbacks;
        let samples = Arc::new(InMemory(vec![(SampleKey::default(), picture())]));
        let prepared = pollster::block_on(self.run(program, samples))?.remove(0);
        let pixels =
            prepared.map_err(|error| EngineError::WrongAnswer(error.to_string()))?.outputs[0].concat();

        let checksum: u64 = (1..).zip(pixels).map(|(place, byte)| place * u64::from(byte)).sum();
        if checksum != CHECKSUM {
            return Err(EngineError::WrongAnswer(format!(
                "the test picture's checksum is {checksum}, not {CHECKSUM}"
            )));
        }
        if self.stats().fallbacks != fallbacks {
            return Err(EngineError::WrongAnswer("the shaders could not decode a plain JPEG".to_owned()));
        }
        Ok(())
    }
}

/// Rings and stripes, which give every stage of the decoder work to do.
fn picture() -> Bytes {
    let pixel = |x: usize, y: usize| [(x * x + y * y) / 16, x * 5 + y, (x ^ y) * 3].map(|level| level as u8);
    let pixels: Vec<u8> = (0..WIDTH * HEIGHT).flat_map(|index| pixel(index % WIDTH, index / WIDTH)).collect();
    let image =
        Image { pixels: &*pixels, width: WIDTH, pitch: WIDTH * 3, height: HEIGHT, format: PixelFormat::RGB };
    Bytes::copy_from_slice(&turbojpeg::compress(image, 90, Subsamp::Sub2x2).expect("the picture is valid"))
}

//! Engines, pipelines and pictures for the tests.

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use bytes::Bytes;
use feedmill_engine::{
    DecodeError, Delivery, Engine, EngineOptions, InMemory, JpegDecoder, Program, SampleError,
};
use feedmill_pipeline::{Action, Op, Plan, SampleKey, Size, Source, parse};
use proptest::{
    prelude::Rng,
    test_runner::{RngAlgorithm, TestRng},
};
use serde_json::{Value, json};
use turbojpeg::{Image, PixelFormat, Subsamp};

/// Shared engines, for tests that do not read the counters.
pub static SHADERS: LazyLock<Engine> = LazyLock::new(|| engine(JpegDecoder::Shader));
pub static LIBRARIES: LazyLock<Engine> = LazyLock::new(|| engine(JpegDecoder::Cpu));
/// On a CPU adapter, this one resizes on the host.
pub static DEFAULTS: LazyLock<Engine> = LazyLock::new(|| engine(JpegDecoder::Auto));

pub fn engine(jpeg_decoder: JpegDecoder) -> Engine {
    Engine::new(EngineOptions { jpeg_decoder, ..EngineOptions::default() }).unwrap()
}

/// The repository's root. Cargo sets the variable for tests, so that a test binary may be moved.
pub fn repository() -> PathBuf {
    Path::new(&env::var_os("CARGO_MANIFEST_DIR").unwrap()).join("..")
}

/// The images under a folder of `../shared/images`, or none, with a note, if that is not there.
pub fn shared_images(folder: &str) -> Vec<PathBuf> {
    fn walk(path: PathBuf, files: &mut Vec<PathBuf>) {
        match fs::read_dir(&path) {
            Ok(entries) => entries.for_each(|entry| walk(entry.unwrap().path(), files)),
            Err(_) => files.extend(Some(path).filter(|path| path.extension().unwrap() != "md")),
        }
    }
    let root = repository().join("../shared/images");
    let mut files = Vec::new();
    if root.exists() {
        walk(root.join(folder), &mut files);
        assert!(!files.is_empty());
    } else {
        // The test harness would swallow `eprintln!`.
        std::io::stderr().write_all(b"SKIPPED: this test needs ../shared/images\n").unwrap();
    }
    files.sort();
    files
}

/// A plan with these steps, whose one output is the last of them.
pub fn plan(steps: Value) -> Plan {
    plan_of(json!({"version": 1, "steps": steps, "outputs": [{}]}))
}

pub fn plan_of(pipeline: Value) -> Plan {
    Plan::new(&parse(pipeline.to_string().as_bytes()).unwrap()).unwrap()
}

pub fn key(position: usize) -> SampleKey {
    SampleKey { seed: 7, epoch: 0, position: position as u64 }
}

/// The moves that a plan without branches draws for a sample.
pub fn actions(plan: &Plan, position: usize, size: Size) -> Vec<Action> {
    let source = Source { key: key(position), stored_size: size, upright_size: size, label: None };
    let nodes = plan.trace(&[source], source.key, Delivery::Compact).unwrap().nodes;
    nodes
        .iter()
        .filter_map(|node| if let Op::Move { action, .. } = node.op { Some(action) } else { None })
        .collect()
}

/// Each file's outputs, one after the other. The files' positions are their indices.
pub fn run(engine: &Engine, plan: &Plan, files: &[Bytes]) -> Vec<Result<Vec<u8>, DecodeError>> {
    start(engine, plan, Delivery::Declared, files)()
}

/// Starts a batch, and gives a function that waits for it.
pub fn start(
    engine: &Engine,
    plan: &Plan,
    delivery: Delivery,
    files: &[Bytes],
) -> impl FnOnce() -> Vec<Result<Vec<u8>, DecodeError>> + use<> {
    start_program(engine, engine.program(plan.clone(), delivery), files)
}

pub fn start_program(
    engine: &Engine,
    program: Arc<Program>,
    files: &[Bytes],
) -> impl FnOnce() -> Vec<Result<Vec<u8>, DecodeError>> + use<> {
    let samples = files.iter().enumerate().map(|(index, file)| (key(index), file.clone())).collect();
    let batch = engine.run(program, Arc::new(InMemory(samples)));
    move || {
        let flatten = |result| match result {
            Ok(feedmill_engine::Prepared { outputs, .. }) => Ok(outputs.concat().concat()),
            Err(SampleError::Undecodable(error)) => Err(error),
            Err(error) => panic!("{error}"),
        };
        pollster::block_on(batch).unwrap().into_iter().map(flatten).collect()
    }
}

/// The whole image of a known size.
pub fn decode(engine: &Engine, file: &Bytes, size: Size, upright: bool) -> Result<Vec<u8>, DecodeError> {
    let steps =
        json!([{"op": "decode", "upright": upright}, {"op": "crop", "size": [size.height, size.width]}]);
    run(engine, &plan(steps), std::slice::from_ref(file)).remove(0)
}

pub fn read(path: &Path) -> Bytes {
    fs::read(path).unwrap().into()
}

pub struct Dice(TestRng);

impl Dice {
    pub fn new(seed: u8) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]))
    }

    pub fn roll(&mut self, range: std::ops::RangeInclusive<i64>) -> i64 {
        range.start() + (self.0.next_u64() % (range.end() - range.start() + 1) as u64) as i64
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.roll(0..=choices.len() as i64 - 1) as usize].clone()
    }
}

/// A JPEG of gradients, red and blue stripes, and noise.
pub fn jpeg(size: Size, quality: i32, subsampling: Subsamp) -> Bytes {
    let (width, height) = (size.width as usize, size.height as usize);
    let pixel = |index: usize| {
        let (x, y) = (index % width, index / width);
        let noise =
            index.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(23).wrapping_mul(0x2545_F491_4F6C_DD1D)
                >> 32;
        match (x / 24 + y / 24) % 3 {
            0 => [x * 3, y * 5, x + y],
            1 => [[255, 0, 0], [0, 0, 255]][(x / 3 + y / 2) % 2],
            _ => [noise, noise >> 8, noise >> 16],
        }
    };
    let pixels: Vec<u8> = (0..width * height).flat_map(pixel).map(|level| level as u8).collect();
    let image = Image { pixels: &*pixels, width, pitch: 3 * width, height, format: PixelFormat::RGB };
    Bytes::copy_from_slice(&turbojpeg::compress(image, quality, subsampling).unwrap())
}

/// The largest difference between two images' levels.
pub fn difference(ours: &[u8], reference: &[u8]) -> u8 {
    assert_eq!(ours.len(), reference.len());
    ours.iter().zip(reference).map(|(a, b)| a.abs_diff(*b)).max().unwrap()
}

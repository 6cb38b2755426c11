//! Which images of a sample that is rendered in pieces are kept whole, and what memory that takes.
//!
//! An image that is not kept is computed window by window, whenever a later stage reads one.

use super::{
    Schedule,
    stage::{Reader, Stage},
};
use crate::{
    EngineError,
    gpu::{Gpu, PARCEL_BYTES},
};

/// An image of up to so many pieces is kept if there is room.
const SMALL_IN_PIECES: u64 = 8;
/// Neighbouring windows overlap, so each stage that is computed on demand adds to the work of those before it. An
/// image that would take more stages than the first number is kept if there is room, and the second is the limit.
const USUAL_ON_DEMAND: u64 = 4;
const MOST_ON_DEMAND: u64 = 32;
/// A piece's input, that again in an upload buffer, and its read-back.
const COPIES_OF_A_PIECE: u64 = 3;

pub(crate) struct Retention {
    /// The bytes that a piece works on, and the most that it reads of a gather's source.
    pub(super) piece_bytes: u64,
    pub(super) widest_read: u64,
    /// For each stage that is kept, the images that are no longer needed once it is done.
    pub(super) kept: Vec<Option<Vec<usize>>>,
    /// At the peak, with the decoded images and the outputs.
    pub bytes: u64,
}

impl Retention {
    /// Intermediate images take up to `allowance` together.
    pub fn new(
        schedule: &Schedule,
        decoded_bytes: u64,
        gpu: &Gpu,
        allowance: u64,
    ) -> Result<Self, EngineError> {
        let piece_bytes =
            (gpu.heap_limit() / 8).min(gpu.submission_work().saturating_mul(4)).min(PARCEL_BYTES as u64);
        let widest_read = gpu.heap_limit() / 2;
        let (stages, decoded) = (&schedule.stages, schedule.regions.len());
        let mut readers = vec![0; decoded + stages.len()];
        stages.iter().flat_map(Stage::inputs).for_each(|view| readers[view.image] += 1);
        // For each image, how many stages are computed to get a window of it.
        let mut on_demand = vec![0; decoded];
        let (mut kept, mut held, mut peak, mut outputs, mut wide) = (Vec::new(), 0, 0, 0, 0);

        for stage in stages {
            let computed = 1 + stage.inputs().map(|view| on_demand[view.image]).sum::<u64>();
            let is_worth_keeping =
                stage.bytes() <= SMALL_IN_PIECES * piece_bytes || computed > USUAL_ON_DEMAND;
            let is_table = matches!(stage.reader, Reader::Tabulate(_));
            let is_kept =
                stage.is_output || is_table || (is_worth_keeping && held + stage.bytes() <= allowance);
            if computed > MOST_ON_DEMAND {
                let [width, height] = stage.extent;
                return Err(EngineError::TooSmall(format!(
                    "the pipeline makes too many images of about {width}×{height} pixels for this worker's memory; \
                     resize the image earlier, or raise --host-memory"
                )));
            }
            if matches!(stage.reader, Reader::Gather(_)) && stage.source.bytes() > piece_bytes {
                wide = wide.max(2 * stage.source.bytes().min(widest_read));
            }
            if is_kept {
                *(if stage.is_output { &mut outputs } else { &mut held }) += stage.bytes();
            }
            peak = peak.max(held + (computed + COPIES_OF_A_PIECE) * piece_bytes);
            on_demand.push(if is_kept { 0 } else { computed });

            kept.push(is_kept.then(|| {
                let (mut read, mut spent): (Vec<_>, Vec<_>) = (stage.inputs().collect(), Vec::new());
                while let Some(view) = read.pop() {
                    readers[view.image] -= 1;
                    match view.image.checked_sub(decoded).map(|stage| &stages[stage]) {
                        _ if readers[view.image] > 0 => {}
                        Some(earlier) if on_demand[view.image] > 0 => read.extend(earlier.inputs()),
                        earlier => {
                            held -= earlier.map_or(0, Stage::bytes);
                            spent.push(view.image);
                        }
                    }
                }
                spent
            }));
        }
        Ok(Self { piece_bytes, widest_read, kept, bytes: decoded_bytes + peak + wide + outputs })
    }
}

//! Renders a sample that is too large or too slow for one submission: in pieces, through host memory.
//!
//! A piece is a window of a stage. It runs the same code on the same pixels, so the bytes are those of the usual way.
//! Other jobs get their turn between pieces.

use std::{borrow::Cow, cell::Cell};

use bytes::Bytes;

use super::{
    Kernels, OnDevice, Raster, Retention, Schedule, Span, Surface, Window, X, Y,
    stage::{HISTOGRAM_WORDS, Reader, Stage},
    surface::View,
};
use crate::{
    EngineError,
    gpu::{Gpu, Task},
    sharing::Shift,
};

/// A gather that reads further than this from its own pixels is taken for a warp, whose next window is not guessed.
const WIDEST_MARGIN: i64 = 128;

struct Renderer<'a> {
    schedule: &'a Schedule<'a>,
    retention: &'a Retention,
    gpu: &'a Gpu,
    shift: &'a Shift<'a>,
    kernels: &'a Kernels<'a>,
    /// Those that are whole in memory.
    images: Vec<Option<Raster>>,
    /// For each stage that gathers, how far around its pieces it has read.
    margins: Vec<Cell<Option<[i64; 2]>>>,
}

/// A window of a stage that is still to be done.
#[derive(Clone, Copy)]
struct Piece {
    window: Window,
    /// If it reads more of a gather's source than this, cutting has not helped, and is not tried again.
    worth_cutting_up_to: u64,
}

/// Whether a piece was done, or would have read so many bytes.
enum Attempt<T> {
    Done(T),
    TooWide(u64),
}

impl Schedule<'_> {
    /// Gives the trace's image outputs.
    pub fn run_in_pieces(
        &self,
        retention: &Retention,
        gpu: &Gpu,
        shift: &Shift,
        kernels: &Kernels,
        decoded: Vec<Raster>,
    ) -> Result<Vec<Bytes>, EngineError> {
        let (images, margins) =
            (decoded.into_iter().map(Some).collect(), vec![Cell::new(None); self.stages.len()]);
        let mut renderer = Renderer { schedule: self, retention, gpu, shift, kernels, images, margins };
        let mut outputs = Vec::new();
        for (index, (stage, spent)) in self.stages.iter().zip(&retention.kept).enumerate() {
            let mut result = match (spent, &stage.reader) {
                (None, _) => None,
                (_, Reader::Tabulate(call)) => Some(renderer.tabulate(stage, call)?),
                _ => Some(renderer.render(index, stage.whole())?),
            };
            outputs.extend(result.take_if(|_| stage.is_output).map(|output| Bytes::from(output.bytes)));
            renderer.images.push(result);
            spent.iter().flatten().for_each(|&image| renderer.images[image] = None);
        }
        Ok(outputs)
    }
}

impl Renderer<'_> {
    /// Cuts a window of a stage until `run` has done all of it.
    fn in_pieces(
        &self,
        stage: &Stage,
        window: Window,
        mut run: impl FnMut(Stage, Piece) -> Result<Attempt<()>, EngineError>,
    ) -> Result<(), EngineError> {
        let mut left = vec![Piece { window, worth_cutting_up_to: u64::MAX }];
        while let Some(mut piece) = left.pop() {
            let part = stage.part(piece.window);
            let halves = part.halves(piece.window);
            let is_small = part.work() <= self.gpu.work_limit(self.shift)
                && part.known_bytes() <= self.retention.piece_bytes;
            if is_small || halves.is_none() {
                self.shift.proceed()?;
                piece.worth_cutting_up_to *= u64::from(halves.is_some());
                let Attempt::TooWide(bytes) = run(part, piece)? else { continue };
                piece.worth_cutting_up_to = bytes / 5 * 4;
            }
            let halves = halves.ok_or_else(|| {
                EngineError::TooSmall(format!(
                    "a step makes one pixel from places that span over {} bytes of its image, which is more than \
                     this worker's device takes; resize the image before that step",
                    self.retention.widest_read
                ))
            })?;
            left.extend(halves.into_iter().rev().map(|window| Piece { window, ..piece }));
        }
        Ok(())
    }

    fn render(&self, index: usize, window: Window) -> Result<Raster, EngineError> {
        let stage = &self.schedule.stages[index];
        let mut result = Raster::blank(window.map(Span::len), stage.storage);
        self.in_pieces(stage, window, |part, piece| {
            let place = [X, Y].map(|axis| piece.window[axis].shifted(-window[axis].start));
            if let Some(pass) = part.host_pass() {
                let (raster, surface) = self.pixels(part.source)?;
                result.paste(place, [&pass.run_on_host(&raster, surface).bytes[..]].into_iter());
                return Ok(Attempt::Done(()));
            }
            let tensor = part.storage.place(0, part.extent);
            let output = match part.reader {
                Reader::Gather(_) if part.source.bytes() > self.retention.piece_bytes => {
                    match self.gather(part, piece, &self.margins[index])? {
                        Attempt::Done(output) => output,
                        Attempt::TooWide(bytes) => return Ok(Attempt::TooWide(bytes)),
                    }
                }
                _ => self.run(part, None)?.0,
            };
            result.paste(place, tensor.planes().map(|plane| &output[plane]));
            Ok(Attempt::Done(()))
        })?;
        Ok(result)
    }

    /// Only the kernel knows which pixels it reads. So it gets a guessed window of its source, tells what it read, and
    /// runs again if that was more.
    fn gather(
        &self,
        part: Stage,
        piece: Piece,
        margin: &Cell<Option<[i64; 2]>>,
    ) -> Result<Attempt<Bytes>, EngineError> {
        let (source, piece_bytes) = (part.source, self.retention.piece_bytes);
        let guess =
            margin.get().filter(|margin| margin.iter().all(|&side| side <= WIDEST_MARGIN)).map(|margin| {
                [X, Y].map(|axis| {
                    let Span { start, end } = piece.window[axis];
                    Span { start: start - margin[axis], end: end + margin[axis] }
                        .within(Span::of(source.window[axis].len()))
                })
            });
        let is_usable = |guess: &Window| (1..=2 * piece_bytes).contains(&source.part(*guess).bytes());
        let mut given = guess.filter(is_usable).unwrap_or_default();
        loop {
            let (output, read) = self.run(part.clone(), Some(given))?;
            let Some(read) = read.filter(|read| [X, Y].map(|axis| read[axis].hull(given[axis])) != given)
            else {
                return Ok(Attempt::Done(output));
            };
            let bytes = source.part(read).bytes();
            if bytes > self.retention.widest_read
                || (piece_bytes + 1..=piece.worth_cutting_up_to).contains(&bytes)
            {
                return Ok(Attempt::TooWide(bytes));
            }
            let known = margin.get().unwrap_or_default();
            margin.set(Some([X, Y].map(|axis| {
                let own = piece.window[axis];
                known[axis].max(own.start - read[axis].start).max(read[axis].end - own.end)
            })));
            given = read;
        }
    }

    /// Gives the part's pixels. A gather that is `given` only a window of its source also tells which one it read.
    fn run(&self, mut part: Stage, given: Option<Window>) -> Result<(Bytes, Option<Window>), EngineError> {
        let mut task = Task::default();
        let result = task.output(part.words());
        part.reach = given.map(|_| task.output(2 * u64::from(part.threads())));
        let mut source =
            self.upload(given.map_or(part.source, |given| part.source.part(given)), &mut task)?;
        if let Some(given) = given {
            let extent = part.source.window.map(Span::len);
            source.surface = Surface { extent, ..source.surface.as_window_at(given) };
        }
        let others = part.steps.iter().flat_map(|step| [step.other, step.table]).flatten();
        let others = others.map(|view| self.upload(view, &mut task)).collect::<Result<Vec<_>, _>>()?;
        let mut located = [source].into_iter().chain(others);
        part.lower(
            &mut task,
            self.kernels,
            &mut |_, _| located.next().expect("it asks in this order"),
            result,
        )?;

        let output = self.submit(task)?;
        let notes = part.reach.map(|reach| &output[reach.output_byte()..][..8 * part.threads() as usize]);
        let windows = notes.unwrap_or_default().chunks_exact(8).filter_map(|note| {
            let [left, top, right, bottom] = bytemuck::pod_read_unaligned::<[u16; 4]>(note).map(i64::from);
            (left <= right)
                .then_some([Span { start: left, end: right + 1 }, Span { start: top, end: bottom + 1 }])
        });
        let read = windows.reduce(|all, one| [X, Y].map(|axis| all[axis].hull(one[axis])));
        Ok((output, read))
    }

    /// Adds up the histograms of the pieces, and makes the table from the sum.
    fn tabulate(&self, stage: &Stage, call: &feedmill_pipeline::Call) -> Result<Raster, EngineError> {
        let mut totals = vec![0u32; HISTOGRAM_WORDS];
        self.in_pieces(stage, stage.domain(), |part, _| {
            let (mut task, words) = (Task::default(), HISTOGRAM_WORDS * part.histograms() as usize);
            let (counts, source) = (task.output(words as u64), self.upload(part.source, &mut task)?);
            part.count(&mut task, self.kernels, source, counts)?;
            let counts: Vec<u32> = bytemuck::pod_collect_to_vec(&self.submit(task)?[..4 * words]);
            counts.iter().enumerate().for_each(|(word, count)| totals[word % HISTOGRAM_WORDS] += count);
            Ok(Attempt::Done(()))
        })?;
        let mut task = Task::default();
        let (result, totals) = (task.output(stage.words()), task.upload(&totals));
        stage.tabulate(&mut task, self.kernels, call, (totals, 1), result)?;
        let mut table = Raster::blank(stage.extent, stage.storage);
        table.paste(stage.whole(), [&self.submit(task)?[..]].into_iter());
        Ok(table)
    }

    fn submit(&self, mut task: Task) -> Result<Bytes, EngineError> {
        if !self.gpu.has_room_for(task.heap_bytes()) {
            let cause =
                "what one pixel is made from does not fit in this worker's GPU memory; raise --gpu-memory";
            return Err(EngineError::TooSmall(cause.to_owned()));
        }
        self.gpu.run_one(&mut task, self.shift)
    }

    fn upload(&self, view: View, task: &mut Task) -> Result<OnDevice, EngineError> {
        if view.is_empty() {
            return Ok(OnDevice::dense(task.scratch(1), [0; 2]));
        }
        let (raster, surface) = self.pixels(view)?;
        Ok(raster.upload(surface, task))
    }

    /// A raster with the view's pixels, and where they lie in it.
    fn pixels(&self, view: View) -> Result<(Cow<'_, Raster>, Surface), EngineError> {
        if let Some(image) = &self.images[view.image] {
            return Ok((Cow::Borrowed(image), view.of(image.surface())));
        }
        let window = view.stored_window();
        let raster = self.render(view.image - self.schedule.regions.len(), window)?;
        let surface = view.of(raster.surface().as_window_at(window));
        Ok((Cow::Owned(raster), surface))
    }
}

//! A checked pipeline: the tensors that it yields, and what it does to each sample.

use prost::Message;

use crate::{
    Action, DType, Layout, Pipeline, PipelineError, Place, SampleKey, Size, Table,
    args::Args,
    error::Problem,
    format,
    graph::{self, Graph},
    limits,
    operator::{Image, Type},
};

/// The name under which clients hand out the samples' rows in the manifest.
const IDS: &str = "ids";

#[derive(Debug, Clone)]
pub struct Plan {
    outputs: Vec<PlannedOutput>,
    digest: [u8; 32],
}

/// One tensor of each batch.
#[derive(Debug, Clone)]
pub struct PlannedOutput {
    pub name: String,
    pub dtype: DType,
    /// The shape of one sample; a batch adds a leading axis.
    pub shape: Vec<usize>,
    pub content: Content,
}

#[derive(Debug, Clone)]
pub enum Content {
    /// The sample's class index.
    Label,
    Image(ImageOutput),
}

/// An output that the engine computes from the sample's image.
#[derive(Debug, Clone)]
pub struct ImageOutput {
    pub size: Size,
    pub layout: Layout,
    /// Whether the actions apply to the image as its EXIF tag turns it, or as it is stored.
    pub upright: bool,
    /// Turns the 8-bit pixels into the declared type. Without it, they are the result.
    pub table: Option<Table>,
    /// Each step's index in the pipeline, which keys its draws, and its arguments.
    steps: Vec<(usize, Args)>,
}

impl Plan {
    /// Checks a pipeline. Whatever passes can run on any image.
    pub fn new(pipeline: &Pipeline) -> Result<Self, PipelineError> {
        format::check_version(pipeline.version)?;
        format::check_size(pipeline.encoded_len())?;
        check_settings(pipeline).map_err(|problem| problem.at(Place::Pipeline))?;
        let graph = Graph::new(&pipeline.steps)?;

        let mut outputs: Vec<PlannedOutput> = Vec::new();
        for (index, output) in pipeline.outputs.iter().enumerate() {
            let name = if output.name.is_empty() { format!("output_{index}") } else { output.name.clone() };
            let planned = plan_output(&graph, name.clone(), &output.from);
            let planned = planned.and_then(|planned| check_fits(planned, &outputs));
            outputs.push(planned.map_err(|problem| problem.at(Place::Output(name)))?);
        }
        Ok(Self { outputs, digest: digest(pipeline) })
    }

    pub fn outputs(&self) -> &[PlannedOutput] {
        &self.outputs
    }

    /// The outputs that the engine computes, in order.
    pub fn image_outputs(&self) -> impl Iterator<Item = &ImageOutput> {
        self.outputs.iter().filter_map(|output| match &output.content {
            Content::Image(image) => Some(image),
            Content::Label => None,
        })
    }

    /// Identifies the steps and outputs. Origins, and the settings that a job may override, do not count.
    pub fn digest(&self) -> [u8; 32] {
        self.digest
    }
}

impl PlannedOutput {
    /// The number of elements in one sample.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }
}

impl ImageOutput {
    /// What to do to one sample, whose decoded image has this `size`.
    pub fn actions(&self, key: SampleKey, mut size: Size) -> Vec<Action> {
        let mut actions = Vec::new();
        for (index, args) in &self.steps {
            for action in (args.operator.actions)(&mut args.for_sample(key, *index), size) {
                size = action.size_after(size);
                actions.push(action);
            }
        }
        actions
    }
}

fn check_settings(pipeline: &Pipeline) -> Result<(), Problem> {
    if !(1..=limits::OUTPUTS).contains(&pipeline.outputs.len()) {
        let cause = format!("it has {} outputs", pipeline.outputs.len());
        return Err(Problem::new(cause, format!("list from 1 to {} under \"outputs\"", limits::OUTPUTS)));
    }
    match pipeline.batch_size {
        Some(size) if !(1..=limits::BATCH_SIZE).contains(&size) => {
            Err(Problem::new(format!("batch_size is {size}"), format!("give 1 to {}", limits::BATCH_SIZE)))
        }
        _ => Ok(()),
    }
}

fn plan_output(graph: &Graph, name: String, from: &str) -> Result<PlannedOutput, Problem> {
    let source = if from.is_empty() { graph::before(graph.nodes.len()) } else { graph.resolve(from)? };
    let (Image { size, upright }, layout, table) = match graph.type_of(source) {
        Type::Encoded => {
            return Err(Problem::new("it is an encoded file", "take it from a step after decode"));
        }
        Type::Label => {
            return Ok(PlannedOutput { name, dtype: DType::I64, shape: Vec::new(), content: Content::Label });
        }
        Type::Image(image) => (*image, Layout::Hwc, None),
        Type::Tensor { image, layout, table } => (*image, *layout, Some(table).filter(|t| !t.is_identity())),
    };
    let size = size.ok_or_else(|| {
        Problem::new("its size differs from sample to sample", "add a crop, or a resize with a size")
    })?;
    if size.width.max(size.height) > limits::SIDE {
        let cause = format!("it is {}×{} pixels", size.width, size.height);
        return Err(Problem::new(cause, format!("keep each side within {}", limits::SIDE)));
    }
    let steps =
        graph.chain(source)?.into_iter().map(|index| (index, graph.nodes[index].args.clone())).collect();
    Ok(PlannedOutput {
        name,
        dtype: table.map_or(DType::U8, Table::dtype),
        shape: layout.shape(size),
        content: Content::Image(ImageOutput { size, layout, upright, table: table.cloned(), steps }),
    })
}

/// Checks that `output` can stand beside the `earlier` ones.
fn check_fits(output: PlannedOutput, earlier: &[PlannedOutput]) -> Result<PlannedOutput, Problem> {
    // Names become file names in an .npz archive, and keys in other people's programs.
    if output.name.len() > 128 || !output.name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) {
        return Err(Problem::new("its name is unusable", "use up to 128 letters, digits, _ and -"));
    }
    if output.name == IDS || earlier.iter().any(|other| other.name == output.name) {
        return Err(Problem::new(format!("its name is taken by another output or by {IDS:?}"), "rename it"));
    }
    let bytes: u64 =
        earlier.iter().chain([&output]).map(|each| (each.elements() * each.dtype.size()) as u64).sum();
    if bytes > limits::SAMPLE_BYTES {
        let cause =
            format!("it brings one sample to {bytes} bytes, and the limit is {}", limits::SAMPLE_BYTES);
        return Err(Problem::new(cause, "make it smaller"));
    }
    Ok(output)
}

fn digest(pipeline: &Pipeline) -> [u8; 32] {
    let mut essence =
        Pipeline { steps: pipeline.steps.clone(), outputs: pipeline.outputs.clone(), ..Pipeline::default() };
    essence.steps.iter_mut().for_each(|step| step.origin.clear());
    blake3::hash(&essence.encode_to_vec()).into()
}

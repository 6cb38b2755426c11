//! A checked pipeline, and the tensors that it yields.

use prost::Message;

use crate::{
    DType, Format, Layout, Operator, Output, Pipeline, PipelineError, Place, Routine, Size, Table,
    error::Problem,
    format,
    graph::{self, Graph, Input},
    limits, reader,
    types::Type,
};

/// The name under which clients hand out the samples' rows in the manifest.
const IDS: &str = "ids";
const FIELD_PREFIX: &str = "field:";
const BYTES_PREFIX: &str = "bytes:";

#[derive(Debug, Clone)]
pub struct Plan {
    pub(crate) graph: Graph,
    pub(crate) outputs: Vec<PlannedOutput>,
    /// Where each output comes from.
    pub(crate) origins: Vec<Input>,
    decodes_luma: bool,
    digest: [u8; 32],
}

/// One tensor of each batch.
#[derive(Debug, Clone)]
pub struct PlannedOutput {
    pub name: String,
    pub dtype: DType,
    /// The shape of one sample, with 0 for a length that varies. A batch adds a leading axis.
    pub shape: Vec<usize>,
    pub content: Content,
    /// Whether it is a field that a sample may lack.
    pub is_optional: bool,
}

#[derive(Debug, Clone)]
pub enum Content {
    /// The sample's class index.
    Label,
    /// The bytes of the sample's extra field with this name.
    Field(String),
    /// The same as plain u8, padded with zeros if the output has a length.
    Bytes(String),
    Image(ImageOutput),
    /// Any other numbers from the engine, such as soft labels.
    Computed,
}

#[derive(Debug, Clone)]
pub struct ImageOutput {
    pub layout: Layout,
    /// If present, the output can travel as 8-bit pixels, which this turns into the declared type.
    pub table: Option<Table>,
}

/// A step as people are shown it.
#[derive(Debug, Clone)]
pub struct PlannedStep {
    pub place: Place,
    pub operator: &'static Operator,
    /// Its result's type and shape, such as `u8[?, ?, 3]`.
    pub result: String,
}

impl Plan {
    /// Checks a pipeline, before any sample is read.
    pub fn new(pipeline: &Pipeline) -> Result<Self, PipelineError> {
        format::check_version(pipeline.version)?;
        format::check_size(pipeline.encoded_len())?;
        check_settings(pipeline).map_err(|problem| problem.at(Place::Pipeline))?;
        let graph = Graph::new(pipeline)?;
        let decodes_luma = decodes_luma(&graph)?;

        let (mut outputs, mut origins) = (Vec::new(), Vec::new());
        for (index, output) in pipeline.outputs.iter().enumerate() {
            let name = if output.name.is_empty() { format!("output_{index}") } else { output.name.clone() };
            let at = |problem: Problem| problem.at(Place::Output(name.clone()));
            let (planned, origin) =
                plan_output(&graph, name.clone(), output, pipeline.reader.is_some()).map_err(at)?;
            outputs.push(check_fits(planned, &outputs).map_err(at)?);
            origins.push(origin);
        }
        Ok(Self { graph, outputs, origins, decodes_luma, digest: digest(pipeline) })
    }

    pub fn outputs(&self) -> &[PlannedOutput] {
        &self.outputs
    }

    pub fn steps(&self) -> impl Iterator<Item = PlannedStep> {
        let shown = |step: &graph::CheckedStep| PlannedStep {
            place: step.place.clone(),
            operator: step.args.operator,
            result: step.result.to_string(),
        };
        self.graph.steps.iter().map(shown)
    }

    /// All the code that the steps may call.
    pub fn routines(&self) -> &[Routine] {
        &self.graph.routines
    }

    /// Whether a step mixes samples. Row `i` of a batch of `n` is then traced with row `n - 1 - i`.
    pub fn mixes_samples(&self) -> bool {
        self.graph.steps.iter().any(|step| step.args.operator.mixes)
    }

    /// Whether an output or a step takes the label. An expression reads -1 where there is none.
    pub fn needs_label(&self) -> bool {
        let inputs = self.graph.steps.iter().flat_map(|step| &step.inputs);
        inputs.chain(&self.origins).any(|input| matches!(input, Input::Label))
    }

    /// Whether a YCbCr JPEG gives its stored luma in all three channels.
    pub fn decodes_luma(&self) -> bool {
        self.decodes_luma
    }

    /// Identifies the steps and outputs. Origins, and the settings that a job may override, do not count.
    pub fn digest(&self) -> [u8; 32] {
        self.digest
    }
}

impl PlannedOutput {
    /// The number of elements in one sample, or 0 if that varies.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn varies(&self) -> bool {
        self.elements() == 0
    }
}

fn check_settings(pipeline: &Pipeline) -> Result<(), Problem> {
    if !(1..=limits::OUTPUTS).contains(&pipeline.outputs.len()) {
        let cause = format!("it has {} outputs", pipeline.outputs.len());
        return Err(Problem::new(cause, format!("list from 1 to {} under \"outputs\"", limits::OUTPUTS)));
    }
    pipeline.reader.iter().try_for_each(reader::check)?;
    match pipeline.batch_size {
        Some(size) if !(1..=limits::BATCH_SIZE).contains(&size) => {
            Err(Problem::new(format!("batch_size is {size}"), format!("give 1 to {}", limits::BATCH_SIZE)))
        }
        _ => Ok(()),
    }
}

/// A file is decoded once, however many steps ask for it.
fn decodes_luma(graph: &Graph) -> Result<bool, PipelineError> {
    let mut decodes = graph.steps.iter().filter(|step| step.args.operator.name == "decode");
    let luma = decodes.next().is_some_and(|first| first.args.for_any_sample().flag("luma"));
    decodes.find(|step| step.args.for_any_sample().flag("luma") != luma).map_or(Ok(luma), |step| {
        let cause = "the image is decoded both as grey and in colour";
        Err(Problem::new(cause, "decode it in colour, and convert that to grey").at(step.place.clone()))
    })
}

fn plan_output(
    graph: &Graph,
    name: String,
    Output { from, length, optional, .. }: &Output,
    is_imported: bool,
) -> Result<(PlannedOutput, Input), Problem> {
    if let Some(field) = from.strip_prefix(BYTES_PREFIX) {
        // An imported reader has its own rule for samples that lack a member.
        let is_optional = *optional || is_imported;
        let (content, shape) = (Content::Bytes(field.to_owned()), vec![length.unwrap_or(0) as usize]);
        return Ok((PlannedOutput { name, dtype: DType::U8, shape, content, is_optional }, Input::Image));
    }
    if length.is_some() {
        return Err(Problem::new(
            "it has a length",
            format!("take it from {BYTES_PREFIX}NAME, or remove that"),
        ));
    }
    if let Some(field) = from.strip_prefix(FIELD_PREFIX) {
        let content = Content::Field(field.to_owned());
        return Ok((
            PlannedOutput { name, dtype: DType::U8, shape: vec![0], content, is_optional: *optional },
            Input::Image,
        ));
    }
    if *optional {
        return Err(Problem::new(
            "it is optional",
            format!("take it from {FIELD_PREFIX}NAME, or remove that"),
        ));
    }
    let origin = if from.is_empty() { graph::before(graph.steps.len()) } else { graph.resolve(from)? };
    let (dtype, shape, content) = match graph.type_of(origin) {
        Type::Encoded => {
            return Err(Problem::new("it is an encoded file", "take it from a step after decode"));
        }
        Type::Label => (DType::I64, Vec::new(), Content::Label),
        Type::Reshaped(Format { dtype, .. }, shape) | Type::Computed { dtype, shape } => {
            (*dtype, shape.clone(), Content::Computed)
        }
        result @ (Type::Image(image) | Type::Tabulated(image, _)) => {
            let size = image.size.unwrap_or(Size { width: 0, height: 0 });
            if size.width.max(size.height) > limits::SIDE {
                let cause = format!("it is {}×{} pixels", size.width, size.height);
                return Err(Problem::new(cause, format!("keep each side within {}", limits::SIDE)));
            }
            let table = match result {
                Type::Tabulated(_, table) if !table.is_identity() => Some(table.clone()),
                _ => None,
            };
            (
                image.format.dtype,
                image.format.shape(size),
                Content::Image(ImageOutput { layout: image.format.layout, table }),
            )
        }
    };
    Ok((PlannedOutput { name, dtype, shape, content, is_optional: false }, origin))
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
    let mut essence = Pipeline {
        steps: pipeline.steps.clone(),
        outputs: pipeline.outputs.clone(),
        variables: pipeline.variables.clone(),
        ..Pipeline::default()
    };
    essence.steps.iter_mut().for_each(|step| step.origin.clear());
    blake3::hash(&essence.encode_to_vec()).into()
}

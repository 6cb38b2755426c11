//! Collects the steps of an imported pipeline, checks each as it comes, and keeps all that was refused.

use feedmill_proto::v1::{Reader, ValueList, value::Kind};

use super::{Lowered, Refusal, number::Number, refuse};
use crate::{
    CATALOGUE, FORMAT_VERSION, Format, Output, ParamKind, Pipeline, PipelineError, Place, Plan, Size, Step,
    Value,
    error::Problem,
    expression::{LABEL, READ, SIDES_OF},
    functions::Bounds,
    graph::Graph,
    limits, reader,
};

/// No pipeline within [`limits::PIPELINE_BYTES`] has more values.
const VALUES: usize = limits::PIPELINE_BYTES / 8;
const SHOWN_REFUSALS: usize = 100;
const SHOWN_CHARACTERS: usize = 400;

/// The result of a step, or one of the sample's fields.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Handle {
    pub name: String,
    /// Meaningless unless it is an image.
    pub format: Format,
    pub size: Option<Size>,
}

impl Handle {
    pub fn field(name: &str) -> Self {
        Self { name: name.to_owned(), format: Format::RGB, size: None }
    }

    /// The width and the height.
    pub fn sides(&self) -> [Number; 2] {
        match self.size {
            Some(Size { width, height }) => [width, height].map(|side| f64::from(side).into()),
            None => SIDES_OF.map(|function| Number::read(function, &self.name, Bounds::SIDE)),
        }
    }
}

pub(super) fn label() -> Number {
    Number::read(READ, LABEL, Bounds::LABEL)
}

/// An argument of a step. A number also serves as a flag, or as the index of a choice.
pub(super) enum Given {
    Numbers(Vec<Number>),
    Text(String),
}

impl From<&str> for Given {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl<T: Into<Number>> From<T> for Given {
    fn from(number: T) -> Self {
        Self::Numbers(vec![number.into()])
    }
}

impl<T: Into<Number>> From<Vec<T>> for Given {
    fn from(numbers: Vec<T>) -> Self {
        Self::Numbers(numbers.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Number>, const N: usize> From<[T; N]> for Given {
    fn from(numbers: [T; N]) -> Self {
        Vec::from(numbers).into()
    }
}

/// The arguments of a step, as in `args![size = [8.0, 8.0], filter = "cubic"]`.
macro_rules! args {
    ($($name:ident = $value:expr),* $(,)?) => {
        vec![$((stringify!($name), $crate::import::builder::Given::from($value))),*]
    };
}
pub(super) use args;

pub(super) struct Builder {
    library: &'static str,
    pub pipeline: Pipeline,
    graph: Graph,
    /// Where the user wrote what is being lowered.
    pub origin: String,
    /// What the imported pipeline calls the sample's one image, and its label, once it has read them.
    pub image_source: Option<String>,
    pub label_source: Option<String>,
    /// A step that decodes only to learn the size must agree with the others.
    pub decodes_luma: bool,
    steps_tried: usize,
    values_left: usize,
    refusals: Vec<String>,
}

impl Builder {
    pub fn new(library: &'static str) -> Self {
        Self {
            library,
            pipeline: Pipeline { version: FORMAT_VERSION, ..Pipeline::default() },
            graph: Graph::empty(),
            origin: String::new(),
            image_source: None,
            label_source: None,
            decodes_luma: false,
            steps_tried: 0,
            values_left: VALUES,
            refusals: Vec::new(),
        }
    }

    pub fn step(&mut self, op: &str, inputs: &[&Handle], args: Vec<(&str, Given)>) -> Lowered<Handle> {
        let name = format!("{op}_{}", self.pipeline.steps.len() + 1);
        // Refused steps count too, since each took time to check.
        self.steps_tried += 1;
        if self.steps_tried > limits::STEPS {
            return refuse(format!("the pipeline needs over {} steps", limits::STEPS));
        }
        let args =
            args.into_iter().map(|(param, given)| Ok((param.to_owned(), self.value(op, param, given)?)));
        let step = Step {
            args: args.collect::<Lowered<_>>()?,
            op: op.to_owned(),
            name: name.clone(),
            inputs: inputs.iter().map(|input| input.name.clone()).collect(),
            origin: self.origin.clone(),
        };
        self.pipeline.steps.push(step);
        match self.graph.append(&self.pipeline).map(|result| result.image()) {
            Ok(Ok(image)) => Ok(Handle { name, format: image.format, size: image.size }),
            Ok(Err(_)) => Ok(Handle::field(&name)),
            Err(problem) => {
                self.pipeline.steps.pop();
                refuse(format!("as Feedmill's {op}, {}", problem.cause()))
            }
        }
    }

    pub fn decode(&mut self, args: Vec<(&str, Given)>) -> Lowered<Handle> {
        self.step("decode", &[&Handle::field("image")], args)
    }

    fn value(&mut self, op: &str, param: &str, given: Given) -> Lowered<Value> {
        let numbers = match given {
            Given::Text(text) => return Ok(Value { kind: Some(Kind::Text(text)) }),
            Given::Numbers(numbers) => numbers,
        };
        let operator = CATALOGUE.iter().find(|operator| operator.name == op).expect("it exists");
        let kind = operator.params.iter().find(|known| known.name == param).map(|known| known.kind);
        let kind = match (kind, numbers.as_slice()) {
            (Some(ParamKind::Flag), [flag]) if flag.constant().is_some() => {
                Kind::Flag(flag.constant() != Some(0.0))
            }
            (Some(ParamKind::Flag), [flag]) => {
                return flag.truth().to_value(&mut self.values_left);
            }
            (Some(ParamKind::Choice(choices)), [index]) if index.constant().is_some() => {
                Kind::Text(choices[index.bounds().low as usize].to_owned())
            }
            (_, [number]) => return self.readable(number),
            _ => Kind::List(ValueList {
                items: numbers.iter().map(|number| self.readable(number)).collect::<Lowered<_>>()?,
            }),
        };
        Ok(Value { kind: Some(kind) })
    }

    /// Both libraries store f32, whose digits are shown as the user wrote them.
    fn readable(&mut self, number: &Number) -> Lowered<Value> {
        let single =
            number.constant().filter(|&exact| exact.fract() != 0.0 && f64::from(exact as f32) == exact);
        let short = single.and_then(|exact| (exact as f32).to_string().parse::<f64>().ok());
        short.map_or(number.clone(), Number::from).to_value(&mut self.values_left)
    }

    /// Keeps a number in a variable, so that it is written once.
    pub fn named(&mut self, name: &str, number: Number) -> Lowered<Number> {
        if !number.is_call() {
            return Ok(number);
        }
        if self.pipeline.variables.len() == limits::STEPS {
            return refuse(format!("the pipeline needs over {} variables", limits::STEPS));
        }
        let name = format!("{name}_{}", self.pipeline.variables.len() + 1);
        self.pipeline.variables.insert(name.clone(), number.to_value(&mut self.values_left)?);
        Ok(number.read_as(READ, &name))
    }

    /// Keeps a number in a variable if it has grown deep.
    pub fn shortened(&mut self, number: Number) -> Lowered<Number> {
        if number.depth() > limits::NESTING / 4 { self.named("value", number) } else { Ok(number) }
    }

    pub fn read(&mut self, data: &str, reader: Reader) -> Lowered<()> {
        reader::check(&reader).or_else(|problem| refuse(problem.cause()))?;
        self.pipeline.data = Some(data.to_owned());
        self.pipeline
            .reader
            .replace(reader)
            .map_or(Ok(()), |_| refuse("it is a second reader, and one is supported"))
    }

    /// A new draw, which has one value for each sample however often it is used.
    pub fn draw(&mut self, function: &'static str, args: Vec<Number>) -> Lowered<Number> {
        self.named(function, Number::call(function, args))
    }

    /// Makes a sample fail unless the condition holds.
    pub fn require(&mut self, image: &Handle, condition: Number, otherwise: &str) -> Lowered<Handle> {
        match condition.constant() {
            Some(0.0) => refuse(otherwise),
            Some(_) => Ok(image.clone()),
            None => self.step("require", &[image], args![that = condition, otherwise = otherwise]),
        }
    }

    pub fn output(&mut self, name: &str, from: &Handle) {
        self.pipeline.outputs.push(Output {
            name: name.to_owned(),
            from: from.name.clone(),
            ..Output::default()
        });
    }

    pub fn report(&mut self, subject: &str, Refusal(reason): Refusal) {
        let place = if self.origin.is_empty() { String::new() } else { format!(" at {}", self.origin) };
        let line = format!("{subject}{place}: {reason}");
        let line: String =
            line.chars().filter(|character| !character.is_control()).take(SHOWN_CHARACTERS).collect();
        if !reason.is_empty() && self.refusals.len() < SHOWN_REFUSALS && !self.refusals.contains(&line) {
            self.refusals.push(line);
        }
    }

    pub fn finish(self) -> Result<Pipeline, PipelineError> {
        if self.refusals.is_empty() {
            return Plan::new(&self.pipeline).map(|_| self.pipeline);
        }
        let cause = format!(
            "Feedmill cannot run this {} pipeline:\n  - {}",
            self.library,
            self.refusals.join("\n  - ")
        );
        Err(Problem::new(cause, "docs/importing.md lists what is supported").at(Place::Pipeline))
    }
}

//! Arithmetic on images, put off until another operator needs its result, and then written as one step.
//!
//! Every type is computed in f32, which holds whole numbers up to 2²⁴ exactly.

use std::{cell::OnceCell, collections::HashMap, fmt::Write, rc::Rc};

use super::data::{Kind, Tensor, broadcast};
use crate::{
    DType, Layout,
    import::{
        Lowered,
        builder::{Builder, Given, Handle, args},
        number::Number,
        refuse,
    },
};

/// Stands in a shape for an image's width or height.
const SIDE: usize = 0;
/// The parameters of our steps with code.
const PARAMS: [&str; 4] = ["a", "b", "c", "d"];
/// Keeps a step's code within its limit.
const MOST_TERMS: usize = 48;

#[derive(Clone)]
pub(super) struct Formula(Rc<Node>);

struct Node {
    term: Term,
    kind: Kind,
    /// At most one length is above 1, and that is 3.
    shape: Vec<usize>,
    needs: Needs,
    linear: Option<Linear>,
    /// Where the user wrote it, if that is known.
    origin: OnceCell<String>,
    stored: OnceCell<Handle>,
}

enum Term {
    Image(Handle),
    /// One for all channels, or one for each.
    Numbers(Vec<Number>),
    /// WGSL of type vec3f, in which `$0` is the first operand.
    Code(String, Vec<Formula>),
}

/// What a step that computes a formula must be given.
#[derive(Clone, Default)]
struct Needs {
    images: Vec<Handle>,
    has_statistics: bool,
    /// The terms that vary from sample to sample.
    drawn: Vec<*const Node>,
    terms: usize,
}

/// The formula is its one image times a factor plus an offset, so our clients can apply it as a table.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Linear {
    pub factors: [f64; 3],
    pub offsets: [f64; 3],
}

const IDENTITY: Linear = Linear { factors: [1.0; 3], offsets: [0.0; 3] };

impl Needs {
    fn of(operands: &[Formula]) -> Self {
        let mut all = Self { terms: 1, ..Self::default() };
        for needs in operands.iter().map(|operand| &operand.0.needs) {
            all.images.extend(
                needs.images.iter().filter(|image| !all.images.contains(image)).cloned().collect::<Vec<_>>(),
            );
            all.drawn.extend(
                needs.drawn.iter().filter(|node| !all.drawn.contains(node)).copied().collect::<Vec<_>>(),
            );
            all.has_statistics |= needs.has_statistics;
            all.terms += needs.terms;
        }
        all
    }

    fn fit_one_step(&self) -> bool {
        self.images.len() <= if self.has_statistics { 1 } else { 2 }
            && self.drawn.len() <= PARAMS.len()
            && self.terms <= MOST_TERMS
    }
}

impl From<Handle> for Formula {
    fn from(image: Handle) -> Self {
        let kind = Kind::of(image.format.dtype);
        Self::holding(image, kind)
    }
}

fn image_shape(layout: Layout, channels: usize) -> Vec<usize> {
    if layout == Layout::Hwc { vec![SIDE, SIDE, channels] } else { vec![channels, SIDE, SIDE] }
}

impl Formula {
    fn new(term: Term, kind: Kind, shape: Vec<usize>, needs: Needs, linear: Option<Linear>) -> Self {
        Self(Rc::new_cyclic(|node| {
            let mut needs = needs;
            if matches!(&term, Term::Numbers(numbers) if numbers.iter().any(|number| number.constant().is_none()))
            {
                needs.drawn.push(node.as_ptr());
            }
            Node { term, kind, shape, needs, linear, origin: OnceCell::new(), stored: OnceCell::new() }
        }))
    }

    /// An image whose own type may only hold the values of `kind`.
    pub fn holding(image: Handle, kind: Kind) -> Self {
        let (shape, linear) = (
            image_shape(image.format.layout, image.format.channels),
            (image.format.dtype != DType::I8).then_some(IDENTITY),
        );
        Self::new(
            Term::Image(image.clone()),
            kind,
            shape,
            Needs { images: vec![image], terms: 1, ..Needs::default() },
            linear,
        )
    }

    pub fn of_tensor(tensor: &Tensor) -> Lowered<Self> {
        if ![1, 3].contains(&tensor.values.len()) {
            return refuse("an image can only be combined with one number, or one for each channel");
        }
        Ok(Self::new(
            Term::Numbers(tensor.values.clone()),
            tensor.kind,
            tensor.shape.clone(),
            Needs::default(),
            None,
        ))
    }

    /// One number, or one for each of this formula's channels.
    pub fn per_channel(&self, values: &[Number]) -> Lowered<Self> {
        let shape = if self.axis_names() == "CHW" { vec![values.len(), 1, 1] } else { vec![values.len()] };
        Self::of_tensor(&Tensor {
            kind: Kind::F32,
            shape: if values.len() == 1 { Vec::new() } else { shape },
            values: values.into(),
        })
    }

    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    pub fn linear(&self) -> Option<Linear> {
        self.0.linear
    }

    pub fn constants(&self) -> Option<[f64; 3]> {
        let Term::Numbers(numbers) = &self.0.term else { return None };
        let constant = |channel: usize| numbers[channel % numbers.len()].constant();
        Some([constant(0)?, constant(1)?, constant(2)?])
    }

    pub fn channels(&self) -> usize {
        if self.shape().contains(&3) { 3 } else { 1 }
    }

    pub fn is_spatial(&self) -> bool {
        self.shape().contains(&SIDE)
    }

    /// Those of a statistic follow its image's, as far as its shape tells.
    pub fn axis_names(&self) -> &'static str {
        match self.shape() {
            [SIDE, SIDE] => "HW",
            [SIDE, SIDE, _] | [1, 1, 3] => "HWC",
            [_, SIDE, SIDE] | [3, 1, 1] => "CHW",
            [1, 1, 1]
                if self.0.needs.images.first().is_some_and(|image| image.format.layout == Layout::Chw) =>
            {
                "CHW"
            }
            [1, 1, 1] => "HWC",
            [_] => "C",
            shape => &"        "[..shape.len()],
        }
    }

    /// The length of each axis.
    pub fn lengths(&self) -> Vec<Number> {
        let mut sides =
            self.0.needs.images.first().into_iter().flat_map(|image| image.sides().into_iter().rev());
        self.shape()
            .iter()
            .map(|&len| if len == SIDE { sides.next() } else { None }.unwrap_or((len as f64).into()))
            .collect()
    }

    /// Applies code to operands whose shapes broadcast.
    pub fn apply(
        code: &str,
        operands: &[Self],
        kind: Kind,
        linear: Option<Linear>,
        builder: &mut Builder,
    ) -> Lowered<Self> {
        let shape = broadcast(operands.iter().map(Self::shape))?;
        let sides = shape.iter().filter(|&&len| len == SIDE).count();
        if shape.iter().filter(|&&len| len == 3).count() > 1 || sides > 2 || (sides > 0 && shape.len() > 3) {
            return refuse("its result would be no image");
        }
        Self::shaped(code, operands, kind, shape, linear, builder)
    }

    /// Operands that would not fit one step with it are stored first.
    pub fn shaped(
        code: &str,
        operands: &[Self],
        kind: Kind,
        shape: Vec<usize>,
        mut linear: Option<Linear>,
        builder: &mut Builder,
    ) -> Lowered<Self> {
        let mut operands = operands.to_vec();
        for index in 0..operands.len() {
            if !Needs::of(&operands).fit_one_step() && operands[index].is_spatial() {
                let stored =
                    Self::holding(operands[index].in_three_axes().held(builder)?, operands[index].kind());
                (operands[index], linear) = (stored.reshaped(operands[index].shape().into()), None);
            }
        }
        let needs = Needs::of(&operands);
        if !needs.fit_one_step() {
            return refuse("it combines too many images, statistics or random numbers at once");
        }
        Ok(Self::new(Term::Code(code.to_owned(), operands), kind, shape, needs, linear)
            .written_at(Some(&builder.origin)))
    }

    fn written_at(self, origin: Option<&String>) -> Self {
        origin.map(|origin| self.0.origin.set(origin.clone()));
        self
    }

    /// The same values along other axes.
    pub fn reshaped(&self, shape: Vec<usize>) -> Self {
        match &self.0.term {
            _ if shape == self.shape() => self.clone(),
            Term::Image(image) => {
                Self::new(Term::Image(image.clone()), self.kind(), shape, self.0.needs.clone(), self.linear())
            }
            Term::Numbers(numbers) => {
                Self::new(Term::Numbers(numbers.clone()), self.kind(), shape, Needs::default(), None)
            }
            Term::Code(code, operands) => Self::new(
                Term::Code(code.clone(), operands.clone()),
                self.kind(),
                shape,
                self.0.needs.clone(),
                self.linear(),
            )
            .written_at(self.0.origin.get()),
        }
    }

    pub fn laid_out(&self, layout: Layout) -> Self {
        self.reshaped(image_shape(layout, self.channels()))
    }

    pub fn in_three_axes(&self) -> Self {
        if self.shape().len() == 2 { self.laid_out(Layout::Hwc) } else { self.clone() }
    }

    /// Column `index` of `statistics()`, for each channel of an 8-bit image.
    pub fn statistic(image: &Handle, index: usize, kind: Kind, shape: Vec<usize>) -> Self {
        let needs = Needs { images: vec![image.clone()], has_statistics: true, terms: 1, ..Needs::default() };
        Self::new(Term::Code(format!("whole[{index}]"), Vec::new()), kind, shape, needs, None)
    }

    /// The image that it is [linear](Self::linear) in.
    pub fn source(&self) -> Option<&Handle> {
        self.linear().and(self.0.needs.images.first())
    }

    /// Times `factors`, plus `offsets`, as f32.
    pub fn scaled(&self, factors: &[Number], offsets: &[Number], builder: &mut Builder) -> Lowered<Self> {
        let operands = [self.clone(), self.per_channel(factors)?, self.per_channel(offsets)?];
        let linear = self.linear().zip(operands[1].constants().zip(operands[2].constants()));
        let linear = linear.map(|(linear, (factors, offsets))| linear.then(factors, offsets));
        Self::apply("$0 * $1 + $2", &operands, Kind::F32, linear, builder)
    }

    /// Rounds halves away from 0, and saturates.
    pub fn cast(&self, kind: Kind, builder: &mut Builder) -> Lowered<Self> {
        let (low, high) = kind.range();
        let is_source = self.linear() == Some(IDENTITY)
            && self.source().is_some_and(|image| Kind::of(image.format.dtype) == kind);
        let (code, linear) = match kind {
            _ if kind == self.kind() => return Ok(self.clone()),
            Kind::Bool => ("vec3f($0 != vec3f(0.0))".to_owned(), None),
            _ if kind.is_float() || is_source => ("$0".to_owned(), self.linear()),
            _ => (format!("clamp(trunc($0 + 0.5 * sign($0)), vec3f({low:e}), vec3f({high:e}))"), None),
        };
        // Only storing rounds to f16.
        let input = if self.kind() == Kind::Float(16) { self.held(builder)?.into() } else { self.clone() };
        let linear = linear.and(input.linear());
        Self::apply(&code, &[input], kind, linear, builder)
    }

    /// Takes these channels. One that `is_dropped` leaves only rows and columns.
    pub fn channels_in(&self, order: &[f64], is_dropped: bool, builder: &mut Builder) -> Lowered<Self> {
        if ![1, 3].contains(&order.len())
            || order.iter().any(|channel| !(0.0..self.channels() as f64).contains(channel))
        {
            return refuse("an image must keep one or three of its channels");
        }
        let layout = if self.axis_names() == "CHW" { Layout::Chw } else { Layout::Hwc };
        let shape = if is_dropped { vec![SIDE; 2] } else { image_shape(layout, order.len()) };
        if order == &[0.0, 1.0, 2.0][..self.channels()] {
            return Ok(self.reshaped(shape));
        }
        let swizzle: String =
            order.iter().cycle().take(3).map(|&channel| ['r', 'g', 'b'][channel as usize]).collect();
        Self::shaped(&format!("$0.{swizzle}"), std::slice::from_ref(self), self.kind(), shape, None, builder)
    }

    /// As the input of one of our operators.
    pub fn image(&self, builder: &mut Builder) -> Lowered<Handle> {
        match self.kind() {
            Kind::U8 | Kind::Float(_) => self.held(builder),
            other => refuse(format!(
                "it is supported on images of uint8 and floats, but is given {}",
                other.name()
            )),
        }
    }

    /// As an output.
    pub fn store(&self, builder: &mut Builder) -> Lowered<Handle> {
        match self.kind() {
            Kind::U8 | Kind::Bool | Kind::Signed(8) | Kind::Float(..=32) => self.held(builder),
            other => refuse(format!(
                "an image of {} cannot be an output; cast it to 8 bits or to a float",
                other.name()
            )),
        }
    }

    /// In a type that holds its values.
    pub fn held(&self, builder: &mut Builder) -> Lowered<Handle> {
        if let Some(stored) = self.0.stored.get() {
            return Ok(stored.clone());
        }
        let layout = match self.axis_names() {
            "HWC" if self.is_spatial() => Layout::Hwc,
            "CHW" if self.is_spatial() => Layout::Chw,
            _ => {
                return refuse(
                    "only an image with all three axes is supported here, and no statistic of one",
                );
            }
        };
        let dtype = DType::OF_IMAGES
            .into_iter()
            .find(|dtype| self.kind().delivered().is_ok_and(|name| name == dtype.name()))
            .unwrap_or(DType::F32);
        let mut args = args![dtype = dtype.name(), layout = layout.name()];
        let source = self.source().filter(|source| source.format.channels == self.channels());
        let stored = match source.zip(self.linear()) {
            Some((source, IDENTITY)) if (source.format.dtype, source.format.layout) == (dtype, layout) => {
                source.clone()
            }
            Some((source, IDENTITY)) => builder.step("cast", &[source], args)?,
            Some((source, Linear { factors, offsets }))
                if factors.iter().all(|factor| (1e-6..100.0).contains(factor)) && !dtype.has_levels() =>
            {
                let mean = std::array::from_fn::<_, 3, _>(|channel| {
                    Number::from(-offsets[channel] / factors[channel]).single()
                });
                args.extend(args![
                    mean = mean,
                    std = factors.map(|factor| Number::from(1.0 / factor).single()),
                    divisor = 1.0
                ]);
                builder.step("crop_mirror_normalize", &[source], args)?
            }
            _ => self.write(dtype, args, builder)?,
        };
        if let Some((origin, step)) =
            self.0.origin.get().zip(builder.pipeline.steps.last_mut()).filter(|_| source != Some(&stored))
        {
            step.origin.clone_from(origin);
        }
        Ok(self.0.stored.get_or_init(|| stored).clone())
    }

    fn write(
        &self,
        dtype: DType,
        mut args: Vec<(&'static str, Given)>,
        builder: &mut Builder,
    ) -> Lowered<Handle> {
        let Needs { images, has_statistics, .. } = &self.0.needs;
        let mut writer = Writer { images, code: String::new(), names: HashMap::new(), params: Vec::new() };
        let (op, start) = match images.len() {
            _ if *has_statistics => {
                ("wgsl_table", "let whole = statistics();\nlet rgb = vec3f(f32(level));\n")
            }
            1 => ("wgsl", ""),
            _ => ("wgsl_pair", ""),
        };
        let result = writer.name(self)?;
        let code = format!(
            "{start}{}return {result}{};",
            writer.code,
            if dtype == DType::I8 { " + 128.0" } else { "" }
        );
        args.extend(args![code = code.as_str(), channels = self.channels() as f64]);
        args.extend(PARAMS.into_iter().zip(writer.params.into_iter().map(Given::from)));

        let mut inputs = images.clone();
        if inputs.iter().any(|input| input.format.dtype != images[0].format.dtype) {
            for input in inputs.iter_mut().filter(|input| input.format.dtype != DType::F32) {
                // With this the code finds the same numbers, also those of i8.
                *input = builder.step("wgsl", &[input], args![code = "return rgb;", dtype = "f32"])?;
            }
        }
        builder.step(op, &inputs.iter().collect::<Vec<_>>(), args)
    }
}

impl Linear {
    pub fn then(self, factors: [f64; 3], offsets: [f64; 3]) -> Self {
        Self {
            factors: std::array::from_fn(|channel| self.factors[channel] * factors[channel]),
            offsets: std::array::from_fn(|channel| {
                self.offsets[channel] * factors[channel] + offsets[channel]
            }),
        }
    }
}

/// Writes one `let` for each term. No text of the imported file gets into the code.
struct Writer<'a> {
    images: &'a [Handle],
    code: String,
    names: HashMap<*const Node, String>,
    params: Vec<Vec<Number>>,
}

impl Writer<'_> {
    fn name(&mut self, formula: &Formula) -> Lowered<String> {
        if let Some(name) = self.names.get(&Rc::as_ptr(&formula.0)) {
            return Ok(name.clone());
        }
        let value = match (&formula.0.term, formula.constants()) {
            (Term::Image(image), _) => {
                let pixel = if *image == self.images[0] { "rgb" } else { "other" };
                if image.format.dtype != DType::I8 {
                    return Ok(pixel.to_owned());
                }
                format!("{pixel} - 128.0")
            }
            (_, Some(constants)) => {
                let [red, green, blue] =
                    constants.map(|constant| (constant as f32).clamp(f32::MIN, f32::MAX));
                if red == green && green == blue {
                    format!("vec3f({red:?})")
                } else {
                    format!("vec3f({red:?}, {green:?}, {blue:?})")
                }
            }
            (Term::Numbers(numbers), None) => {
                self.params.push(numbers.iter().map(|number| number.clamp(-1e38, 1e38)).collect());
                format!("params.{}", PARAMS[self.params.len() - 1])
            }
            (Term::Code(code, operands), _) => {
                let mut value = code.clone();
                for (index, operand) in operands.iter().enumerate() {
                    value = value.replace(&format!("${index}"), &self.name(operand)?);
                }
                value
            }
        };
        let name = format!("v{}", self.names.len());
        writeln!(self.code, "let {name} = {value};").expect("strings grow");
        self.names.insert(Rc::as_ptr(&formula.0), name.clone());
        Ok(name)
    }
}

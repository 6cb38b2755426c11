//! One of DALI's operators, with its inputs and its arguments.

use std::{collections::BTreeMap, rc::Rc};

use feedmill_proto::dali::{Argument, OpDef};

use super::{
    data::{Data, Kind, MOST_ELEMENTS, Tensor, elements},
    formula::Formula,
};
use crate::import::{
    Lowered, Refusal,
    builder::{Builder, Handle},
    number::Number,
    refuse,
};

/// Older names of operators, and today's.
const ALIASES: [(&str, &str); 11] = [
    ("FileReader", "readers__File"),
    ("ImageDecoder", "decoders__Image"),
    ("ImageDecoderCrop", "decoders__ImageCrop"),
    ("ImageDecoderRandomCrop", "decoders__ImageRandomCrop"),
    ("ImageDecoderSlice", "decoders__ImageSlice"),
    ("CoinFlip", "random__CoinFlip"),
    ("Uniform", "random__Uniform"),
    ("NormalDistribution", "random__Normal"),
    ("TransformTranslation", "transforms__Translation"),
    ("FastResizeCropMirror", "ResizeCropMirror"),
    ("Shapes", "_Shape"),
];

pub(super) struct Op<'a> {
    pub name: &'a str,
    pub definition: &'a OpDef,
    pub inputs: Vec<Data>,
    stored: BTreeMap<&'a str, &'a Argument>,
    /// The arguments that other operators give.
    computed: BTreeMap<&'a str, Data>,
}

impl<'a> Op<'a> {
    /// `all_inputs` has one for each of the definition's.
    pub fn new(definition: &'a OpDef, all_inputs: Vec<Data>) -> Self {
        let (mut inputs, mut computed) = (Vec::new(), BTreeMap::new());
        for (input, data) in definition.input.iter().zip(all_inputs) {
            if input.is_argument_input {
                computed.insert(input.arg_name(), data);
            } else {
                inputs.push(data);
            }
        }
        let name = definition.name.strip_prefix("experimental__").unwrap_or(&definition.name);
        let name = ALIASES.iter().find(|(old, _)| *old == name).map_or(name, |(_, new)| new);
        let stored = definition
            .args
            .iter()
            .map(|arg| (if arg.name == "output_dtype" { "dtype" } else { arg.name.as_str() }, arg));
        Self { name, definition, inputs, stored: stored.collect(), computed }
    }

    pub fn arg_names(&self) -> impl Iterator<Item = &'a str> {
        self.stored.keys().chain(self.computed.keys()).copied()
    }

    pub fn input(&self, index: usize) -> Lowered<&Data> {
        self.inputs.get(index).ok_or_else(|| Refusal("it lacks an input".to_owned()))
    }

    pub fn pixels(&self) -> Lowered<Formula> {
        self.input(0)?.pixels()
    }

    /// The first input, as a step's result.
    pub fn image(&self, builder: &mut Builder) -> Lowered<Handle> {
        self.pixels()?.image(builder)
    }

    /// An empty list counts as left out.
    pub fn has(&self, name: &str) -> bool {
        let is_filled = |arg: &&Argument| {
            arg.floats.len() + arg.ints.len() + arg.bools.len() + arg.strings.len() + arg.extra_args.len() > 0
        };
        self.computed.contains_key(name) || self.stored.get(name).is_some_and(is_filled)
    }

    /// A constant, or what another operator gives.
    pub fn data(&self, name: &str) -> Lowered<Option<Data>> {
        if let Some(data) = self.computed.get(name) {
            return Ok(Some(data.clone()));
        }
        let Some(arg) = self.stored.get(name).filter(|_| self.has(name)) else { return Ok(None) };
        let values: Vec<_> = stored_numbers(arg).take(MOST_ELEMENTS + 1).map(Number::from).collect();
        elements(&[values.len()]).map_err(|refusal| refusal.within(name))?;
        let shape =
            if arg.extra_args.is_empty() && values.len() == 1 { Vec::new() } else { vec![values.len()] };
        Ok(Some(Tensor { kind: Kind::F32, shape, values }.into()))
    }

    pub fn tensor(&self, name: &str) -> Lowered<Option<Rc<Tensor>>> {
        self.data(name)?.map(|data| data.tensor().map_err(|refusal| refusal.within(name))).transpose()
    }

    /// It is never empty.
    pub fn list(&self, name: &str) -> Lowered<Option<Vec<Number>>> {
        Ok(self.tensor(name)?.map(|tensor| tensor.values.clone()))
    }

    /// So many numbers. One that is given stands for all.
    pub fn each(&self, name: &str, count: usize) -> Lowered<Option<Vec<Number>>> {
        match self.list(name)? {
            Some(one) if one.len() == 1 => Ok(Some(vec![one[0].clone(); count])),
            Some(list) if list.len() != count => {
                refuse(format!("{name} has {} values, and {count} are supported", list.len()))
            }
            list => Ok(list),
        }
    }

    pub fn numbers<const N: usize>(&self, name: &str, default: [f64; N]) -> Lowered<[Number; N]> {
        let given = self.each(name, N)?;
        Ok(std::array::from_fn(|index| {
            given.as_ref().map_or(default[index].into(), |given| given[index].clone())
        }))
    }

    /// `[x, y]` of an argument that has y first.
    pub fn reversed(&self, name: &str) -> Lowered<[Number; 2]> {
        self.numbers(name, [0.0; 2]).map(|[y, x]| [x, y])
    }

    pub fn number(&self, name: &str, default: f64) -> Lowered<Number> {
        self.numbers(name, [default]).map(|[number]| number)
    }

    pub fn required(&self, name: &str) -> Lowered<&Self> {
        if self.has(name) { Ok(self) } else { refuse(format!("it lacks the argument {name}")) }
    }

    /// Numbers that must be the same for all samples.
    pub fn fixed_list(&self, name: &str) -> Lowered<Vec<f64>> {
        let constants =
            self.list(name)?.unwrap_or_default().iter().map(Number::constant).collect::<Option<_>>();
        constants.ok_or_else(|| Refusal(format!("{name} must be finite, and the same for all samples")))
    }

    pub fn fixed(&self, name: &str, default: f64) -> Lowered<f64> {
        Ok(self.fixed_list(name)?.first().copied().unwrap_or(default))
    }

    pub fn flag(&self, name: &str, default: bool) -> Lowered<bool> {
        Ok(self.fixed(name, default.into())? != 0.0)
    }

    /// The argument `shape`.
    pub fn shape(&self) -> Lowered<Vec<usize>> {
        Ok(self.fixed_list("shape")?.into_iter().map(|len| len as usize).collect())
    }

    /// The argument `dtype`.
    pub fn kind(&self, default: Kind) -> Lowered<Kind> {
        match self.fixed("dtype", -1.0)? {
            -1.0 => Ok(default),
            number => Kind::numbered(number),
        }
    }

    pub fn texts(&self, name: &str) -> Vec<&'a str> {
        self.stored.get(name).map_or(Vec::new(), |arg| stored_texts(arg).collect())
    }

    pub fn text(&self, name: &str) -> Option<&'a str> {
        self.texts(name).first().copied().filter(|text| !text.is_empty())
    }

    /// The meaning of a text argument. The first is the default.
    pub fn choice<T: Copy>(&self, name: &str, meanings: &[(&str, T)]) -> Lowered<T> {
        let text = self.text(name).unwrap_or(meanings[0].0);
        let found = meanings.iter().find(|(known, _)| known.eq_ignore_ascii_case(text));
        found.map(|&(_, meaning)| meaning).ok_or_else(|| Refusal(format!("{name}={text:?} is not supported")))
    }

    /// The arguments `axes` or `axis_names`, among axes with these names. `None` if neither is given.
    pub fn axes(&self, names: &str) -> Lowered<Option<Vec<usize>>> {
        let axes: Option<Vec<_>> = match self.text("axis_names") {
            Some(given) => given.chars().take(names.len() + 1).map(|name| names.find(name)).collect(),
            None if !self.has("axes") => return Ok(None),
            None => self
                .fixed_list("axes")?
                .into_iter()
                .take(names.len() + 1)
                .map(|given| axis(given, names.len()).ok())
                .collect(),
        };
        let are_distinct =
            |axes: &Vec<usize>| (0..axes.len()).all(|index| !axes[..index].contains(&axes[index]));
        axes.filter(are_distinct)
            .map(Some)
            .ok_or_else(|| Refusal("it names an axis twice, or one that its input lacks".to_owned()))
    }
}

/// A negative one counts from the end.
pub(super) fn axis(given: f64, count: usize) -> Lowered<usize> {
    let axis = if given < 0.0 { given + count as f64 } else { given };
    if (0.0..count as f64).contains(&axis) {
        Ok(axis as usize)
    } else {
        refuse(format!("its input has no axis {given}"))
    }
}

fn stored_numbers(arg: &Argument) -> impl Iterator<Item = f64> {
    std::iter::once(arg).chain(&arg.extra_args).flat_map(|arg| {
        let (floats, ints) =
            (arg.floats.iter().map(|&float| float.into()), arg.ints.iter().map(|&int| int as f64));
        floats.chain(ints).chain(arg.bools.iter().map(|&flag| flag.into()))
    })
}

fn stored_texts(arg: &Argument) -> impl Iterator<Item = &str> {
    std::iter::once(arg).chain(&arg.extra_args).flat_map(|arg| &arg.strings).map(String::as_str)
}

fn texts_of<'a>(definition: &'a OpDef, name: &str) -> Vec<&'a str> {
    definition.args.iter().filter(|arg| arg.name == name).flat_map(stored_texts).collect()
}

/// What the user called, such as `fn.decoders.image`.
pub(super) fn python_name(definition: &OpDef) -> String {
    match (texts_of(definition, "_module").first(), texts_of(definition, "_display_name").first()) {
        (Some(module), Some(name)) => format!("{}.{name}", module.trim_start_matches("nvidia.dali.")),
        _ => definition.name.clone(),
    }
}

/// The file and line of the innermost call that is not in DALI's own code.
pub(super) fn origin(definition: &OpDef) -> String {
    let lines =
        definition.args.iter().filter(|arg| arg.name == "_origin_stack_lineno").flat_map(stored_numbers);
    let frames = texts_of(definition, "_origin_stack_filename").into_iter().zip(lines);
    let own = frames.filter(|(file, _)| !file.contains("nvidia/dali/")).last();
    own.map_or(String::new(), |(file, line)| {
        let name: String = file
            .rsplit('/')
            .next()
            .unwrap_or(file)
            .chars()
            .filter(|character| !character.is_control())
            .take(64)
            .collect();
        format!("{name}:{}", line as u32)
    })
}

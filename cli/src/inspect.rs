//! `feedmill inspect`: a pipeline's steps and outputs, and what the compiler makes of them. It needs no device.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use feedmill_engine::{Delivery, Explanation, Fusion, explain};
use feedmill_pipeline::{Content, KERNEL_ABI, Plan, PlannedOutput};
use feedmill_proto::printable;

use crate::job::read_plan;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A pipeline file
    pipeline: PathBuf,
    /// Also print each kernel's source
    #[arg(long)]
    wgsl: bool,
    #[command(flatten)]
    fusion: FusionArgs,
}

#[derive(clap::Args)]
pub(crate) struct FusionArgs {
    /// Give each step kernels of its own, which shows what it costs
    #[arg(long)]
    no_fusion: bool,
}

impl FusionArgs {
    pub fn fusion(&self) -> Fusion {
        if self.no_fusion { Fusion::Off } else { Fusion::On }
    }
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let (_, plan) = read_plan(&args.pipeline)?;
    let Explanation { stages, kernels } = explain(plan.clone(), Delivery::Compact, args.fusion.fusion());
    let sections = [
        ("Steps".to_owned(), steps(&plan)),
        ("Outputs, for each sample".to_owned(), plan.outputs().iter().map(output).collect()),
        ("Stages after decoding, for one draw on a 500×375 photo".to_owned(), stages),
        (format!("Kernels, of ABI {KERNEL_ABI}"), kernels.iter().map(|(name, _)| name.clone()).collect()),
    ];
    let mut stdout = io::stdout().lock();
    for (title, lines) in sections {
        writeln!(stdout, "{title}")?;
        lines.iter().try_for_each(|line| writeln!(stdout, "  {}", printable::line(line)))?;
    }
    for (name, source) in kernels.iter().filter(|_| args.wgsl) {
        writeln!(stdout, "\n// Kernel: {}", printable::line(name))?;
        source.lines().try_for_each(|line| writeln!(stdout, "{}", printable::lines(line)))?;
    }
    Ok(())
}

fn steps(plan: &Plan) -> Vec<String> {
    let width = plan.steps().map(|step| step.result.len()).max().unwrap_or(0);
    plan.steps().map(|step| format!("{:width$}  {}", step.result, step.place)).collect()
}

fn output(PlannedOutput { name, dtype, shape, content, .. }: &PlannedOutput) -> String {
    let lengths = shape.iter().map(|&length| if length == 0 { "?".to_owned() } else { length.to_string() });
    let note = match content {
        Content::Image(image) if image.table.is_some() => ", sent as u8 and looked up by the client",
        _ => "",
    };
    format!("{name}: {}[{}]{note}", dtype.name(), Vec::from_iter(lengths).join(", "))
}

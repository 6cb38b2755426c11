//! The image loaders and the label reader.

use feedmill_proto::v1::{Listing, Reader, Shard};

use super::op::Op;
use crate::{
    Filter,
    import::{
        Lowered, Refusal,
        builder::{Builder, Handle, args},
        geometry::{self, Window, filter_index, pair},
        number::Number,
        refuse,
    },
};

pub(super) const ARGS: &str = "internal_shard_count shard_id shard_count cpu_num_threads source_path json_path feature_key_map \
    storage_type decoder_type shuffle loop load_batch_count mem_type meta_data_reader decoder_keep_orig decoder_keep_original \
    last_batch_policy pad_last_batch_repeated stick_to_shard shard_size enable_checkpointing seed file_prefix sequence_length \
    step stride external_file_mode index_path";
const EXTENSIONS: [&str; 9] = ["jpg", "jpeg", "png", "ppm", "bmp", "pgm", "tif", "tiff", "webp"];
/// The only values that these may have.
const FIXED: [(&str, f64); 6] = [
    ("storage_type", 0.0),
    ("shard_size", -1.0),
    ("sequence_length", 0.0),
    ("step", 0.0),
    ("stride", 0.0),
    ("external_file_mode", 3.0),
];
const EMPTY: [&str; 4] = ["json_path", "feature_key_map", "file_prefix", "index_path"];

const TURBO_JPEG: f64 = 0.0;
const OPEN_CV: f64 = 2.0;
const ROC_JPEG: f64 = 7.0;

pub(super) fn images(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    let shuffles = op.fixed("shuffle")? != 0.0;
    let mut unsupported: Vec<_> =
        EMPTY.into_iter().filter(|name| !op.text(name).is_empty()).map(str::to_owned).collect();
    // Several readers take turns batch by batch, which only a shuffle hides.
    let turns = (!shuffles).then_some(("internal_shard_count", 1.0));
    for (name, only) in FIXED.into_iter().chain(turns) {
        let value = op.fixed_or(name, only)?;
        unsupported.extend((value != only).then(|| format!("{name}={value}")));
    }
    let decoder = op.fixed("decoder_type")?;
    unsupported.extend(
        (![TURBO_JPEG, OPEN_CV, ROC_JPEG].contains(&decoder)).then(|| format!("decoder_type={decoder}")),
    );
    if !unsupported.is_empty() {
        return refuse(format!(
            "only folders of whole images are supported, and it has {}",
            unsupported.join(", ")
        ));
    }

    builder.pipeline.shuffle = shuffles;
    builder.read(op.text("source_path"), reader(op)?)?;
    let is_grey = op.result().color_format() == 2;
    let decoded = builder.decode(args![upright = false, luma = is_grey])?;
    let image = if decoder == TURBO_JPEG {
        scaled_to_fit(op, &decoded, builder)?
    } else {
        let (room, own) = (op.result_capacity()?, decoded.sides());
        builder.require(
            &decoded,
            own[0].at_most(&room[0]).and(own[1].at_most(&room[1])),
            "the image is larger than the loader allows",
        )?
    };
    match op.result().color_format() {
        0 | 3 => Ok(image),
        1 => builder.step("channel_order", &[&image], args![order = [2.0, 1.0, 0.0]]),
        2 => builder.step("grayscale", &[&image], args![channels = 1.0]),
        other => refuse(format!("the colour format {other} is not supported")),
    }
}

fn reader(op: &Op) -> Lowered<Reader> {
    let shard = Shard {
        index: op.fixed_or("shard_id", 0.0)? as u32,
        count: op.fixed_or("shard_count", 1.0)? as u32,
        moves_on: op.fixed("stick_to_shard")? == 0.0,
        repeats_last: op.fixed("pad_last_batch_repeated")? != 0.0,
        ..Shard::default()
    };
    let policy = op.fixed("last_batch_policy")?;
    let last_batch = ["pad", "drop", "short"]
        .get(policy as usize)
        .ok_or_else(|| Refusal(format!("last_batch_policy={policy} is not supported")))?;
    let file_patterns = EXTENSIONS.map(|extension| format!("*.{extension}")).into();
    let listing = Listing { rules: "rocal".to_owned(), file_patterns, ..Listing::default() };
    Ok(Reader {
        listing: Some(listing),
        shard: Some(shard),
        last_batch: (*last_batch).to_owned(),
        ..Reader::default()
    })
}

/// rocAL has libjpeg scale by the most eighths that fit. A resize to the same size stands in for that.
fn scaled_to_fit(op: &Op, image: &Handle, builder: &mut Builder) -> Lowered<Handle> {
    let keeps_size = op.fixed(if op.has("decoder_keep_original") {
        "decoder_keep_original"
    } else {
        "decoder_keep_orig"
    })? != 0.0;
    let (room, own) = (op.result_capacity()?, image.sides());
    let [across, down] = pair(|axis| &room[axis] * 8.0 / &own[axis]);
    let eighths =
        builder.named("eighths", across.min(down).floor().clamp(1.0, if keeps_size { 8.0 } else { 16.0 }))?;
    let sides = pair(|axis| (&own[axis] * &eighths / 8.0).ceil());
    let [right, bottom] = pair(|axis| &sides[axis] * 8.0 / &eighths);
    // At a half, a quarter and an eighth, libjpeg averages.
    let averages = eighths.less(3.0).max(eighths.equal(4.0));
    let args = args![
        size = geometry::resized_size(&sides),
        region = [0.0.into(), 0.0.into(), right, bottom],
        filter = averages.select(filter_index(Filter::Box), filter_index(Filter::Lanczos)),
        convention = "dali",
    ];
    let scaled = builder.step("resize", &[image], args)?;
    let sides = pair(|axis| scaled.sides()[axis].min(&room[axis]));
    Window { start: [0.0; 2].map(Number::from), sides }.keep(builder, &scaled, None)
}

pub(super) fn labels(op: &Op, builder: &mut Builder) -> Lowered<()> {
    if let Some(name) = op.arg_names().find(|name| !["source_path", "reader_type"].contains(name)) {
        return refuse(format!("its argument {name} is not supported"));
    }
    let (path, kind) = (op.text("source_path"), op.fixed("reader_type")?);
    let is_loaders = builder
        .pipeline
        .data
        .as_deref()
        .is_none_or(|data| data.trim_end_matches('/') == path.trim_end_matches('/'));
    match kind {
        0.0 if is_loaders => Ok(()),
        0.0 => refuse("it reads another folder than the loader"),
        1.0 => {
            builder
                .pipeline
                .reader
                .iter_mut()
                .flat_map(|reader| &mut reader.listing)
                .for_each(|listing| listing.list = path.to_owned());
            Ok(())
        }
        _ => refuse(format!("reader_type={kind} is not supported")),
    }
}

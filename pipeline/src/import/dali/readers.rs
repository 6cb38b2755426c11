//! Where samples come from. A pipeline's reader becomes its dataset and the order of its epochs.

use std::rc::Rc;

use feedmill_proto::v1::{Listing, Reader, Shard};

use super::{
    data::{Data, Kind, Raw, Tensor},
    op::Op,
};
use crate::import::{
    Lowered, Refusal,
    builder::{Builder, Handle, args, label},
    refuse,
};

const FILE_PATTERNS: [&str; 12] = [
    "*.jpg", "*.jpeg", "*.png", "*.bmp", "*.tif", "*.tiff", "*.pnm", "*.ppm", "*.pgm", "*.pbm", "*.jp2",
    "*.webp",
];

fn owned(texts: Vec<&str>) -> Vec<String> {
    texts.into_iter().map(str::to_owned).collect()
}

pub(super) fn file(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let mut listing = Listing { rules: "dali".to_owned(), ..Listing::default() };
    let (root, files) = (op.text("file_root"), op.texts("files"));
    let data = match (root, op.text("file_list")) {
        (_, None) if !files.is_empty() => {
            let labels = op.fixed_list("labels")?.into_iter().map(|label| label as i64);
            listing.labels =
                if op.has("labels") { labels.collect() } else { (0..files.len() as i64).collect() };
            let (folder, names) =
                root.map_or_else(|| split_folder(&files), |root| (root, owned(files.clone())));
            listing.files = names;
            folder
        }
        (Some(root), Some(list)) => {
            listing.list = list.to_owned();
            root
        }
        (None, Some(list)) => list,
        (Some(root), None) => root,
        (None, None) => return refuse("it names no files"),
    };
    if listing.files.is_empty() && listing.list.is_empty() {
        listing.file_patterns =
            owned(if op.has("file_filters") { op.texts("file_filters") } else { FILE_PATTERNS.into() });
        listing.folder_patterns = owned(op.texts("dir_filters"));
        listing.matches_case = op.has("file_filters") && op.flag("case_sensitive_filter", false)?;
    }
    // The file reader's random_shuffle mixes the whole list once, before it is cut into shards.
    read(op, builder, data, listing, op.flag("random_shuffle", false)?)?;
    Ok(Data::Several(vec![Data::Raw(Raw::File), Tensor::vector(Kind::I32, vec![label()]).into()]))
}

pub(super) fn webdataset(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let (paths, members) = (op.required("paths")?.texts("paths"), op.required("ext")?.texts("ext"));
    let (folder, files) = split_folder(&paths);
    let [needs_all, skips_incomplete] = op.choice(
        "missing_component_behavior",
        &[("empty", [false; 2]), ("error", [true, false]), ("skip", [true; 2])],
    )?;
    let listing = Listing {
        rules: "dali".to_owned(),
        files,
        members: if needs_all { owned(members.clone()) } else { Vec::new() },
        skips_incomplete,
        matches_case: op.flag("case_sensitive_extensions", true)?,
        ..Listing::default()
    };
    read(op, builder, folder, listing, false)?;
    Ok(Data::Several(
        members
            .into_iter()
            .map(|name| Data::Raw(Raw::Member { name: name.to_owned(), length: None }))
            .collect(),
    ))
}

/// The folder that all the paths are in, so that a job can replace it, and the rest of each.
fn split_folder<'a>(paths: &[&'a str]) -> (&'a str, Vec<String>) {
    let first = paths.first().copied().unwrap_or_default();
    let shared =
        paths.iter().map(|path| first.bytes().zip(path.bytes()).take_while(|(a, b)| a == b).count()).min();
    let end = first.as_bytes()[..shared.unwrap_or(0)]
        .iter()
        .rposition(|&byte| byte == b'/')
        .map_or(0, |slash| slash + 1);
    (if end == 0 { "." } else { &first[..end] }, paths.iter().map(|path| path[end..].to_owned()).collect())
}

fn read(op: &Op, builder: &mut Builder, data: &str, listing: Listing, mixes_once: bool) -> Lowered<()> {
    let reshuffles = op.flag("shuffle_after_epoch", false)?;
    let (index, count) = (op.fixed("shard_id", 0.0)?, op.fixed("num_shards", 1.0)?);
    if !(0.0..count).contains(&index) {
        return refuse(format!("shard_id is {index}, and num_shards {count}"));
    }
    let shard = Shard {
        index: index as u32,
        count: count as u32,
        moves_on: !op.flag("stick_to_shard", false)? && !reshuffles,
        mixes_once,
        mixes_each_epoch: reshuffles,
        repeats_last: op.flag("pad_last_batch", false)?,
    };
    builder.pipeline.shuffle = op.flag("random_shuffle", false)? || reshuffles;
    builder.read(
        data,
        Reader {
            listing: Some(listing),
            shard: Some(shard),
            last_batch: "pad".to_owned(),
            ..Reader::default()
        },
    )
}

pub(super) fn external_source(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let name = op.definition.output.first().map_or(String::new(), |output| output.name.clone());
    let kind = op.has("dtype").then(|| op.kind(Kind::U8)).transpose()?;
    let fed = Data::Raw(Raw::Fed { name, kind, is_scalar: op.fixed("ndim", 1.0)? == 0.0 });
    match (op.text("layout"), op.fixed("ndim", 1.0)?) {
        (Some("HWC"), _) | (None, 3.0) if kind.is_none_or(|kind| kind == Kind::U8) => {
            Ok(decoded(&fed, true, false, builder)?.into())
        }
        (_, ..=1.0) => Ok(fed),
        _ => refuse("it is supported for encoded images, for uint8 HWC images and for labels"),
    }
}

/// An external source that declares nothing is the decoded image, if the operator takes only images.
pub(super) fn with_fed_image<'a>(mut op: Op<'a>, builder: &mut Builder) -> Lowered<Op<'a>> {
    let takes_images = ["Resize", "Crop", "Flip", "Rotate", "Warp", "Color", "Paste", "Blur"]
        .iter()
        .any(|part| op.name.contains(part));
    if let Some(fed @ Data::Raw(Raw::Fed { kind: None | Some(Kind::U8), .. })) = op.inputs.first_mut()
        && takes_images
        && !op.name.contains("__")
    {
        *fed = decoded(fed, true, false, builder)?.into();
    }
    Ok(op)
}

/// Decodes the sample's one image.
pub(super) fn decoded(data: &Data, upright: bool, luma: bool, builder: &mut Builder) -> Lowered<Handle> {
    let Data::Raw(raw) = data else { return data.is_not("a file's bytes") };
    let source = match (raw, &mut builder.pipeline.reader) {
        (Raw::Member { name, .. }, Some(reader)) => {
            reader.image_field = name.clone();
            name
        }
        (Raw::Fed { name, .. }, _) => name,
        _ => "",
    };
    if builder.image_source.get_or_insert_with(|| source.to_owned()) != source {
        return refuse("it reads a second image of each sample, and one is supported");
    }
    builder.decode(args![upright = upright, luma = luma])
}

/// An external source that is only handed on is the label.
pub(super) fn label_or_numbers(data: &Data, builder: &mut Builder) -> Lowered<Rc<Tensor>> {
    let Data::Raw(Raw::Fed { name, kind, is_scalar }) = data else { return data.tensor() };
    let is_image = builder.image_source.as_ref() == Some(name);
    if is_image
        || builder.pipeline.reader.is_some()
        || builder.label_source.get_or_insert_with(|| name.clone()) != name
    {
        return Err(Refusal(
            "external sources are supported for one image and one label of each sample".to_owned(),
        ));
    }
    Ok(Tensor {
        kind: kind.unwrap_or(Kind::I32),
        shape: if *is_scalar { vec![] } else { vec![1] },
        values: vec![label()],
    }
    .into())
}

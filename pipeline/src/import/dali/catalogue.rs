//! The operators that are supported, and their arguments.

use super::{
    arithmetic, colour, conditionals, crops, data::Data, decoders, filters, indexing, op::Op, random,
    readers, reductions, reshape, resize, shapes, transforms, warps,
};
use crate::import::{Lowered, Refusal, builder::Builder};

type Lower = fn(&Op, &mut Builder) -> Lowered<Data>;

pub(super) struct Entry {
    names: &'static str,
    /// Groups of the arguments that `lower` reads, with spaces between them.
    args: &'static [&'static str],
    pub lower: Lower,
}

/// These change no result, or only which numbers are drawn. So do all that start with `_` or end in `_hint`.
const IGNORED: &str = "device preserve preserve_name seed num_threads max_batch_size shuffle_after_epoch_seed initial_fill \
    lazy_init read_ahead dont_use_mmap prefetch_queue_depth tensor_init_bytes skip_cached_images index_paths blocking no_copy \
    use_copy_kernel repeat_last affine hw_decoder_load hybrid_huffman_threshold memory_stats split_stages use_chunk_allocator \
    device_memory_padding host_memory_padding device_memory_padding_jpeg2k host_memory_padding_jpeg2k cache_batch_copy \
    cache_debug cache_size cache_threshold cache_type jpeg_fancy_upsampling minibatch_size";
/// These are supported only at their default, which is 0.
const ONLY_ZERO: &str =
    "batch crop_d depthwise dtypes image_type per_channel resize_z save_attrs ddof use_fast_idct";

const SHARDING: &str = "shard_id num_shards stick_to_shard pad_last_batch random_shuffle shuffle_after_epoch";
const DECODING: &str = "output_type adjust_orientation dtype";
const WINDOW: &str = "crop crop_w crop_h crop_pos_x crop_pos_y crop_pos_z rounding";
const RANDOM_WINDOW: &str = "random_area random_aspect_ratio num_attempts";
const SLICING: &str = "start rel_start end rel_end shape rel_shape normalized_anchor normalized_shape";
const OUTSIDE: &str = "out_of_bounds_policy fill_values dtype";
const AXES: &str = "axes axis_names";
const SIZING: &str = "size resize_x resize_y resize_shorter resize_longer mode max_size subpixel_scale roi_start roi_end roi_relative";
const RESAMPLING: &str = "interp_type min_filter mag_filter antialias dtype";
const WARPING: &str = "size interp_type fill_value dtype";

const fn entry(names: &'static str, args: &'static [&'static str], lower: Lower) -> Entry {
    Entry { names, args, lower }
}

const ENTRIES: &[Entry] = &[
    entry(
        "readers__File",
        &[SHARDING, "file_root file_list files labels file_filters dir_filters case_sensitive_filter"],
        readers::file,
    ),
    entry(
        "readers__Webdataset",
        &[SHARDING, "paths ext missing_component_behavior case_sensitive_extensions"],
        readers::webdataset,
    ),
    entry("ExternalSource", &["dtype ndim layout"], readers::external_source),
    entry("decoders__Image", &[DECODING], decoders::image),
    entry("decoders__ImageCrop", &[DECODING, WINDOW], decoders::image),
    entry("decoders__ImageRandomCrop", &[DECODING, RANDOM_WINDOW], decoders::image),
    entry("decoders__ImageSlice", &[DECODING, SLICING, AXES], decoders::image),
    entry("PeekImageShape", &["adjust_orientation dtype"], decoders::peek_shape),
    entry("Resize", &[SIZING, RESAMPLING], resize::resize),
    entry("ResizeCropMirror", &[SIZING, RESAMPLING, WINDOW, "mirror"], resize::resize),
    entry("RandomResizedCrop", &[RANDOM_WINDOW, RESAMPLING, "size"], resize::random_resized_crop),
    entry("Crop", &[WINDOW, OUTSIDE], crops::crop),
    entry(
        "CropMirrorNormalize",
        &[WINDOW, OUTSIDE, "mirror mean std scale shift output_layout pad_output"],
        crops::crop_mirror_normalize,
    ),
    entry("Slice", &[SLICING, AXES, OUTSIDE], indexing::slice),
    entry("Pad", &[AXES, "shape align fill_value"], crops::pad),
    entry("Paste", &["ratio paste_x paste_y min_canvas_size fill_value n_channels"], crops::paste),
    entry("Flip", &["horizontal vertical"], crops::flip),
    entry("Rotate", &[WARPING, "angle keep_size"], warps::rotate),
    entry("WarpAffine", &[WARPING, "matrix inverse_map"], warps::warp_affine),
    entry("transforms__Rotation", &["angle center reverse_order"], transforms::single),
    entry("transforms__Scale", &["scale center ndim reverse_order"], transforms::single),
    entry("transforms__Shear", &["shear angles center reverse_order"], transforms::single),
    entry("transforms__Translation", &["offset reverse_order"], transforms::single),
    entry(
        "transforms__Crop",
        &["from_start from_end to_start to_end absolute reverse_order"],
        transforms::single,
    ),
    entry("transforms__Combine", &["reverse_order"], transforms::combine),
    entry(
        "ColorTwist Hue Saturation Hsv",
        &["hue saturation value brightness contrast dtype"],
        colour::twist,
    ),
    entry(
        "BrightnessContrast Brightness Contrast",
        &["brightness brightness_shift contrast contrast_center dtype"],
        colour::brightness_contrast,
    ),
    entry("ColorSpaceConversion", &["image_type output_type"], colour::convert_space),
    entry("CoordTransform", &["M T MT dtype"], colour::transform),
    entry("Equalize", &[], colour::equalize),
    entry("LookupTable", &["keys values default_value dtype"], colour::lookup_table),
    entry("GaussianBlur", &["sigma window_size dtype"], filters::gaussian_blur),
    entry("Filter", &["anchor border mode dtype"], filters::filter),
    entry(
        "Erase",
        &[AXES, "anchor shape fill_value centered_anchor normalized normalized_anchor normalized_shape"],
        filters::erase,
    ),
    entry("GridMask", &["tile ratio angle shift_x shift_y"], filters::grid_mask),
    entry("noise__Gaussian", &["mean stddev"], random::gaussian_noise),
    entry("noise__SaltAndPepper", &["prob salt_vs_pepper salt_val pepper_val"], random::salt_and_pepper),
    entry("noise__Shot", &["factor"], random::shot_noise),
    entry("random__CoinFlip", &["probability shape dtype"], random::draw),
    entry("random__Uniform", &["range values shape dtype"], random::draw),
    entry("random__Normal", &["mean stddev shape dtype"], random::draw),
    entry("random__Beta", &["alpha beta shape dtype"], random::draw),
    entry("random__Choice", &["p shape"], random::choice),
    entry("Normalize", &[AXES, "mean stddev scale shift epsilon dtype"], reductions::normalize),
    entry(
        "reductions__Min reductions__Max reductions__Sum reductions__Mean",
        &[AXES, "keep_dims dtype"],
        reductions::reduce,
    ),
    entry(
        "_ArithmeticGenericOp ArithmeticGenericOp",
        &["expression_desc integer_constants real_constants"],
        arithmetic::generic,
    ),
    entry("reductions__Variance reductions__StdDev", &[AXES, "keep_dims"], reductions::reduce),
    entry("Cast CastLike", &["dtype"], arithmetic::cast),
    entry("Constant", &["fdata idata shape dtype layout"], shapes::constant),
    entry("Zeros Ones Full", &["shape dtype layout"], shapes::filled),
    entry("OneHot", &["num_classes on_value off_value axis axis_name dtype"], shapes::one_hot),
    entry("_Shape", &["dtype"], shapes::shape),
    entry("Transpose", &["perm output_layout transpose_layout"], shapes::transpose),
    entry("Reshape", &["shape rel_shape src_dims layout"], reshape::reshape),
    entry("ExpandDims", &["axes new_axis_names"], reshape::expand_dims),
    entry("Squeeze", &[AXES], reshape::squeeze),
    entry("Stack Cat", &["axis axis_name"], shapes::join),
    entry("_TensorSubscript TensorSubscript", &["num_subscripts at lo hi step"], indexing::subscript),
    entry(
        "Copy _SubscriptDimCheck SubscriptDimCheck _conditional__ValidateLogical",
        &["num_subscripts expression_name expression_side"],
        |op, _| op.input(0).cloned(),
    ),
    entry("_conditional__Split", &["predicate"], conditionals::split),
    entry("_conditional__Merge", &["predicate"], conditionals::merge),
    entry("_conditional__Not_", &[], conditionals::not),
];

fn lists(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}

pub(super) fn find(name: &str) -> Lowered<&'static Entry> {
    let found = ENTRIES.iter().find(|entry| lists(entry.names, name));
    found.ok_or_else(|| Refusal("this operator is not supported".to_owned()))
}

impl Entry {
    pub fn unsupported_args<'a>(&self, op: &Op<'a>) -> impl Iterator<Item = &'a str> {
        op.arg_names().filter(|&name| {
            // Subscripts are numbered by their axis.
            let stem = name
                .rsplit_once('_')
                .filter(|(_, axis)| axis.parse::<u8>().is_ok())
                .map_or(name, |(stem, _)| stem);
            let is_read = self.args.iter().any(|group| lists(group, stem));
            let is_ignored = name.starts_with('_') || name.ends_with("_hint") || lists(IGNORED, name);
            let is_default = lists(ONLY_ZERO, name)
                && op.fixed_list(name).is_ok_and(|all| all.iter().all(|&each| each == 0.0));
            !(is_read || is_ignored || is_default)
        })
    }
}

//! JPEGs through libjpeg-turbo, which has the last word on any file that the shaders refuse.
//!
//! The safe `turbojpeg` wrapper fails on every warning and on unusual subsampling, so this calls the C interface.

use std::{
    borrow::Cow,
    ffi::{CStr, c_int},
};

use feedmill_pipeline::Size;
use turbojpeg::raw;

use super::{Admit, Decoded};
use crate::{DecodeError, jpeg, render::Raster};

/// Far above real progressive files. Each scan costs a pass over the whole image, however short it is.
const MOST_SCANS: c_int = 500;
/// Warnings after which every pixel is still there. Pillow decodes such files too.
const HARMLESS: [&str; 8] = [
    "extraneous bytes before marker",
    "bad Huffman code",
    "bad arithmetic code",
    "bad ICC marker",
    "unknown JFIF revision",
    "Unknown Adobe color transform",
    "Invalid SOS parameters for sequential",
    "Inconsistent progression sequence",
];
const ENDS_EARLY: [&str; 2] = ["premature end of data segment", "Premature end of JPEG file"];

pub(super) fn decode(file: &[u8], luma: bool, admit: &mut Admit) -> Result<Decoded, DecodeError> {
    let survey = jpeg::survey(file);
    // With the end marker supplied, libjpeg complains only if pixels are missing too.
    let file = match survey.ending {
        jpeg::Ending::Marked => Cow::Borrowed(file),
        jpeg::Ending::Unmarked => Cow::Owned([file, &jpeg::END_MARKER].concat()),
        jpeg::Ending::Early => return Err(DecodeError::Truncated),
    };
    let mut decompressor = Decompressor::new();
    let size = decompressor.read_header(&file)?;
    // Files with several scans keep two bytes per coefficient.
    admit(size, 8)?;

    let colour_space = decompressor.get(raw::TJPARAM_TJPARAM_COLORSPACE) as raw::TJCS;
    let is_lossless = decompressor.get(raw::TJPARAM_TJPARAM_LOSSLESS) != 0;
    let format = match colour_space {
        raw::TJCS_TJCS_CMYK | raw::TJCS_TJCS_YCCK => raw::TJPF_TJPF_CMYK,
        // Lossless files allow no colour conversion.
        raw::TJCS_TJCS_GRAY if is_lossless => raw::TJPF_TJPF_GRAY,
        raw::TJCS_TJCS_YCbCr if luma && !is_lossless => raw::TJPF_TJPF_GRAY,
        _ => raw::TJPF_TJPF_RGBX,
    };
    let (mut bytes, warned) = decompressor.decompress(&file, size, format)?;
    // Only the first warning is reported, and it may hide the one about missing pixels.
    if warned && survey.ending != jpeg::Ending::Marked {
        return Err(DecodeError::Truncated);
    }
    match format {
        raw::TJPF_TJPF_CMYK => {
            bytes.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = ink_to_rgb(*pixel))
        }
        raw::TJPF_TJPF_GRAY => bytes = bytes.iter().flat_map(|&level| [level; 4]).collect(),
        _ => {}
    }
    Ok(Decoded { raster: Raster::new(size, bytes), orientation: survey.orientation })
}

/// Pillow's conversion. It takes the inks as inverted, which is how Adobe's programs store them.
pub(super) fn ink_to_rgb(inverted: [u8; 4]) -> [u8; 4] {
    let white = u32::from(inverted[3]);
    inverted.map(|level| {
        let product = u32::from(!level) * white + 128;
        (white - ((product + (product >> 8)) >> 8)) as u8
    })
}

struct Decompressor(raw::tjhandle);

impl Decompressor {
    fn new() -> Self {
        // SAFETY: takes no pointer.
        let handle = unsafe { raw::tj3Init(raw::TJINIT_TJINIT_DECOMPRESS as c_int) };
        assert!(!handle.is_null(), "libjpeg-turbo is out of memory");
        // SAFETY: the handle is live.
        unsafe { raw::tj3Set(handle, raw::TJPARAM_TJPARAM_SCANLIMIT as c_int, MOST_SCANS) };
        Self(handle)
    }

    fn get(&self, parameter: raw::TJPARAM) -> c_int {
        // SAFETY: the handle is live.
        unsafe { raw::tj3Get(self.0, parameter as c_int) }
    }

    fn read_header(&mut self, file: &[u8]) -> Result<Size, DecodeError> {
        // SAFETY: the handle is live, and the pointer and length are those of `file`.
        let status = unsafe { raw::tj3DecompressHeader(self.0, file.as_ptr(), file.len() as raw::size_t) };
        self.judge(status)?;
        let side = |parameter| self.get(parameter).max(0) as u32;
        Ok(Size {
            width: side(raw::TJPARAM_TJPARAM_JPEGWIDTH),
            height: side(raw::TJPARAM_TJPARAM_JPEGHEIGHT),
        })
    }

    /// Gives the pixels, and whether there was a harmless warning. `size` is what `read_header` gave for `file`.
    fn decompress(self, file: &[u8], size: Size, format: raw::TJPF) -> Result<(Vec<u8>, bool), DecodeError> {
        let pixel_bytes = if format == raw::TJPF_TJPF_GRAY { 1 } else { 4 };
        let mut bytes = vec![0; size.pixels() as usize * pixel_bytes];
        // SAFETY: the handle is live. It parses the same header again, so it writes `size` pixels in `format`,
        // without padding, which is the length of `bytes`.
        let status = unsafe {
            raw::tj3Decompress8(
                self.0,
                file.as_ptr(),
                file.len() as raw::size_t,
                bytes.as_mut_ptr(),
                0,
                format,
            )
        };
        Ok((bytes, self.judge(status)?))
    }

    /// Whether a call ended with a harmless warning. Its error code would not do: a warning masks a later error.
    fn judge(&self, status: c_int) -> Result<bool, DecodeError> {
        if status == 0 {
            return Ok(false);
        }
        // SAFETY: the handle is live, and the result is a C string that lasts until the next call on this thread.
        let message = unsafe { CStr::from_ptr(raw::tj3GetErrorStr(self.0)) }.to_string_lossy().into_owned();
        let is_among = |texts: &[&str]| texts.iter().any(|text| message.contains(text));
        match message {
            _ if is_among(&HARMLESS) => Ok(true),
            _ if is_among(&ENDS_EARLY) => Err(DecodeError::Truncated),
            cause => Err(DecodeError::Invalid { format: "JPEG", cause }),
        }
    }
}

impl Drop for Decompressor {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        unsafe { raw::tj3Destroy(self.0) };
    }
}

//! JPEGs through libjpeg-turbo, which has the last word on any file that the shaders refuse.
//!
//! The safe `turbojpeg` wrapper fails on every warning and on unusual subsampling, so this calls the C interface.

use std::ffi::{CStr, c_int};

use feedmill_pipeline::Size;
use turbojpeg::raw;

use super::{Admit, Decoded};
use crate::{
    DecodeError,
    jpeg::{self, END_MARKER},
    render::Raster,
};

/// Far above real progressive files. Each scan costs a pass over the whole image, however short it is.
const MOST_SCANS: c_int = 500;
/// The warnings after which libjpeg goes on, and Pillow gives its pixels.
const DAMAGE: [&str; 5] = [
    "Corrupt JPEG data",
    "unknown JFIF revision",
    "Unknown Adobe color transform",
    "Invalid SOS parameters for sequential",
    "Inconsistent progression sequence",
];
const SCAN_ENDS_EARLY: [&str; 2] = ["premature end of data segment", "instead of RST"];
const FILE_ENDS_EARLY: &str = "Premature end of JPEG file";
/// A file that has its end marker is damaged, and not truncated, if it lacks data for at most one pixel in so many.
const PIXELS_PER_LOST_PIXEL: u64 = 100;

/// The first thing that libjpeg objects to. It tells of no later one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Warning {
    ScanEndsEarly,
    Other,
}

pub(super) fn decode(file: &[u8], luma: bool, admit: &mut Admit) -> Result<Decoded, DecodeError> {
    let (mut decoded, components) = decode_components(file, luma, admit)?;
    if components == 4 {
        decoded.raster.bytes.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = ink_to_rgb(*pixel));
    }
    Ok(decoded)
}

/// Also gives the number of the file's components. If there are four, the pixels are its inks.
pub(super) fn decode_components(
    file: &[u8],
    luma: bool,
    admit: &mut Admit,
) -> Result<(Decoded, usize), DecodeError> {
    let jpeg::Survey { orientation, has_end_marker, has_all_scans, data_end } = jpeg::survey(file);
    let data = &file[..data_end];
    let (pass, is_truncated) = if has_end_marker {
        let pass = Pass::run(file, luma, admit)?;
        let may_have_lost_much = pass.warning.is_some() && (!has_all_scans || pass.has_much_filler());
        let is_truncated = may_have_lost_much && pass.lacks_data(data, luma);
        (pass, is_truncated)
    } else if has_all_scans {
        let pass = Pass::run(&[data, &END_MARKER].concat(), luma, admit)?;
        let is_truncated = pass.lacks_data(jpeg::without_padding(data), luma);
        (pass, is_truncated)
    } else {
        return Err(DecodeError::Truncated);
    };
    if is_truncated {
        return Err(DecodeError::Truncated);
    }
    Ok((Decoded { raster: pass.raster, orientation }, pass.components))
}

/// What one run of libjpeg gave.
struct Pass {
    raster: Raster,
    components: usize,
    warning: Option<Warning>,
}

impl Pass {
    fn run(file: &[u8], luma: bool, admit: &mut Admit) -> Result<Self, DecodeError> {
        let mut decompressor = Decompressor::new();
        let size = decompressor.read_header(file)?;
        // Files with several scans keep two bytes per coefficient.
        admit(size, 8)?;

        let is_lossless = decompressor.get(raw::TJPARAM_TJPARAM_LOSSLESS) != 0;
        let (components, format) = match decompressor.get(raw::TJPARAM_TJPARAM_COLORSPACE) as raw::TJCS {
            raw::TJCS_TJCS_CMYK | raw::TJCS_TJCS_YCCK => (4, raw::TJPF_TJPF_CMYK),
            // Lossless files allow no colour conversion.
            raw::TJCS_TJCS_GRAY if is_lossless => (1, raw::TJPF_TJPF_GRAY),
            raw::TJCS_TJCS_GRAY => (1, raw::TJPF_TJPF_RGBX),
            raw::TJCS_TJCS_YCbCr if luma && !is_lossless => (3, raw::TJPF_TJPF_GRAY),
            _ => (3, raw::TJPF_TJPF_RGBX),
        };
        let (mut bytes, warning) = decompressor.decompress(file, size, format)?;
        if format == raw::TJPF_TJPF_GRAY {
            bytes = bytes.iter().flat_map(|&level| [level; 4]).collect();
        }
        Ok(Self { raster: Raster::new(size, bytes), components, warning })
    }

    /// libjpeg makes the blocks for which it has no data a flat middle grey.
    fn has_much_filler(&self) -> bool {
        let is_filler =
            |run: &&[u8; 32]| matches!(run[..3], [127 | 128, 127 | 128, 127 | 128]) && run[4..] == run[..28];
        let rows = self.raster.bytes.chunks(4 * self.raster.size().width as usize);
        let runs = rows.flat_map(|row| row.as_chunks().0).filter(is_filler).count() as u64;
        8 * runs * PIXELS_PER_LOST_PIXEL > self.raster.size().pixels()
    }

    /// Whether the pixels needed more than `data`, which is the file up to the end of its last scan.
    fn lacks_data(&self, data: &[u8], luma: bool) -> bool {
        if self.warning != Some(Warning::Other) {
            return self.warning.is_some();
        }
        // This warning may hide the one about missing data. None is missing if more data changes no pixel.
        let more = [0xA5; 64];
        let restarts = (0xD0..=0xD7).flat_map(|marker| [0xFF, marker].into_iter().chain(more));
        let longer = [data, &more, &Vec::from_iter(restarts), &END_MARKER].concat();
        let size = self.raster.size();
        let mut admit = |other: Size, _| if other == size { Ok(()) } else { Err(DecodeError::Truncated) };
        !Self::run(&longer, luma, &mut admit).is_ok_and(|other| other.raster.bytes == self.raster.bytes)
    }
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

    /// `size` is what `read_header` gave for `file`.
    fn decompress(
        self,
        file: &[u8],
        size: Size,
        format: raw::TJPF,
    ) -> Result<(Vec<u8>, Option<Warning>), DecodeError> {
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

    /// Tells a warning from an error by its text. The error code would not do: a warning masks a later error.
    fn judge(&self, status: c_int) -> Result<Option<Warning>, DecodeError> {
        if status == 0 {
            return Ok(None);
        }
        // SAFETY: the handle is live, and the result is a C string that lasts until the next call on this thread.
        let message = unsafe { CStr::from_ptr(raw::tj3GetErrorStr(self.0)) }.to_string_lossy().into_owned();
        let is_among = |texts: &[&str]| texts.iter().any(|text| message.contains(text));
        match message {
            _ if message.contains(FILE_ENDS_EARLY) => Err(DecodeError::Truncated),
            _ if is_among(&SCAN_ENDS_EARLY) => Ok(Some(Warning::ScanEndsEarly)),
            _ if is_among(&DAMAGE) => Ok(Some(Warning::Other)),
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

//! WebP through libwebp, as Pillow uses it: the first frame is copied onto an empty canvas, never blended.

use std::{ffi::CStr, marker::PhantomData, mem, slice};

use feedmill_pipeline::Size;
use libwebp_sys::{self as raw, WebPDemuxState as State, WebPFormatFeature as Feature};

use super::{Admit, Decoded, TRUNCATED, invalid};
use crate::{DecodeError, decode::Metadata, render::Raster};

/// A lossless frame has words of its own for its pixels and for its transforms.
const WORKING_BYTES: u64 = 6;

pub(super) fn decode(file: &[u8], admit: &mut Admit) -> Result<Decoded, DecodeError> {
    let container = Container::open(file)?;
    let size = container.canvas();
    admit(size, WORKING_BYTES)?;

    let (frame, [left, top]) = container.first_frame().ok_or_else(|| invalid("WebP")("it has no frame"))?;
    let mut raster = Raster::black(size);
    // The container's parser has checked that the frame lies within the canvas.
    let place = &mut raster.bytes[4 * (top * size.width as usize + left)..];
    // SAFETY: each pointer comes with its slice's length, and libwebp checks that the frame's rows fit `place`.
    let written = unsafe {
        raw::WebPDecodeRGBAInto(
            frame.as_ptr(),
            frame.len(),
            place.as_mut_ptr(),
            place.len(),
            4 * size.width as i32,
        )
    };
    if written.is_null() {
        return Err(invalid("WebP")("its pixel data is damaged"));
    }
    let [exif, xmp] = [c"EXIF", c"XMP "].map(|name| container.chunk(name).unwrap_or_default().into());
    Ok(Decoded { raster, orientation: Metadata { exif, xmp }.orientation() })
}

/// The chunks of a file, which it points into.
struct Container<'a>(*mut raw::WebPDemuxer, PhantomData<&'a [u8]>);

impl<'a> Container<'a> {
    fn open(file: &'a [u8]) -> Result<Self, DecodeError> {
        let data = raw::WebPData { bytes: file.as_ptr(), size: file.len() };
        let mut state = State::WEBP_DEMUX_PARSE_ERROR;
        // Allowing a partial file makes libwebp tell it from a damaged one.
        // SAFETY: `data` describes `file`, which outlives the result.
        let parsed = unsafe { raw::WebPDemuxInternal(&data, 1, &mut state, raw::WebPGetDemuxABIVersion()) };
        let container = Self(parsed, PhantomData);
        match state {
            State::WEBP_DEMUX_DONE => Ok(container),
            State::WEBP_DEMUX_PARSE_ERROR => Err(invalid("WebP")("its chunks are damaged")),
            State::WEBP_DEMUX_PARSING_HEADER | State::WEBP_DEMUX_PARSED_HEADER => {
                Err(invalid("WebP")(TRUNCATED))
            }
        }
    }

    fn canvas(&self) -> Size {
        // SAFETY: the parser is live.
        let side = |feature| unsafe { raw::WebPDemuxGetI(self.0, feature) };
        Size { width: side(Feature::WEBP_FF_CANVAS_WIDTH), height: side(Feature::WEBP_FF_CANVAS_HEIGHT) }
    }

    /// Its bytes, and its place on the canvas.
    fn first_frame(&self) -> Option<(&'a [u8], [usize; 2])> {
        // SAFETY: the parser is live, all zeros are a valid iterator, and a frame that is found lies in the file.
        unsafe {
            let mut frame: raw::WebPIterator = mem::zeroed();
            (raw::WebPDemuxGetFrame(self.0, 1, &mut frame) != 0).then(|| {
                let bytes = slice::from_raw_parts(frame.fragment.bytes, frame.fragment.size);
                (bytes, [frame.x_offset as usize, frame.y_offset as usize])
            })
        }
    }

    /// The first chunk with this name of four letters.
    fn chunk(&self, name: &CStr) -> Option<&'a [u8]> {
        // SAFETY: as for a frame.
        unsafe {
            let mut found: raw::WebPChunkIterator = mem::zeroed();
            (raw::WebPDemuxGetChunk(self.0, name.as_ptr(), 1, &mut found) != 0)
                .then(|| slice::from_raw_parts(found.chunk.bytes, found.chunk.size))
        }
    }
}

impl Drop for Container<'_> {
    fn drop(&mut self) {
        // SAFETY: the parser is live or null, and is not used again.
        unsafe { raw::WebPDemuxDelete(self.0) };
    }
}

//! NumPy's archive: a zip of `.npy` files, version 1.0.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
};

use feedmill_pipeline::DType;
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

use super::Array;

const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
/// The data starts at a multiple of this.
const ALIGNMENT: usize = 64;

pub(super) fn write(file: &mut BufWriter<File>, arrays: Vec<Array>) -> io::Result<()> {
    let mut zip = ZipWriter::new(file);
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for array in arrays {
        zip.start_file(format!("{}.npy", array.name), options)?;
        zip.write_all(&header(&array))?;
        array.write_to(&mut zip)?;
    }
    zip.finish()?;
    Ok(())
}

fn header(array: &Array) -> Vec<u8> {
    let dtype = match array.dtype {
        DType::U8 => "|u1",
        DType::I8 => "|i1",
        DType::I32 => "<i4",
        DType::I64 => "<i8",
        // NumPy has no such type, and stores that of `ml_dtypes` like this too.
        DType::Bf16 => "|V2",
        DType::F16 => "<f2",
        DType::F32 => "<f4",
    };
    let shape: String = array.shape.iter().map(|length| format!("{length},")).collect();
    let text = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({shape})}}");
    let before = MAGIC.len() + size_of::<u16>();
    let length = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
    [MAGIC, &(length as u16).to_le_bytes(), format!("{text:0$}\n", length - 1).as_bytes()].concat()
}

//! The safetensors format: the header's length, the header in JSON, then the arrays back to back.
//! Its own crate wants each array in memory.

use std::{
    cmp::Reverse,
    fs::File,
    io::{self, BufWriter, Write},
};

use serde_json::{Map, json};

use super::Array;

pub(super) const RESERVED_NAME: &str = "__metadata__";

pub(super) fn write(file: &mut BufWriter<File>, mut arrays: Vec<Array>) -> io::Result<()> {
    // With the widest types first and the header padded, every array is aligned.
    arrays.sort_by_key(|array| Reverse(array.dtype.size()));
    let mut entries = Map::new();
    let mut offset = 0;
    for array in &arrays {
        let dtype = array.dtype.name().to_uppercase();
        let entry =
            json!({"dtype": dtype, "shape": array.shape, "data_offsets": [offset, offset + array.bytes()]});
        entries.insert(array.name.clone(), entry);
        offset += array.bytes();
    }
    let mut header = serde_json::to_vec(&entries)?;
    header.resize(header.len().next_multiple_of(size_of::<u64>()), b' ');
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(&header)?;
    arrays.into_iter().try_for_each(|array| array.write_to(file))
}

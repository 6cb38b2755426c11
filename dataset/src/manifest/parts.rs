//! Packs where a row's image and fields are, when the row is more than a whole file.

use prost::encoding::encode_varint;

use super::rows::{put_bytes, take_bytes, take_number};
use crate::tar_header;

/// Parts a tar sample's key from its shard in a row's path, where it shares its start with the row before.
pub(crate) const KEY_SEPARATOR: u8 = 0;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Part<'a> {
    /// A field that a list gave.
    Inline { name: &'a [u8], value: &'a [u8] },
    /// A row's first member is its image.
    Member { extension: &'a [u8], offset: u64, size: u64, header_hash: u32 },
    /// The row of a Parquet file, whose columns the header names.
    Cell { row_group: u32, row: u64, size: u64 },
    /// Comes first in a row that has no image.
    Absent,
}

impl<'a> Part<'a> {
    pub fn pack(self, packed: &mut Vec<u8>) {
        let (kind, name, numbers): (_, _, &[u64]) = match self {
            Self::Inline { name, .. } => (0, name, &[]),
            Self::Member { extension, offset, size, .. } => {
                (1, extension, &[offset / tar_header::SIZE, size])
            }
            Self::Cell { row_group, row, size } => (2, &[], &[row_group.into(), row, size]),
            Self::Absent => (3, &[], &[]),
        };
        encode_varint((name.len() as u64) << 2 | kind, packed);
        packed.extend_from_slice(name);
        numbers.iter().for_each(|&number| encode_varint(number, packed));
        match self {
            Self::Inline { value, .. } => put_bytes(value, packed),
            Self::Member { header_hash, .. } => packed.extend(header_hash.to_le_bytes()),
            Self::Cell { .. } | Self::Absent => {}
        }
    }

    /// Takes the next part off `rest`. `None` means the end, or that it is malformed.
    pub fn unpack(rest: &mut &'a [u8]) -> Option<Self> {
        let tag = take_number(rest)?;
        let name = rest.split_off(..(tag >> 2) as usize)?;
        Some(match tag & 3 {
            0 => Self::Inline { name, value: take_bytes(rest)? },
            1 => Self::Member {
                extension: name,
                offset: take_number(rest)?.checked_mul(tar_header::SIZE)?,
                size: take_number(rest)?,
                header_hash: u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?),
            },
            2 => Self::Cell {
                row_group: take_number(rest)?.try_into().ok()?,
                row: take_number(rest)?,
                size: take_number(rest)?,
            },
            _ => Self::Absent,
        })
    }
}

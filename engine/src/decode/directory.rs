//! The first directory of tags in a TIFF file or in EXIF data, which has the same form.

use std::ops::Range;

use tiff::tags::{Tag, Type};

pub(super) struct Directory<'a> {
    file: &'a [u8],
    is_big_endian: bool,
    /// The bytes of an offset or a count: 4, or 8 in a BigTIFF.
    word: usize,
    entries: Range<usize>,
}

/// A tag's values.
struct Values {
    kind: Type,
    /// The bytes of each.
    unit: usize,
    place: Range<usize>,
}

impl<'a> Directory<'a> {
    /// `None` if `file` does not start like a TIFF. A directory that is cut short has no tags.
    pub fn first_of(file: &'a [u8]) -> Option<Self> {
        let (is_big_endian, word, count_bytes) = match file.first_chunk()? {
            [order @ (b'I' | b'M'), again, b'*', 0] | [order @ (b'I' | b'M'), again, 0, b'*']
                if order == again =>
            {
                (*order == b'M', 4, 2)
            }
            b"II+\0" => (false, 8, 8),
            b"MM\0+" => (true, 8, 8),
            _ => return None,
        };
        let empty = Self { file, is_big_endian, word, entries: 0..0 };
        let entries = || {
            let start = empty.unsigned(word, word)?;
            let bytes = empty.unsigned(start, count_bytes)?.checked_mul(empty.entry_bytes())?;
            let entries = start + count_bytes..(start + count_bytes).checked_add(bytes)?;
            (entries.end <= file.len()).then_some(entries)
        };
        Some(Self { entries: entries().unwrap_or_default(), ..empty })
    }

    pub fn has(&self, tag: Tag) -> bool {
        self.find(tag).is_some()
    }

    pub fn bytes(&self, tag: Tag) -> Option<&'a [u8]> {
        self.file.get(self.find(tag)?.place)
    }

    /// The tag's first value, if it is a whole number from 0 up, whichever type of number it is stored as.
    pub fn number(&self, tag: Tag) -> Option<usize> {
        let Values { kind, unit, place } =
            self.find(tag).filter(|values| values.place.end <= self.file.len())?;
        let stored = self.unsigned(place.start, unit)?;
        let number = match kind {
            // Pillow takes these for strings of bytes.
            Type::BYTE | Type::ASCII | Type::UNDEFINED => return None,
            Type::RATIONAL | Type::SRATIONAL => {
                self.unsigned(place.start, 4)? as f64 / self.unsigned(place.start + 4, 4)? as f64
            }
            Type::FLOAT => f32::from_bits(stored as u32).into(),
            Type::DOUBLE => f64::from_bits(stored as u64),
            _ => return Some(stored),
        };
        (number >= 0.0 && number.fract() == 0.0).then_some(number as usize)
    }

    /// Overwrites the tag's first value in a copy of the file, if it has the tag.
    pub fn set(&self, copy: &mut [u8], tag: Tag, value: u32) {
        let Some(Values { unit, place, .. }) = self.find(tag) else { return };
        let Some(bytes) = copy.get_mut(place.start..place.start + unit) else { return };
        bytes.copy_from_slice(&u64::from(value).to_le_bytes()[..unit]);
        if self.is_big_endian {
            bytes.reverse();
        }
    }

    /// Of a tag that is repeated, the first counts.
    fn find(&self, tag: Tag) -> Option<Values> {
        let mut entries = self.entries.clone().step_by(self.entry_bytes());
        let entry = entries.find(|&entry| self.unsigned(entry, 2) == Some(tag.to_u16().into()))?;
        let kind = Type::from_u16(self.unsigned(entry + 2, 2)? as u16)?;
        let unit = match kind {
            Type::BYTE | Type::SBYTE | Type::ASCII | Type::UNDEFINED => 1,
            Type::SHORT | Type::SSHORT => 2,
            Type::LONG | Type::SLONG | Type::FLOAT | Type::IFD => 4,
            _ => 8,
        };
        let bytes = self.unsigned(entry + 4, self.word)?.checked_mul(unit).filter(|&bytes| bytes > 0)?;
        let field = entry + 4 + self.word;
        let start = if bytes <= self.word { field } else { self.unsigned(field, self.word)? };
        Some(Values { kind, unit, place: start..start.checked_add(bytes)? })
    }

    fn entry_bytes(&self) -> usize {
        4 + 2 * self.word
    }

    fn unsigned(&self, at: usize, bytes: usize) -> Option<usize> {
        let digits = self.file.get(at..)?.get(..bytes)?.iter();
        let append = |number: usize, &digit: &u8| number << 8 | usize::from(digit);
        Some(if self.is_big_endian { digits.fold(0, append) } else { digits.rev().fold(0, append) })
    }
}

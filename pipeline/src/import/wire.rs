//! Looks at protobuf without its schema, and without allocating.

use prost::encoding::{WireType, decode_key, decode_varint};

/// Neither format nests deeper: pipeline, operator, argument, element, value.
const DEPTH: usize = 5;

pub(super) struct Field<'a> {
    pub number: u32,
    /// A message, a text or packed numbers, as far as it is there.
    pub content: Option<&'a [u8]>,
}

/// The fields of a message, up to the first that is malformed. Groups are flattened.
pub(super) struct Fields<'a>(pub &'a [u8]);

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    fn next(&mut self) -> Option<Field<'a>> {
        let (number, kind) = decode_key(&mut self.0).ok()?;
        let len = match kind {
            WireType::Varint => decode_varint(&mut self.0).ok().map(|_| 0)?,
            WireType::LengthDelimited => decode_varint(&mut self.0).ok()?.try_into().ok()?,
            WireType::ThirtyTwoBit => 4,
            WireType::SixtyFourBit => 8,
            WireType::StartGroup | WireType::EndGroup => 0,
        };
        let content = self.0.split_off(..len.min(self.0.len()))?;
        Some(Field { number, content: (kind == WireType::LengthDelimited).then_some(content) })
    }
}

/// At least as many as decoding would allocate for. Two bytes of a file can take a hundred times that in memory.
pub(super) fn count_fields(message: &[u8]) -> usize {
    count_within(message, DEPTH)
}

fn count_within(message: &[u8], depth: usize) -> usize {
    if depth == 0 {
        return message.len() / 2;
    }
    Fields(message)
        .filter_map(|field| field.content)
        .map(|content| 1 + count_within(content, depth - 1))
        .sum()
}

//! A Huffman table as the file defines it, and in the form that `huffman.wgsl` searches.

const LENGTHS: usize = 16;
/// A word for each code length, then four symbols to a word.
pub(super) const TABLE_WORDS: usize = LENGTHS + 256 / 4;
/// In a length's word, the index of its first symbol stands above the end of its codes.
pub(super) const FIRST_SYMBOL_SHIFT: u32 = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct HuffmanTable<'a> {
    /// How many codes have 1 bit, 2 bits, and so on.
    counts: &'a [u8; LENGTHS],
    symbols: &'a [u8],
}

impl<'a> HuffmanTable<'a> {
    /// Reads a table that libjpeg would accept, and gives the bytes after it.
    pub fn read(bytes: &'a [u8], is_dc: bool) -> Option<(Self, &'a [u8])> {
        let (counts, rest) = bytes.split_first_chunk::<LENGTHS>()?;
        let (symbols, rest) = rest.split_at_checked(counts.iter().map(|&count| usize::from(count)).sum())?;
        let table = Self { counts, symbols };
        // No code may consist of ones alone.
        let codes_fit = table.lengths().all(|(end, _)| end <= 0xFFFF);
        let symbols_fit = symbols.len() <= 256 && !(is_dc && symbols.iter().any(|&symbol| symbol > 15));
        (codes_fit && symbols_fit).then_some((table, rest))
    }

    /// For each length: where its codes end among all 16-bit patterns, and the index of its first symbol.
    fn lengths(self) -> impl Iterator<Item = (u32, u32)> {
        self.counts.iter().enumerate().scan((0, 0), |(end, symbols), (index, &count)| {
            *end += u32::from(count) << (LENGTHS - 1 - index);
            Some((*end, std::mem::replace(symbols, *symbols + u32::from(count))))
        })
    }

    pub fn words(self) -> [u32; TABLE_WORDS] {
        let mut words = [0; TABLE_WORDS];
        for (word, (end, first_symbol)) in words.iter_mut().zip(self.lengths()) {
            *word = end | first_symbol << FIRST_SYMBOL_SHIFT;
        }
        bytemuck::cast_slice_mut(&mut words[LENGTHS..])[..self.symbols.len()].copy_from_slice(self.symbols);
        words
    }
}

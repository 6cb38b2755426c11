//! Parses the header of a JPEG that the shaders can decode: 8 bits, Huffman coded, one scan, one or three components.

use feedmill_pipeline::Size;
use image::metadata::Orientation;

use super::{huffman::HuffmanTable, markers::*};
use crate::decode::Metadata;

/// The standard's limit on the blocks of one minimum coded unit (MCU).
const MOST_BLOCKS_PER_MCU: u32 = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ColourSpace {
    Grey,
    YCbCr,
    Rgb,
}

pub(super) struct Component<'a> {
    /// Its blocks across and down in each MCU.
    pub sampling: [u32; 2],
    /// In zigzag order.
    pub quantization: [u16; 64],
    /// For DC, then for AC.
    pub tables: [HuffmanTable<'a>; 2],
}

pub(crate) struct Baseline<'a> {
    pub size: Size,
    pub orientation: Orientation,
    pub(super) colour_space: ColourSpace,
    pub(super) components: Vec<Component<'a>>,
    /// MCUs between restart markers, or 0.
    pub(super) restart_interval: u32,
    /// From the scan's first byte to the end of the file.
    pub(super) scan: &'a [u8],
}

impl Baseline<'_> {
    pub fn without_chroma(self) -> Self {
        let is_ycbcr = self.colour_space == ColourSpace::YCbCr;
        Self { colour_space: if is_ycbcr { ColourSpace::Grey } else { self.colour_space }, ..self }
    }

    /// The blocks across and down that one MCU covers of the full-size image.
    pub(super) fn mcu_blocks(&self) -> [u32; 2] {
        [0, 1].map(|axis| self.components.iter().map(|component| component.sampling[axis]).max().unwrap_or(1))
    }

    /// MCUs across and down.
    pub(super) fn mcus(&self) -> [u32; 2] {
        let [across, down] = self.mcu_blocks();
        [self.size.width.div_ceil(8 * across), self.size.height.div_ceil(8 * down)]
    }

    pub(super) fn blocks_per_mcu(&self) -> u32 {
        self.components.iter().map(|component| component.sampling[0] * component.sampling[1]).sum()
    }

    pub(super) fn blocks(&self) -> u32 {
        self.mcus().iter().product::<u32>() * self.blocks_per_mcu()
    }
}

/// What the segments before the scan have defined.
#[derive(Default)]
struct Definitions<'a> {
    frame: Option<&'a [u8]>,
    quantization: [Option<[u16; 64]>; 4],
    /// DC tables, then AC tables.
    huffman: [[Option<HuffmanTable<'a>>; 4]; 2],
    restart_interval: u16,
    metadata: Metadata<'a>,
    is_jfif: bool,
    adobe_transform: Option<u8>,
}

/// `None` for any file that is not plainly of the supported kind.
pub(crate) fn parse(file: &[u8]) -> Option<Baseline<'_>> {
    let mut segments = is_jpeg(file).then(|| Segments::new(file))?;
    let mut defined = Definitions::default();
    loop {
        let segment = segments.next().filter(|segment| segment.is_regular)?;
        let body = segment.body;
        match segment.marker {
            BASELINE_FRAME | EXTENDED_FRAME if defined.frame.is_none() => defined.frame = Some(body),
            QUANTIZATION_TABLES => defined.read_quantization(body)?,
            HUFFMAN_TABLES => defined.read_huffman(body)?,
            RESTART_INTERVAL => defined.restart_interval = u16::from_be_bytes(body.try_into().ok()?),
            APP0 if body.len() >= 14 && body.starts_with(b"JFIF\0") => defined.is_jfif = true,
            APP14 if body.len() >= 12 && body.starts_with(b"Adobe") => {
                defined.adobe_transform = Some(body[11])
            }
            APP0..=APP15 | COMMENT => segment.add_to(&mut defined.metadata),
            START_OF_SCAN => return defined.begin_scan(body, segments.rest),
            _ => return None,
        }
    }
}

impl<'a> Definitions<'a> {
    fn read_quantization(&mut self, mut body: &[u8]) -> Option<()> {
        while let Some((&kind, rest)) = body.split_first() {
            let entry_bytes = *[1, 2].get(usize::from(kind >> 4))?;
            let entries;
            (entries, body) = rest.split_at_checked(64 * entry_bytes)?;
            let entry = |index: usize| match entry_bytes {
                1 => entries[index].into(),
                _ => u16::from_be_bytes([entries[2 * index], entries[2 * index + 1]]),
            };
            *self.quantization.get_mut(usize::from(kind & 15))? = Some(std::array::from_fn(entry));
        }
        Some(())
    }

    fn read_huffman(&mut self, mut body: &'a [u8]) -> Option<()> {
        while let Some((&kind, rest)) = body.split_first() {
            let table;
            (table, body) = HuffmanTable::read(rest, kind >> 4 == 0)?;
            *self.huffman.get_mut(usize::from(kind >> 4))?.get_mut(usize::from(kind & 15))? = Some(table);
        }
        Some(())
    }

    fn begin_scan(self, scan_header: &[u8], scan: &'a [u8]) -> Option<Baseline<'a>> {
        let (
            [8, height_high, height_low, width_high, width_low, count @ (1 | 3), framed @ ..],
            [scanned_count, scanned @ .., 0, 63, 0],
        ) = (self.frame?, scan_header)
        else {
            return None;
        };
        if scanned_count != count
            || framed.len() != 3 * usize::from(*count)
            || scanned.len() != 2 * usize::from(*count)
        {
            return None;
        }

        let mut ids = Vec::new();
        let mut components = Vec::new();
        for (&[id, sampling, quantization], &[scanned_id, tables]) in
            framed.as_chunks().0.iter().zip(scanned.as_chunks().0)
        {
            let sampling = [sampling >> 4, sampling & 15].map(u32::from);
            if id != scanned_id
                || ids.contains(&id)
                || !sampling.iter().all(|factor| (1..=4).contains(factor))
            {
                return None;
            }
            let table = |class: usize, index: u8| *self.huffman[class].get(usize::from(index))?;
            ids.push(id);
            components.push(Component {
                // A scan of one component has MCUs of one block, whatever the frame says.
                sampling: if *count == 1 { [1, 1] } else { sampling },
                quantization: (*self.quantization.get(usize::from(quantization))?)?,
                tables: [table(0, tables >> 4)?, table(1, tables & 15)?],
            });
        }

        let side = |high: &u8, low: &u8| u16::from_be_bytes([*high, *low]).into();
        let image = Baseline {
            size: Size { width: side(width_high, width_low), height: side(height_high, height_low) },
            orientation: self.metadata.orientation(),
            colour_space: self.colour_space(&ids),
            components,
            restart_interval: self.restart_interval.into(),
            scan,
        };
        let whole = image.mcu_blocks();
        let scales_evenly =
            |component: &Component| (0..2).all(|axis| whole[axis].is_multiple_of(component.sampling[axis]));
        let is_supported =
            image.components.iter().all(scales_evenly) && image.blocks_per_mcu() <= MOST_BLOCKS_PER_MCU;
        (is_supported && crate::limits::check_size(image.size).is_ok()).then_some(image)
    }

    /// libjpeg's guess, from the markers or else from the components' ids.
    fn colour_space(&self, ids: &[u8]) -> ColourSpace {
        match (ids, self.is_jfif, self.adobe_transform) {
            ([_], ..) => ColourSpace::Grey,
            (_, false, Some(0)) | (b"RGB", false, None) => ColourSpace::Rgb,
            _ => ColourSpace::YCbCr,
        }
    }
}

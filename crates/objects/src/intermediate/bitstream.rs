//! Reads the records of the top-level blocks of LLVM bitcode, and where each of their fields lies.
//!
//! The format is in `llvm/docs/BitCodeFormat.rst`. Nested blocks, which hold the code, are skipped.

const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const UNABBREVIATED: u64 = 3;

pub struct Record<'a> {
    pub block: u64,
    pub code: u64,
    pub fields: Vec<Field>,
    pub blob: &'a [u8],
}

pub struct Field {
    pub value: u64,
    /// In bits from the start of the file.
    place: std::ops::Range<usize>,
    encoding: Encoding,
}

#[derive(Clone, Copy)]
enum Encoding {
    Literal(u64),
    Fixed(usize),
    /// In chunks of this width, whose top bit says that another follows.
    Variable(usize),
    Array,
    Char6,
    Blob,
}

impl Field {
    /// Writes another value in the same bits. None if it does not fit.
    pub fn overwrite(&self, file: &mut [u8], mut value: u64) -> Option<()> {
        for bit in self.place.clone() {
            let is_set = match self.encoding {
                Encoding::Variable(width) if (bit + 1 - self.place.start).is_multiple_of(width) => {
                    continue;
                }
                _ => value & 1,
            };
            file[bit / 8] = file[bit / 8] & !(1 << (bit % 8)) | (is_set as u8) << (bit % 8);
            value >>= 1;
        }
        (value == 0).then_some(())
    }
}

/// The records of the top-level blocks that have these numbers. None for a damaged file.
pub fn records<'a>(file: &'a [u8], blocks: &[u64]) -> Option<Vec<Record<'a>>> {
    file.starts_with(b"BC\xc0\xde").then_some(())?;
    let (mut reader, mut found) = (Reader { file, at: 32 }, Vec::new());
    while reader.fixed(2) == Some(ENTER_BLOCK) {
        let (block, width, end) = reader.block_header()?;
        if blocks.contains(&block) {
            reader.block(block, width, &mut found)?;
        }
        reader.at = end.max(reader.at);
    }
    Some(found)
}

struct Reader<'a> {
    file: &'a [u8],
    at: usize,
}

impl<'a> Reader<'a> {
    fn fixed(&mut self, width: usize) -> Option<u64> {
        (width <= 64).then_some(())?;
        let mut value = 0;
        for bit in 0..width {
            value |= u64::from(self.file.get(self.at / 8)? >> (self.at % 8) & 1) << bit;
            self.at += 1;
        }
        Some(value)
    }

    fn variable(&mut self, width: usize) -> Option<u64> {
        (2..=32).contains(&width).then_some(())?;
        let mut value = 0;
        for shift in (0..64).step_by(width - 1) {
            value |= self.fixed(width - 1)? << shift;
            if self.fixed(1)? == 0 {
                return Some(value);
            }
        }
        None
    }

    /// A number of things, each of which takes at least a bit of the file.
    fn count(&mut self, width: usize) -> Option<usize> {
        usize::try_from(self.variable(width)?).ok().filter(|count| *count <= 8 * self.file.len())
    }

    fn align(&mut self) {
        self.at = self.at.next_multiple_of(32);
    }

    /// The block's number, the width of its abbreviations' numbers, and where it ends.
    fn block_header(&mut self) -> Option<(u64, usize, usize)> {
        let (block, width) = (self.variable(8)?, self.count(4)?);
        self.align();
        let words = self.fixed(32)? as usize;
        Some((block, width, self.at + 32 * words))
    }

    fn block(&mut self, block: u64, width: usize, found: &mut Vec<Record<'a>>) -> Option<()> {
        let mut abbreviations = Vec::new();
        loop {
            let mut record = Record { block, code: 0, fields: Vec::new(), blob: &[] };
            match self.fixed(width)? {
                END_BLOCK => return Some(()),
                ENTER_BLOCK => self.at = self.block_header()?.2,
                DEFINE_ABBREVIATION => abbreviations.push(self.abbreviation()?),
                UNABBREVIATED => {
                    record.code = self.variable(6)?;
                    self.array(Encoding::Variable(6), &mut record)?;
                    found.push(record);
                }
                number => {
                    self.abbreviated(abbreviations.get(number as usize - 4)?, &mut record)?;
                    record.code = record.fields.first()?.value;
                    record.fields.remove(0);
                    found.push(record);
                }
            }
        }
    }

    fn abbreviation(&mut self) -> Option<Vec<Encoding>> {
        let count = self.count(5)?;
        let operand = |_| match self.fixed(1)? {
            1 => Some(Encoding::Literal(self.variable(8)?)),
            _ => match self.fixed(3)? {
                1 => Some(Encoding::Fixed(self.count(5)?)),
                2 => Some(Encoding::Variable(self.count(5)?)),
                3 => Some(Encoding::Array),
                4 => Some(Encoding::Char6),
                5 => Some(Encoding::Blob),
                _ => None,
            },
        };
        (0..count).map(operand).collect()
    }

    fn abbreviated(&mut self, operands: &[Encoding], record: &mut Record<'a>) -> Option<()> {
        let mut operands = operands.iter().copied();
        while let Some(encoding) = operands.next() {
            match encoding {
                Encoding::Array => self.array(operands.next()?, record)?,
                Encoding::Blob => {
                    let length = self.count(6)?;
                    self.align();
                    record.blob = self.file.get(self.at / 8..)?.get(..length)?;
                    self.at += 8 * length;
                    self.align();
                }
                _ => record.fields.push(self.field(encoding)?),
            }
        }
        Some(())
    }

    fn array(&mut self, element: Encoding, record: &mut Record) -> Option<()> {
        for _ in 0..self.count(6)? {
            // Elements without bits would let a small file fill the memory.
            record.fields.push(self.field(element).filter(|field| !field.place.is_empty())?);
        }
        Some(())
    }

    fn field(&mut self, encoding: Encoding) -> Option<Field> {
        const CHAR6: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
        let start = self.at;
        let value = match encoding {
            Encoding::Literal(value) => value,
            Encoding::Fixed(width) => self.fixed(width)?,
            Encoding::Variable(width) => self.variable(width)?,
            Encoding::Char6 => CHAR6[self.fixed(6)? as usize].into(),
            Encoding::Array | Encoding::Blob => return None,
        };
        Some(Field { value, place: start..self.at, encoding })
    }
}

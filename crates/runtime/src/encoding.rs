//! Instructions as they are stored in files.

use crate::{Binary, Instruction, Layout, Operand, Unary};

/// A stored instruction. The low byte of the first word is its kind, and the rest of that word is
/// its operation or flags. The fields follow in order of declaration, padded with zeros.
pub type Words = [u32; 8];

impl Instruction {
    /// Encodes the instruction for a controller file.
    pub fn encode(&self) -> Words {
        let pack = |kind: u32, detail: u32, fields: &[u32]| {
            let mut words = [0; 8];
            words[0] = kind | detail << 8;
            words[1..=fields.len()].copy_from_slice(fields);
            words
        };
        match *self {
            Self::Unary { op, dst, a, len } => pack(0, op as u32, &[dst, a.0, len]),
            Self::Binary { op, dst, a, b } => pack(1, op as u32, &[dst, a.0, b.0]),
            Self::MulAdd { dst, a, b, c } => pack(2, 0, &[dst, a.0, b.0, c.0]),
            Self::Select { dst, condition, a, b } => pack(3, 0, &[dst, condition.0, a.0, b.0]),
            Self::Dense { dst, x, weights, inputs, outputs } => {
                pack(4, 0, &[dst, x.0, weights, inputs, outputs])
            }
            Self::Product { dst, a, b, c, shape: [rows, inner, columns], layouts } => {
                let [a_flags, b_flags] = layouts.map(|layout| match layout {
                    Layout::Rows => 0,
                    Layout::Columns => 1,
                    Layout::Sliding => 8,
                });
                let flags = a_flags | b_flags << 1 | u32::from(c.is_some()) << 2;
                pack(5, flags, &[dst, a.0, b.0, c.map_or(0, |c| c.0), rows, inner, columns])
            }
            Self::Solve { dst, matrix, size, columns } => pack(6, 0, &[dst, matrix, size, columns]),
            Self::Repeat { count, len } => pack(7, 0, &[count, len]),
        }
    }

    /// Decodes `words`. Returns `None` unless they are the encoding of an instruction.
    pub fn decode(words: Words) -> Option<Self> {
        let kind = words[0] & 0xff;
        let detail = words[0] >> 8;
        let dst = words[1];
        let [a, b, c] = [words[2], words[3], words[4]].map(Operand);
        let instruction = match kind {
            0 => Self::Unary { op: Unary::from_code(detail)?, dst, a, len: words[3] },
            1 => Self::Binary { op: Binary::from_code(detail)?, dst, a, b },
            2 => Self::MulAdd { dst, a, b, c },
            3 => Self::Select { dst, condition: a, a: b, b: c },
            4 => Self::Dense { dst, x: a, weights: words[3], inputs: words[4], outputs: words[5] },
            5 => Self::Product {
                dst,
                a,
                b,
                c: (detail & 4 != 0).then_some(c),
                shape: [words[5], words[6], words[7]],
                layouts: [detail, detail >> 1].map(|flags| match flags & 9 {
                    0 => Layout::Rows,
                    1 => Layout::Columns,
                    _ => Layout::Sliding,
                }),
            },
            6 => Self::Solve { dst, matrix: words[2], size: words[3], columns: words[4] },
            7 => Self::Repeat { count: words[1], len: words[2] },
            _ => return None,
        };
        (instruction.encode() == words).then_some(instruction)
    }
}

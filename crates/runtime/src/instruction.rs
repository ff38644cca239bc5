//! The instruction set.

use crate::Real;

/// The address of a value, or of the first value of a block: a register or a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand(pub(crate) u32);

impl Operand {
    const CONSTANT: u32 = 1 << 31;

    /// The register at `index`.
    pub const fn register(index: u32) -> Self {
        Self(index)
    }

    /// The constant at `index`.
    pub const fn constant(index: u32) -> Self {
        Self(index | Self::CONSTANT)
    }

    /// Whether [`index`](Self::index) refers to a constant rather than a register.
    pub const fn is_constant(self) -> bool {
        self.0 & Self::CONSTANT != 0
    }

    /// The index of the register or constant.
    pub const fn index(self) -> u32 {
        self.0 & !Self::CONSTANT
    }

    /// The operand whose index is larger by `count`.
    #[must_use]
    pub const fn offset(self, count: u32) -> Self {
        Self(self.0 + count)
    }
}

/// Declares operations with their opcodes in the file format, which never change.
macro_rules! operations {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $code:literal: $meaning:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $(#[doc = $meaning] $variant = $code,)*
        }

        impl $name {
            /// Every operation.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub(crate) fn from_code(code: u32) -> Option<Self> {
                Self::ALL.iter().copied().find(|op| *op as u32 == code)
            }
        }
    };
}

operations! {
    /// A function of one value.
    Unary {
        Copy = 0: "`a`",
        Neg = 1: "`−a`",
        Abs = 2: "`|a|`",
        Sqrt = 3: "`√a`",
        Floor = 4: "`⌊a⌋`",
        Sin = 5: "`sin a`",
        Cos = 6: "`cos a`",
        Exp = 7: "`exp a`",
        Ln = 8: "`ln a`",
        Tanh = 9: "`tanh a`",
        Relu = 10: "`max(a, 0)`",
        Elu = 11: "`a` above zero, and `exp a − 1` below",
        Sigmoid = 12: "`1/(1 + exp −a)`",
    }
}

operations! {
    /// A function of two values. Comparisons give 1 or 0.
    Binary {
        Add = 0: "`a + b`",
        Sub = 1: "`a − b`",
        Mul = 2: "`a·b`",
        Div = 3: "`a/b`",
        Min = 4: "`min(a, b)`",
        Max = 5: "`max(a, b)`",
        Less = 6: "`a < b`",
        AtMost = 7: "`a ≤ b`",
        Atan2 = 8: "The angle of the point `(b, a)`",
        Pow = 9: "`exp(b ln a)`",
    }
}

impl Unary {
    /// Applies the function to each of `N` values.
    #[inline(always)]
    pub fn apply<R: Real, const N: usize>(self, mut values: [R; N]) -> [R; N] {
        macro_rules! map_lanes {
            ($a:ident => $result:expr) => {
                for value in &mut values {
                    let $a = *value;
                    *value = $result;
                }
            };
        }
        match self {
            Self::Copy => {}
            Self::Neg => map_lanes!(a => -a),
            Self::Abs => map_lanes!(a => a.abs()),
            Self::Sqrt => map_lanes!(a => a.sqrt()),
            Self::Floor => map_lanes!(a => a.floor()),
            Self::Sin => map_lanes!(a => a.sin()),
            Self::Cos => map_lanes!(a => a.cos()),
            Self::Exp => map_lanes!(a => a.exp()),
            Self::Ln => map_lanes!(a => a.ln()),
            Self::Tanh => map_lanes!(a => a.tanh()),
            Self::Relu => map_lanes!(a => a.max(a.literal(0.0))),
            Self::Elu => map_lanes!(a => a.if_less(a.literal(0.0), a.exp() - a.literal(1.0), a)),
            Self::Sigmoid => map_lanes!(a => a.literal(1.0) / (a.literal(1.0) + (-a).exp())),
        }
        values
    }
}

impl Binary {
    /// Applies the function to each of `N` pairs.
    #[inline(always)]
    pub fn apply<R: Real, const N: usize>(self, mut left: [R; N], right: [R; N]) -> [R; N] {
        macro_rules! map_lanes {
            ($a:ident, $b:ident => $result:expr) => {
                for lane in 0..N {
                    let ($a, $b) = (left[lane], right[lane]);
                    left[lane] = $result;
                }
            };
        }
        match self {
            Self::Add => map_lanes!(a, b => a + b),
            Self::Sub => map_lanes!(a, b => a - b),
            Self::Mul => map_lanes!(a, b => a * b),
            Self::Div => map_lanes!(a, b => a / b),
            Self::Min => map_lanes!(a, b => a.min(b)),
            Self::Max => map_lanes!(a, b => a.max(b)),
            Self::Less => map_lanes!(a, b => a.if_less(b, a.literal(1.0), a.literal(0.0))),
            Self::AtMost => map_lanes!(a, b => a.if_at_most(b, a.literal(1.0), a.literal(0.0))),
            Self::Atan2 => map_lanes!(a, b => a.atan2(b)),
            Self::Pow => map_lanes!(a, b => (b * a.ln()).exp()),
        }
        left
    }
}

/// The memory layout of a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Row-major.
    Rows,
    /// Column-major.
    Columns,
    /// Hankel: entry `(i, j)` is value `i + j` of a sequence, so that a product is a correlation.
    Sliding,
}

impl Layout {
    /// `[row_stride, column_stride]`: the index distance to the next row and to the next column.
    #[inline(always)]
    pub const fn strides(self, rows: u32, columns: u32) -> [u32; 2] {
        match self {
            Self::Rows => [columns, 1],
            Self::Columns => [1, rows],
            Self::Sliding => [1, 1],
        }
    }

    /// The number of values that a matrix of this shape occupies.
    pub fn len(self, rows: u32, columns: u32) -> u64 {
        let (rows, columns) = (u64::from(rows), u64::from(columns));
        if self == Self::Sliding { (rows + columns).saturating_sub(1) } else { rows * columns }
    }
}

/// One step of a program. `dst` is the first register written, and matrices are row-major.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
#[expect(missing_docs, reason = "each variant's formula names its fields")]
pub enum Instruction {
    /// `dst[i] = op(a[i])` for `i < len`, in ascending order.
    Unary { op: Unary, dst: u32, a: Operand, len: u32 },
    /// `dst = op(a, b)`.
    Binary { op: Binary, dst: u32, a: Operand, b: Operand },
    /// `dst = a·b + c`, rounded twice.
    MulAdd { dst: u32, a: Operand, b: Operand, c: Operand },
    /// `dst = if condition > 0 { a } else { b }`.
    Select { dst: u32, condition: Operand, a: Operand, b: Operand },
    /// `dst[o] = bias[o] + Σᵢ w[i][o]·x[i]`, summed in that order. The constants from `weights` on
    /// hold `w`, then `bias`.
    Dense { dst: u32, x: Operand, weights: u32, inputs: u32, outputs: u32 },
    /// `dst = c + a·b`, summed in that order, for `shape = [rows, inner, columns]`. `layouts`
    /// are those of `a` and `b`.
    Product {
        dst: u32,
        a: Operand,
        b: Operand,
        c: Option<Operand>,
        shape: [u32; 3],
        layouts: [Layout; 2],
    },
    /// `dst ← matrix⁻¹·dst` by Cholesky's method, which reads and overwrites the lower triangle of
    /// `matrix`. A matrix that is not positive definite gives NaN or infinity.
    Solve { dst: u32, matrix: u32, size: u32, columns: u32 },
    /// Runs the next `len` instructions `count` times.
    Repeat { count: u32, len: u32 },
}

impl Instruction {
    /// The instruction with its register and constant indices increased by these offsets.
    #[must_use]
    pub fn relocate(mut self, register_offset: u32, constant_offset: u32) -> Self {
        self.visit_operands(|operand, _| {
            *operand = operand.offset(if operand.is_constant() {
                constant_offset
            } else {
                register_offset
            });
        });
        self
    }

    /// Converts a dense layer to the equivalent product. Any other instruction is unchanged.
    #[must_use]
    pub fn as_product(self) -> Self {
        let Self::Dense { dst, x, weights, inputs, outputs } = self else { return self };
        let b = Operand::constant(weights);
        Self::Product {
            dst,
            a: x,
            b,
            c: Some(b.offset(inputs * outputs)),
            shape: [1, inputs, outputs],
            layouts: [Layout::Rows; 2],
        }
    }

    /// Calls `visit` with the start and length of each block that is read or written.
    pub(crate) fn visit_operands(&mut self, mut visit: impl FnMut(&mut Operand, u64)) {
        let area = |rows: u32, columns: u32| u64::from(rows) * u64::from(columns);
        let mut visit_index = |index: &mut u32, kind: fn(u32) -> Operand, len: u64| {
            let mut operand = kind(*index);
            // An index with the constant flag set is out of range for either kind.
            visit(&mut operand, if *index < Operand::CONSTANT { len } else { u64::MAX });
            *index = operand.index();
        };
        match self {
            Self::Unary { dst, a, len, .. } => {
                visit_index(dst, Operand::register, area(*len, 1));
                visit(a, area(*len, 1));
            }
            Self::Binary { dst, a, b, .. } => {
                visit_index(dst, Operand::register, 1);
                [a, b].into_iter().for_each(|operand| visit(operand, 1));
            }
            Self::MulAdd { dst, a, b, c } | Self::Select { dst, condition: c, a, b } => {
                visit_index(dst, Operand::register, 1);
                [a, b, c].into_iter().for_each(|operand| visit(operand, 1));
            }
            Self::Dense { dst, x, weights, inputs, outputs } => {
                visit_index(dst, Operand::register, area(*outputs, 1));
                visit_index(weights, Operand::constant, area(inputs.saturating_add(1), *outputs));
                visit(x, area(*inputs, 1));
            }
            Self::Product { dst, a, b, c, shape: [rows, inner, columns], layouts } => {
                visit_index(dst, Operand::register, area(*rows, *columns));
                visit(a, layouts[0].len(*rows, *inner));
                visit(b, layouts[1].len(*inner, *columns));
                c.iter_mut().for_each(|c| visit(c, area(*rows, *columns)));
            }
            Self::Solve { dst, matrix, size, columns } => {
                visit_index(dst, Operand::register, area(*size, *columns));
                visit_index(matrix, Operand::register, area(*size, *size));
            }
            Self::Repeat { .. } => {}
        }
    }

    /// The approximate number of arithmetic operations in one execution; at least its loop counts.
    pub(crate) fn count_operations(&self) -> u64 {
        let volume = |sides: [u32; 3]| {
            sides.iter().fold(1_u64, |volume, side| volume.saturating_mul((*side).max(1).into()))
        };
        match *self {
            Self::Unary { len, .. } => volume([len, 1, 1]),
            Self::Dense { inputs, outputs, .. } => volume([inputs, outputs, 2]),
            Self::Product { shape, .. } => volume(shape).saturating_mul(2),
            Self::Solve { size, columns, .. } => volume([size, size, size.saturating_add(columns)]),
            Self::MulAdd { .. } => 2,
            _ => 1,
        }
    }
}

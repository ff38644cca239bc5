//! Block operations as loops.
//!
//! In the generated code, `s` and `t` index the tiles of a matrix by row and by column, `j` indexes the
//! accumulators of a tile row, and `k` indexes the terms of a sum.

use trimtab_runtime::{Instruction, Layout, Operand, Unary};

use super::{Helper, LOOP_BYTES, TILE_BYTES, Writer};
use crate::export::syntax::AccumulatorRow;

/// A tile has at most this many accumulators, so that they fit a Cortex-M4F's registers.
const MAX_TILE_AREA: u32 = 16;
const MAX_TILE_HEIGHT: u32 = 4;
/// The largest value of `WIDE` in the templates. Its other values divide this one.
const MAX_WIDE: u32 = 64;

/// `factor * variable`, a term of an index expression.
type Term<'a> = (u32, &'a str);

/// Formats `offset + Σ factor·variable`.
fn format_index(offset: u32, terms: &[Term]) -> String {
    let format_term = |(factor, variable): &Term| {
        if *factor == 1 { (*variable).to_owned() } else { format!("{factor} * {variable}") }
    };
    let offset = (offset > 0 || terms.is_empty()).then(|| offset.to_string());
    offset.into_iter().chain(terms.iter().map(format_term)).collect::<Vec<_>>().join(" + ")
}

/// Consecutive tiles of one size along an axis.
#[derive(Clone, Copy)]
struct TileRange {
    start: u32,
    tile_size: u32,
    tile_count: u32,
}

/// Divides `len` indices into equal tiles of at most `max_size`, and one smaller tile for any remainder.
fn split_into_tiles(len: u32, max_size: u32) -> impl Iterator<Item = TileRange> {
    let tile_size = len.div_ceil(len.div_ceil(max_size).max(1)).max(1);
    let tile_count = len / tile_size;
    let full = TileRange { start: 0, tile_size, tile_count };
    let remainder =
        TileRange { start: tile_count * tile_size, tile_size: len % tile_size, tile_count: 1 };
    [full, remainder].into_iter().filter(|range| range.tile_size > 0 && range.tile_count > 0)
}

/// A row or column index in generated code: `offset` plus the `terms`.
#[derive(Clone, Copy)]
struct AffineIndex<'a> {
    offset: u32,
    terms: &'a [Term<'a>],
}

/// A matrix in the registers or in a table of constants.
struct MatrixView {
    array_name: String,
    offset: u32,
    strides: [u32; 2],
}

impl MatrixView {
    fn format_entry(&self, row: AffineIndex, column: AffineIndex) -> String {
        let mut offset = self.offset;
        let mut terms = Vec::new();
        for (index, stride) in [row, column].into_iter().zip(self.strides) {
            offset += index.offset * stride;
            terms.extend(index.terms.iter().map(|(factor, variable)| (factor * stride, *variable)));
        }
        format!("{}[{}]", self.array_name, format_index(offset, &terms))
    }
}

/// `dst = c + a·b`, with `shape = [rows, inner, columns]`.
struct Product {
    dst: MatrixView,
    a: MatrixView,
    b: MatrixView,
    c: Option<MatrixView>,
    shape: [u32; 3],
}

/// The fields of [`Instruction::Solve`].
struct LinearSystem {
    dst: u32,
    matrix: u32,
    size: u32,
    columns: u32,
}

impl LinearSystem {
    /// The entry of the Cholesky factor `L`, which overwrites the matrix.
    fn format_factor_entry(&self, row: &str, column: &str) -> String {
        format!("m[{}]", format_index(self.matrix, &[(self.size, row), (1, column)]))
    }
}

impl Writer<'_> {
    /// The matrix at `operand`. A matrix of constants is added to the tables.
    fn declare_matrix(&mut self, operand: Operand, layout: Layout, shape: [u32; 2]) -> MatrixView {
        let [rows, columns] = shape;
        let strides = layout.strides(rows, columns);
        if !operand.is_constant() {
            return MatrixView { array_name: "m".to_owned(), offset: operand.index(), strides };
        }
        let start = operand.index() as usize;
        let (table, _) = self.tables.insert_full(start..start + layout.len(rows, columns) as usize);
        MatrixView { array_name: format!("TABLE_{table}"), offset: 0, strides }
    }

    pub(super) fn emit_block(&mut self, instruction: &Instruction) -> Vec<String> {
        self.code_bytes += LOOP_BYTES;
        match instruction.as_product() {
            Instruction::Unary { op, dst, a, len } => vec![self.emit_unary_loop(op, dst, a, len)],
            Instruction::Product {
                dst,
                a,
                b,
                c,
                shape: shape @ [rows, inner, columns],
                layouts,
            } => {
                let product = Product {
                    a: self.declare_matrix(a, layouts[0], [rows, inner]),
                    b: self.declare_matrix(b, layouts[1], [inner, columns]),
                    c: c.map(|c| self.declare_matrix(c, Layout::Rows, [rows, columns])),
                    dst: self.declare_matrix(Operand::register(dst), Layout::Rows, [rows, columns]),
                    shape,
                };
                self.emit_product(&product)
            }
            Instruction::Solve { dst, matrix, size, columns } => {
                let system = LinearSystem { dst, matrix, size, columns };
                let mut lines = self.emit_cholesky(&system);
                for tiles in split_into_tiles(columns, MAX_TILE_AREA) {
                    lines.extend(self.emit_substitution(&system, tiles));
                }
                lines
            }
            _ => unreachable!("scalar instructions and repeats are not blocks"),
        }
    }

    fn emit_unary_loop(&mut self, op: Unary, dst: u32, a: Operand, len: u32) -> String {
        let row = AffineIndex { offset: 0, terms: &[] };
        let column = AffineIndex { offset: 0, terms: &[(1, "i")] };
        let argument = self.declare_matrix(a, Layout::Rows, [1, len]).format_entry(row, column);
        let value = self.emit_unary(op, &argument, true);
        let opening = self.language.open_loop("i", "0", &len.to_string());
        format!("{opening} m[{}] = {value}; }}", format_index(dst, column.terms))
    }

    fn emit_product(&mut self, product: &Product) -> Vec<String> {
        let [rows, _, columns] = product.shape;
        let mut lines = Vec::new();
        for row_tiles in split_into_tiles(rows, MAX_TILE_HEIGHT) {
            for column_tiles in split_into_tiles(columns, MAX_TILE_AREA / row_tiles.tile_size) {
                lines.extend(self.emit_product_tiles(product, row_tiles, column_tiles));
            }
        }
        lines
    }

    /// The loop over the tiles of one size. A single row takes tiles of width `WIDE` if that divides it.
    fn emit_product_tiles(
        &mut self,
        product: &Product,
        row_tiles: TileRange,
        column_tiles: TileRange,
    ) -> Vec<String> {
        self.code_bytes += TILE_BYTES;
        let Product { dst, a, b, c, shape: [rows, inner, columns] } = product;
        let language = self.language;
        let height = row_tiles.tile_size;
        let width = column_tiles.tile_size;
        let is_wide = *rows == 1 && columns.is_multiple_of(MAX_WIDE);
        let sums = if is_wide {
            AccumulatorRow::new(language, "WIDE", Some("wide"))
        } else {
            let vector_type = width.is_multiple_of(4).then_some("quad");
            AccumulatorRow::new(language, &width.to_string(), vector_type)
        };
        let column_tile_count =
            if is_wide { format!("{columns} / WIDE") } else { column_tiles.tile_count.to_string() };

        let row_terms = [(height, "s")];
        let row = |i: u32| AffineIndex { offset: row_tiles.start + i, terms: &row_terms };
        let tile_term = if is_wide { (1, "WIDE * t") } else { (width, "t") };
        let column_terms = [tile_term, (1, sums.column_index.as_str())];
        let column = AffineIndex { offset: column_tiles.start, terms: &column_terms };
        let k = AffineIndex { offset: 0, terms: &[(1, "k")] };

        let initialise = |i: u32| {
            let term = c.as_ref().map(|c| sums.format_load(&c.format_entry(row(i), column)));
            sums.format_loop(&format!("sum{i}[j] = {};", term.unwrap_or(sums.format_zero())))
        };
        let accumulate = |i: u32| {
            let b_entry = sums.format_load(&b.format_entry(k, column));
            sums.format_loop(&format!("sum{i}[j] += {} * {b_entry};", a.format_entry(row(i), k)))
        };
        let store = |i: u32| {
            let dst_entry = sums.format_store_target(&dst.format_entry(row(i), column));
            sums.format_loop(&format!("{dst_entry} = sum{i}[j];"))
        };
        let mut lines = vec![
            language.open_loop("s", "0", &row_tiles.tile_count.to_string()),
            language.open_loop("t", "0", &column_tile_count),
        ];
        lines.extend((0..height).map(|i| sums.declare(&format!("sum{i}"))));
        lines.extend((0..height).map(initialise));
        lines.push(language.open_loop("k", "0", &inner.to_string()));
        lines.extend((0..height).map(accumulate));
        lines.push(close_loop());
        lines.extend((0..height).map(store));
        lines.extend([close_loop(), close_loop()]);
        lines
    }

    /// The factorisation `matrix = LLᵀ` in place, in the interpreter's order of operations.
    fn emit_cholesky(&mut self, system: &LinearSystem) -> Vec<String> {
        self.code_bytes += TILE_BYTES;
        let language = self.language;
        let l = |row: &str, column: &str| system.format_factor_entry(row, column);
        let residual = format!("{} - sum", l("i", "i"));
        let diagonal = self.emit_call(Helper::Unary(Unary::Sqrt), &[&residual], false);
        let sum_row_products = |j: &str| {
            format!(
                "{} sum += {} * {}; }}",
                language.open_loop("k", "0", j),
                l("i", "k"),
                l(j, "k")
            )
        };
        vec![
            language.open_loop("i", "0", &system.size.to_string()),
            language.open_loop("j", "0", "i"),
            language.declare_accumulator("sum"),
            sum_row_products("j"),
            format!("{0} = ({0} - sum) / {1};", l("i", "j"), l("j", "j")),
            close_loop(),
            language.declare_accumulator("sum"),
            sum_row_products("i"),
            format!("{} = {diagonal};", l("i", "i")),
            close_loop(),
        ]
    }

    /// Forward substitution with `L`, then back substitution with `Lᵀ`, for the columns in `tiles`.
    fn emit_substitution(&mut self, system: &LinearSystem, tiles: TileRange) -> Vec<String> {
        self.code_bytes += 3 * TILE_BYTES;
        let language = self.language;
        let l = |row: &str, column: &str| system.format_factor_entry(row, column);
        let x = |row: &str| {
            let terms = [(system.columns, row), (tiles.tile_size, "t"), (1, "j")];
            format!("m[{}]", format_index(system.dst + tiles.start, &terms))
        };
        let sums = AccumulatorRow::new(language, &tiles.tile_size.to_string(), None);
        let size = system.size.to_string();
        let format_pass = |row: &str, [k_start, k_end]: [&str; 2], coefficient: String| {
            [
                language.open_loop("i", "0", &size),
                sums.declare("sum"),
                sums.format_loop(&format!("sum[j] = {};", sums.format_zero())),
                language.open_loop("k", k_start, k_end),
                sums.format_loop(&format!("sum[j] += {coefficient} * {};", x("k"))),
                close_loop(),
                sums.format_loop(&format!("{0} = ({0} - sum[j]) / {1};", x(row), l(row, row))),
                close_loop(),
            ]
        };
        let reversed_row = format!("({} - i)", system.size.saturating_sub(1));
        let following_row = format!("{size} - i");
        let mut lines = vec![language.open_loop("t", "0", &tiles.tile_count.to_string())];
        lines.extend(format_pass("i", ["0", "i"], l("i", "k")));
        lines.extend(format_pass(&reversed_row, [&following_row, &size], l("k", &reversed_row)));
        lines.push(close_loop());
        lines
    }
}

fn close_loop() -> String {
    "}".to_owned()
}

//! Transposition between tiles (one row per feature) and records (one row per sample).

use fearless_simd::prelude::*;
use fearless_simd::{f32x4, f32x16};

use crate::nn::buffer::{LINE, TILE};

/// Transposes a [`LINE`]×[`LINE`] block. Rows that `get_row` lacks are zero, and rows past the end
/// of `destination` are dropped.
#[inline(always)]
fn transpose<'a, S: Simd>(
    simd: S,
    get_row: impl Fn(usize) -> Option<&'a [f32]>,
    destination: &mut [f32],
    destination_stride: usize,
) {
    if S::f32s::LEN < LINE {
        return transpose_4x4_blocks(simd, get_row, destination, destination_stride);
    }
    let mut lines = [f32x16::splat(simd, 0.0); LINE];
    for (index, line) in lines.iter_mut().enumerate() {
        if let Some(values) = get_row(index) {
            *line = f32x16::from_slice(simd, &values[..LINE]);
        }
    }
    let lines =
        swap_index_bit::<S, 8>(swap_index_bit::<S, 4>(swap_index_bit::<S, 2>(swap_index_bit::<
            S,
            1,
        >(lines))));
    for (index, line) in lines.iter().enumerate() {
        if let Some(values) =
            destination.get_mut(index * destination_stride..index * destination_stride + LINE)
        {
            line.store_slice(values);
        }
    }
}

/// [`transpose`] in 4×4 blocks, for instruction sets with too few registers for a whole block.
#[inline(always)]
fn transpose_4x4_blocks<'a, S: Simd>(
    simd: S,
    get_row: impl Fn(usize) -> Option<&'a [f32]>,
    destination: &mut [f32],
    destination_stride: usize,
) {
    for top in [0, 4, 8, 12] {
        let mut lines = [&[0.0; LINE]; 4];
        for (index, line) in lines.iter_mut().enumerate() {
            *line = get_row(top + index).and_then(<[f32]>::first_chunk).unwrap_or(line);
        }
        for left in [0, 4, 8, 12] {
            let mut rows = [f32x4::splat(simd, 0.0); 4];
            for (row, line) in rows.iter_mut().zip(lines) {
                *row = f32x4::from_slice(simd, &line[left..][..4]);
            }
            for _ in 0..2 {
                let [a, b, c, d] = rows;
                rows = [a.zip_low(c), a.zip_high(c), b.zip_low(d), b.zip_high(d)];
            }
            for (index, row) in rows.iter().enumerate() {
                let offset = (left + index) * destination_stride + top;
                if let Some(values) = destination.get_mut(offset..offset + 4) {
                    row.store_slice(values);
                }
            }
        }
    }
}

/// Swaps bit `BIT` of each entry's row index with the same bit of its column index.
#[inline(always)]
fn swap_index_bit<S: Simd, const BIT: usize>(mut lines: [f32x16<S>; LINE]) -> [f32x16<S>; LINE] {
    let simd = lines[0].token();
    let is_set = f32x16::from_fn(simd, |column| (column & BIT) as f32).simd_gt(0.0);
    for pair in 0..LINE / 2 {
        let row = pair / BIT * 2 * BIT + pair % BIT;
        let upper = lines[row];
        let lower = lines[row + BIT];
        lines[row] = is_set.select(f32x16::from_fn(simd, |column| lower[column & !BIT]), upper);
        lines[row + BIT] =
            is_set.select(lower, f32x16::from_fn(simd, |column| upper[column | BIT]));
    }
    lines
}

/// Writes the first `sample_count` columns of `tile` to `records`, `stride` values apart.
pub(crate) fn tile_to_records<S: Simd>(
    simd: S,
    tile: &[f32],
    sample_count: usize,
    records: &mut [f32],
    stride: usize,
) {
    let records = &mut records[..sample_count * stride];
    simd.vectorize(
        #[inline(always)]
        || {
            for feature in (0..stride).step_by(LINE) {
                for sample in (0..sample_count).step_by(LINE) {
                    // For a full block, slices of constant length need no further bounds checks.
                    let block = tile
                        .get(feature * TILE + sample..(feature + LINE - 1) * TILE + sample + LINE);
                    if let Some(block) = block
                        && stride == TILE
                        && sample + LINE <= sample_count
                    {
                        transpose(
                            simd,
                            |i| Some(&block[i * TILE..]),
                            &mut records[sample * TILE + feature..][..(LINE - 1) * TILE + LINE],
                            TILE,
                        );
                        continue;
                    }
                    let get_row = |i: usize| {
                        tile.get((feature + i) * TILE + sample..).filter(|rest| !rest.is_empty())
                    };
                    transpose(simd, get_row, &mut records[sample * stride + feature..], stride);
                }
            }
        },
    );
}

/// Writes `records` to the columns of `tile`, with zeros up to the next whole line.
#[inline(always)]
pub(crate) fn records_to_tile<S: Simd>(simd: S, records: &[&[f32]], tile: &mut [f32]) {
    for feature in (0..tile.len() / TILE).step_by(LINE) {
        for sample in (0..records.len()).step_by(LINE) {
            let get_row = |i: usize| records.get(sample + i).map(|record| &record[feature..]);
            transpose(simd, get_row, &mut tile[feature * TILE + sample..], TILE);
        }
    }
}
